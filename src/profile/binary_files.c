#include "profile/binary_files.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/file.h"
#include "locate/locator.h"
#include "object/module.h"
#include "procfs/maps.h"
#include "profile/source.h"

enum {
    SMALLEST_PAGE = 4 << 10,
    LARGEST_PAGE = 64 << 10,
};

static unspool_module *locate(const struct binaries *binaries, const struct mapping *mapping,
                              const char *path, unspool_error *error)
{
    const unspool_recording_options *options = binaries->options;
    unspool_module_options module_options = {
        .size = sizeof module_options,
        .warn = options->warn,
        .warn_context = options->warn_context,
        .offset_in_archive = mapping->file_offset,
    };
    return unspool_locate_module(options->locator, path, mapping->build_id.data,
                                 mapping->build_id.size, &module_options, error);
}

static bool has_inode(const char *path, uint64_t inode)
{
    struct stat status;
    return inode && stat(path, &status) == 0 && status.st_ino == inode;
}

/* With no build id, only its inode shows that a file is the one that was mapped. */
static unspool_module *locate_in_process(const struct binaries *binaries,
                                         const struct mapping *mapping, const char *path)
{
    struct text view = {0};
    unspool_module *module = NULL;
    for (unsigned i = 0; !module && i < VIEWS_OF_MAPPED_FILE; i++) {
        const char *file = path_of_mapped_file(&view, i, mapping->pid, mapping->start, mapping->end,
                                               bytes_of_string(path));
        if (mapping->build_id.size || has_inode(file, mapping->inode))
            module = locate(binaries, mapping, file, NULL);
    }
    us_text_free(&view);
    return module;
}

/* A file that was moved into place, as by a package upgrade, keeps its older time of writing. */
static bool is_newer(const char *path, uint64_t recorded_inode, time_t recorded_time)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    bool is_replaced = recorded_inode && status.st_ino != recorded_inode;
    return (is_replaced ? MAX(status.st_ctime, status.st_mtime) : status.st_mtime) > recorded_time;
}

/* With no build id to check, these are the only signs that a file is not the one recorded. */
static unspool_module *check_trust(const struct sample_source *source, const struct binary *binary,
                                   unspool_module *module, uint64_t inode, unspool_error *error)
{
    const struct object *file = module->binary;
    if (binary->path[0] == '[' && !file->mapped_file.size &&
        source->kernel == RECORDED_KERNEL_OTHER) {
        us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s: no copy of the recorded kernel's was found",
                binary->path);
        unspool_module_close(module);
        return NULL;
    }
    if (source->total_size && strcmp(file->path, binary->path) == 0 &&
        is_newer(file->path, inode, source->finished_at))
        us_fail(error, UNSPOOL_ERROR_WRONG_BUILD_ID,
                "%s: it is newer than the recording, which has no build id to check it by",
                binary->path);
    return module;
}

unspool_module *us_open_mapped_file(const struct binaries *binaries, const struct binary *binary,
                                    const struct mapping *mapping, unspool_error *error)
{
    const char *path = binary->file_path;
    bool has_id = mapping->build_id.size, was_deleted = strcmp(path, binary->path) != 0;
    unspool_module *module = NULL;
    if (!has_id && mapping->inode && path[0] == '/' && !has_inode(path, mapping->inode))
        module = locate_in_process(binaries, mapping, path);
    bool is_lost = was_deleted && !has_id && !us_locator_kept(binaries->options->locator, path);
    if (!module && is_lost)
        us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s: it has no build id to find it by", binary->path);
    else if (!module && (path[0] != '[' || strncmp(path, "[vdso", strlen("[vdso")) == 0))
        module = locate(binaries, mapping, path, error);
    if (!module && has_id && path[0] == '/') {
        module = locate_in_process(binaries, mapping, path);
        error->status = module ? UNSPOOL_OK : error->status;
    }
    if (module && !has_id)
        module = check_trust(binaries->source, binary, module, mapping->inode, error);
    if (module && fnmatch("jitted-*.so", us_path_base_name(path), 0) == 0)
        module->binary->is_generated = true; /* perf inject wrote it. */
    return module;
}

/* Whether the mapping covers just the pages of one of the file's segments of code. */
static bool maps_code_segment(const struct object *file, const struct mapping *mapping)
{
    for (size_t i = 0; i < file->segments.count; i++) {
        const struct segment *segment = &file->segments.items[i];
        for (uint64_t page = SMALLEST_PAGE; segment->executable && page <= LARGEST_PAGE;
             page *= 4) {
            uint64_t first = segment->file_offset & -page,
                     end = (segment->file_offset + segment->memory_size + page - 1) & -page;
            if (mapping->file_offset == first && mapping->end - mapping->start == end - first)
                return true;
        }
    }
    return false;
}

/*
 * One build id means the same code, but not the same offsets, as patchelf moves those. A larger
 * file may have names that were stripped from the open one.
 */
bool us_module_serves(const unspool_module *module, const char *path, const struct mapping *mapping)
{
    const struct object *file = module->binary;
    struct stat status;
    return bytes_equal(file->build_id, mapping->build_id) && !file->image_offset &&
           maps_code_segment(file, mapping) &&
           (stat(path, &status) != 0 || (uint64_t)status.st_size <= file->image.size);
}
