#include "profile/binary_files.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "profile/file_sharing.h"
#include "profile/private_copies.h"
#include "profile/source.h"
#include "runtimes/runtime.h"
#include "symbols/symbolizer.h"

enum {
    /* A mapped file takes no heap, but it has resident pages, and the kernel limits mappings. */
    COST_OF_MAPPING = 64 << 10,
};

void us_count_file(struct binaries *binaries, struct binary_file *file)
{
    if (!binaries->has_budget)
        return;
    size_t size = sizeof *file + COST_OF_MAPPING + file->copied_size +
                  us_module_size(file->module) +
                  (file->symbolizer ? us_symbolizer_size(file->symbolizer) : 0);
    if (size != atomic_load_explicit(&file->counted_size, memory_order_relaxed))
        binaries->size += size - atomic_exchange(&file->counted_size, size);
}

static unspool_symbolizer *new_symbolizer(const struct binaries *binaries, unspool_module *module)
{
    unspool_symbolizer_options options = {sizeof options, binaries->options->demangle,
                                          binaries->options->demangle_context, .jobs = 1};
    return unspool_symbolizer_new(module, &options, NULL);
}

void us_release_file(struct binaries *binaries, struct binary_file *file)
{
    if (!file || --file->holders)
        return;
    if (us_map_get(&binaries->files_by_build_id, file->build_id_hash) == file)
        us_map_remove(&binaries->files_by_build_id, file->build_id_hash);
    binaries->size -= file->counted_size;
    binaries->privately_copied -= file->copied_size;
    unspool_symbolizer_free(file->symbolizer);
    unspool_module_close(file->module);
    free(file);
}

bool us_trim_file(struct binaries *binaries, struct binary_file *file)
{
    unspool_symbolizer_free(file->symbolizer);
    us_module_trim(file->module);
    file->symbolizer = new_symbolizer(binaries, file->module);
    us_count_file(binaries, file);
    return file->symbolizer != NULL;
}

bool us_is_watched_and_there(const struct binaries *binaries, int32_t pid)
{
    if (!binaries->source->origin.is_watched)
        return false;
    char path[32], target[1];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/root", pid);
    return readlink(path, target, sizeof target) > 0;
}

/* A process that is gone was most likely in its elder's container. The build id shows if it was. */
static int32_t pid_to_look_through(const struct binaries *binaries, const struct mapping *mapping)
{
    bool needs_elder = mapping->build_id.size &&
                       us_is_watched_and_there(binaries, mapping->elder_pid) &&
                       !us_is_watched_and_there(binaries, mapping->pid);
    return needs_elder ? mapping->elder_pid : mapping->pid;
}

static bool locate(const struct binaries *binaries, const struct binary *binary,
                   const struct mapping *mapping, struct found_binary *found)
{
    const unspool_recording_options *options = binaries->options;
    const struct sample_source *source = binaries->source;
    struct recording_origin origin = source->origin;
    origin.mapped = mapping->mapped_at;
    origin.is_of_other_kernel = source->kernel == RECORDED_KERNEL_OTHER;
    struct wanted_binary wanted = {
        .path = binary->file_path,
        .is_deleted = strcmp(binary->file_path, binary->path) != 0,
        .evidence = {mapping->build_id, .inode = mapping->inode,
                     .inode_generation = mapping->inode_generation,
                     .fingerprint = mapping->fingerprint},
        .arch = source->kernel_arch,
        .arch_is_of_kernel = true,
        .is_in_64_bit_process = mapping->is_in_64_bit_process,
        .mapping = file_mapping_of(mapping),
        .pid = pid_to_look_through(binaries, mapping),
        .recording = &origin,
        .warner = *binaries->warner,
        .guard = binaries->guard,
    };
    find_user_of(binaries, mapping->pid, &wanted.guard.user);
    bool has_memory = us_find_binary(options->locator, &wanted, found);
    if (found->module && fnmatch("jitted-*.so", us_path_base_name(wanted.path), 0) == 0)
        found->module->binary->is_generated = true; /* perf inject wrote it. */
    return has_memory;
}

/* Takes over what was found. Returns false if memory ran out. */
static bool add_file(struct binaries *binaries, struct binary *binary,
                     const struct found_binary *found)
{
    unspool_module *module = module_for_names(found);
    struct binary_file *file = binary->file = calloc(1, sizeof *file);
    if (!file) {
        unspool_module_close(module);
        return false;
    }
    file->module = module;
    file->is_debug_only = !found->module;
    file->has_full_symbols = us_object_section(module->binary, ".symtab") ||
                             us_object_section(module->binary, ".gopclntab");
    if (!binaries->source->total_size)
        file->runtime = us_runtime_in(found->module, binary->file_path);
    file->holders = 1;
    file->build_id_hash = us_hash_bytes(module->binary->build_id);
    us_object_file_status(module->binary, &file->status);
    us_protect_file(binaries, file);
    file->symbolizer = new_symbolizer(binaries, module);
    return file->symbolizer &&
           (!module->binary->build_id.size ||
            us_map_put(&binaries->files_by_build_id, file->build_id_hash, file));
}

bool us_attach_file(struct binaries *binaries, struct binary *binary, const struct mapping *mapping,
                    struct found_binary *found)
{
    struct binary_file *open =
        us_map_get(&binaries->files_by_build_id, us_hash_bytes(mapping->build_id));
    if (open && !us_file_fits(open, mapping, &binary->placement))
        open = NULL;
    if (!open || !us_is_link_to_file(open, binary->file_path)) {
        bool has_memory = locate(binaries, binary, mapping, found);
        if (!open || !has_memory || (found->module && !us_file_has_names_of(open, found->module))) {
            binary->placement = found->placement;
            binary->fingerprint = found->fingerprint;
            return (!module_for_names(found) || add_file(binaries, binary, found)) && has_memory;
        }
        unspool_module_close(module_for_names(found));
        found->trouble.status = UNSPOOL_OK;
    }
    open->holders++;
    binary->file = open;
    return true;
}
