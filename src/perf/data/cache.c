/* Keeping binaries for a later reading: in perf's build-id cache, and in the locator. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "locate/locator.h"
#include "perf/data/data.h"

static void make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

/* The copy is renamed into place only once it is whole. */
static bool write_copy(const char *path, struct bytes contents)
{
    char *temporary;
    if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
        return false;
    int descriptor = mkstemp(temporary);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    bool is_written = file && fwrite(contents.data, contents.size, 1, file) == 1;
    is_written = file && fclose(file) == 0 && is_written && rename(temporary, path) == 0;
    int cause = errno;
    if (!is_written && descriptor >= 0)
        unlink(temporary);
    free(temporary);
    errno = cause;
    return is_written;
}

static bool has_build_id(const char *path, struct bytes id)
{
    unspool_module *module = unspool_module_open(path, NULL, NULL);
    bool is_same = module && bytes_equal(module->binary->build_id, id);
    unspool_module_close(module);
    return is_same;
}

/*
 * A package's file is replaced and never rewritten, so a link keeps it, and it is not worth a copy
 * if that fails. Any other may be rewritten in place, as by cp, which would change a link too.
 */
static void cache(const struct profiler *profiler, const struct binary *binary, bool is_in_place)
{
    bool is_vdso = binary->path[0] == '[';
    struct text path = {0};
    us_add_build_id_path(&path, profiler->options.locator->build_id_cache, binary->build_id);
    text_add_string(&path, is_vdso ? "/vdso" : "/elf");
    if (!has_build_id(us_text_string(&path), binary->build_id) && !path.failed) {
        make_folders_of(path.data);
        if (is_in_place && fnmatch("/usr/local/*", binary->path, 0) != 0 &&
            fnmatch("/usr/*", binary->path, 0) == 0)
            (void)!link(binary->path, path.data);
        else if (!write_copy(path.data, binary->file->module->binary->image) && !is_vdso &&
                 !is_in_place)
            us_warn(&profiler->warner, "%s: a binary that is gone cannot be kept: %s", path.data,
                    strerror(errno));
    }
    us_text_free(&path);
}

bool us_cache_binaries(const struct data_request *request)
{
    const struct profiler *profiler = request->profiler;
    for (size_t i = profiler->binaries.list.count; i--;) {
        const struct binary *binary = profiler->binaries.list.items[i];
        if (!binary->file || !binary->was_sampled)
            continue;
        bool is_in_place = binary->build_id.size && has_build_id(binary->path, binary->build_id);
        if (request->caches_binaries && binary->build_id.size)
            cache(profiler, binary, is_in_place);
        bool is_whole_file = binary->path[0] == '/' && !binary->file->module->binary->image_offset;
        if (request->keeps_binaries && !is_in_place && is_whole_file &&
            !us_locator_keep(profiler->options.locator, binary->file_path, binary->file->module))
            return false;
    }
    return true;
}
