/* Telling locate/ what a dump or a live process knows of a loaded binary. */
#include "threads/shared_modules.h"
#include "threads/target.h"

struct image_memory {
    struct target *target;
    const struct image *image;
    const struct object *header; /* May be NULL. */
};

static struct object *read_from_memory(void *context)
{
    const struct image_memory *memory = context;
    if (memory->target->system == SYSTEM_WINDOWS)
        return us_read_loaded_pe(memory->target, memory->image);
    return memory->header ? us_read_loaded_elf(memory->target, memory->image, memory->header)
                          : NULL;
}

static void find_binary(struct target *target, const struct wanted_binary *wanted,
                        struct found_binary *found)
{
    struct shared_modules *shared = target->shared;
    struct bytes build_id = wanted->evidence.build_id;
    *found = (struct found_binary){
        .module = shared ? us_find_unpacked(shared, build_id, target->arch) : NULL};
    if (found->module) {
        us_place_by_base(found->module->binary, NULL, wanted->base, &found->placement);
        return;
    }
    allocated(target, us_find_binary(target->options.locator, wanted, found));
    if (!shared)
        return;
    found->module = us_share_module(shared, found->module);
    found->debug_only = us_share_module(shared, found->debug_only);
    us_note_unpacked(shared, build_id, found->module);
}

void us_seek_image(struct target *target, struct image *image)
{
    if (image->is_sought)
        return;
    image->is_sought = true;
    struct object *header =
        target->system == SYSTEM_LINUX ? us_read_loaded_header(target, image) : NULL;
    struct wanted_binary wanted = {
        .path = image->path,
        .is_deleted = image->is_deleted,
        .evidence = image->evidence,
        .system = target->system,
        .arch = target->arch,
        .base = image->base,
        .pid = target->pid,
        .is_running = target->pid != 0,
        .named_path = image == target->program ? target->options.program : NULL,
        .dump_folder = target->dump_folder,
        .header = header,
        .read_memory = read_from_memory,
        .context = &(struct image_memory){target, image, header},
        .warner = target->warner,
        .guard = target->guard,
    };
    if (image->has_file_offsets && image->ranges.count)
        wanted.mapping = image->ranges.items[0];
    if (header && !wanted.evidence.build_id.size)
        wanted.evidence.build_id = header->build_id;

    struct found_binary found;
    find_binary(target, &wanted, &found);
    image->module = found.module;
    image->debug_only = found.debug_only;
    image->placement = found.placement;
    image->trouble_status = found.trouble.status;
    if (found.trouble.status)
        image->trouble = us_keep_bytes(target, bytes_of_string(found.trouble.message));
    if (image->module)
        us_map_module(target, image);
    us_object_close(header);
}
