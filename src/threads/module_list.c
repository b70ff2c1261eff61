/* The list of a dump's modules, with what was found of each one's symbols. */
#include <inttypes.h>

#include "base/sort.h"
#include "object/debug_id.h"
#include "threads/target.h"

const char *unspool_symbol_state_name(unspool_symbol_state state)
{
    static const char *const names[] = {
        [UNSPOOL_SYMBOLS_UNUSED] = "unused",         [UNSPOOL_SYMBOLS_MISSING] = "missing",
        [UNSPOOL_SYMBOLS_MISMATCHED] = "mismatched", [UNSPOOL_SYMBOLS_UNREADABLE] = "unreadable",
        [UNSPOOL_SYMBOLS_STRIPPED] = "stripped",     [UNSPOOL_SYMBOLS_NAMES] = "names",
        [UNSPOOL_SYMBOLS_LINES] = "lines",
    };
    return (size_t)state < COUNT_OF(names) ? names[state] : "unknown";
}

static unspool_symbol_state state_of(const struct image *image)
{
    if (!image->is_used)
        return UNSPOOL_SYMBOLS_UNUSED;
    if (image->has_lines || image->has_names)
        return image->has_lines ? UNSPOOL_SYMBOLS_LINES : UNSPOOL_SYMBOLS_NAMES;
    const unspool_module *found = naming_module(image);
    /* A binary that was rebuilt from the dump's memory does not count as a file. */
    if (found && (found->binary->mapped_file.size || !image->trouble))
        return UNSPOOL_SYMBOLS_STRIPPED;
    if (image->trouble_status == UNSPOOL_ERROR_WRONG_BUILD_ID)
        return UNSPOOL_SYMBOLS_MISMATCHED;
    return !image->trouble_status || image->trouble_status == UNSPOOL_ERROR_NO_FILE
               ? UNSPOOL_SYMBOLS_MISSING
               : UNSPOOL_SYMBOLS_UNREADABLE;
}

static const char *path_of_file(const struct object *object)
{
    return object && object->mapped_file.size ? object->path : NULL;
}

static void add_files(const struct image *image, unspool_dump_module *shown)
{
    const unspool_module *module = naming_module(image);
    if (!module || !image->is_used)
        return;
    bool is_binary = image->module && !module->binary->breakpad;
    *(is_binary ? &shown->file : &shown->debug_file) = path_of_file(module->binary);
    if (once_is_done(&module->debug_sought) && module->debug)
        shown->debug_file = path_of_file(module->debug);
}

static void add_ids(struct target *target, const struct image *image, struct bytes build_id,
                    unspool_dump_module *shown)
{
    const struct evidence *evidence = &image->evidence;
    struct text id = {0};
    if (target->system == SYSTEM_WINDOWS)
        us_text_format(&id, "%08" PRIX32 "%" PRIx32, evidence->time_stamp, evidence->image_size);
    else
        us_text_add_hex_bytes(&id, build_id);
    if (id.size || id.failed)
        shown->code_id = us_keep_text(target, &id);
    static const enum dumped_format formats[] = {
        [SYSTEM_LINUX] = DUMPED_ELF, [SYSTEM_WINDOWS] = DUMPED_PE, [SYSTEM_APPLE] = DUMPED_MACHO};
    char debug_id[DEBUG_ID_ROOM];
    if (build_id.size) {
        write_debug_id(debug_id, formats[target->system], build_id);
        shown->debug_id = us_keep_bytes(target, bytes_of_string(debug_id));
    }
}

/* An image reaches to the end of its last segment if the header is known, or else of its code. */
static uint64_t size_of(const struct image *image, const struct object *header)
{
    uint64_t size = 0;
    for (size_t i = 0; i < image->ranges.count; i++)
        size = MAX(size, image->ranges.items[i].end - image->base);
    for (size_t i = 0; header && i < header->segments.count; i++) {
        const struct segment *segment = &header->segments.items[i];
        size = MAX(size, segment->link_address + segment->memory_size - us_link_base(header));
    }
    return size;
}

static void add_module(struct target *target, struct image *image, bool has_headers)
{
    bool is_of_core = !image->evidence.image_size && target->system == SYSTEM_LINUX;
    struct object *header = is_of_core ? us_read_loaded_header(target, image) : NULL;
    unspool_dump_module shown = {
        .base = image->base,
        .size = size_of(image, header),
        .name = image->name,
        .path = image->path,
        .version = image->version,
        .symbols = state_of(image),
    };
    add_ids(target, image, header ? header->build_id : image->evidence.build_id, &shown);
    add_files(image, &shown);
    /* gdb's cores do not say which of the mapped files are code. */
    if (header || image->is_used || !has_headers || !image->has_file_offsets)
        allocated(target, vec_push(&target->modules, shown));
    us_object_close(header);
}

void us_list_modules(struct target *target)
{
    bool has_headers = target->program && us_saved_memory_at(target, target->program->base).size;
    for (struct dict_entry *entry = target->images.newest; entry; entry = entry->older) {
        if (entry->value.pointer)
            add_module(target, entry->value.pointer, has_headers);
    }
    allocated(target, us_sort_by_key(target->modules.items, target->modules.count,
                                     sizeof *target->modules.items));
}
