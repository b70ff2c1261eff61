/*
 * Keeping binaries for a later reading: in the locator, and in perf's build-id cache. That has
 * PATH/ID/elf or [vdso]/ID/vdso for each, and .build-id/ab/cdef... as a link to its folder.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/temporary.h"
#include "locate/locator.h"
#include "perf/data/data.h"
#include "profile/binary_files.h"

static void make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

/* The copy is renamed into place only once it is whole. */
static bool write_copy(const char *path, const struct object *original)
{
    enum {
        NOBODY = 65534
    };
    struct bytes contents = original->image;
    uint32_t author = original->guard.user;
    char *temporary;
    if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
        return false;
    int descriptor = mkstemp(temporary);
    /* As our own file, it would have the paths in it followed with our rights. */
    if (descriptor >= 0 && author != TRUSTED_USER && geteuid() == 0)
        (void)!fchown(descriptor, author == ANY_USER ? NOBODY : author, (gid_t)-1);
    bool is_written = descriptor >= 0 && us_write_at(descriptor, contents, 0);
    is_written =
        descriptor >= 0 && close(descriptor) == 0 && is_written && rename(temporary, path) == 0;
    int cause = errno;
    if (!is_written && descriptor >= 0)
        unlink(temporary);
    free(temporary);
    errno = cause;
    return is_written;
}

/* ---- Which of two files of one build is better ---- */

enum worth {
    WORTH_NOTHING, /* It is missing, or another build. */
    WORTH_CODE,
    WORTH_SYMBOLS,
    WORTH_LINES,
};

static enum worth worth_of(const struct object *file)
{
    return us_object_section(file, ".debug_info") ? WORTH_LINES
           : us_object_section(file, ".symtab")   ? WORTH_SYMBOLS
                                                  : WORTH_CODE;
}

static enum worth worth_at(const struct profiler *profiler, const char *path, struct bytes build_id)
{
    struct wanted_part any = {.guard = profiler->binaries.guard};
    struct object *file = us_object_open(path, &any, (struct warner){0}, NULL);
    enum worth worth =
        file && bytes_equal(file->build_id, build_id) ? worth_of(file) : WORTH_NOTHING;
    us_object_close(file);
    return worth;
}

/* ---- perf's cache ---- */

static bool is_vdso(const struct binary *binary)
{
    return *binary->path == '[';
}

/*
 * Adds a binary's folder, relative to the cache's root. A path that could lead out of the cache is
 * cut to its base name.
 */
static void add_folder_of(struct text *folder, const struct binary *binary, struct bytes id)
{
    const char *path = binary->file_path;
    if (is_vdso(binary))
        text_add_string(folder, "/[vdso]/");
    else if (*path == '/' && !strstr(path, "/.."))
        us_text_format(folder, "%s/", path);
    else
        us_text_format(folder, "/[elsewhere]/_%s/", us_path_base_name(path));
    us_text_add_hex_bytes(folder, id);
}

/* Makes `link` lead to a folder for this binary, unless it already leads to one. */
static bool make_entry(const char *root, struct text *link, const struct binary *binary,
                       struct bytes id)
{
    struct stat status;
    bool exists = lstat(us_text_string(link), &status) == 0;
    if (link->failed || (exists && S_ISLNK(status.st_mode) && access(link->data, F_OK) == 0))
        return !link->failed;
    struct text target = {0}, folder = {0};
    text_add_string(&target, "../..");
    add_folder_of(&target, binary, id);
    text_add_string(&folder, root);
    add_folder_of(&folder, binary, id);
    us_text_string(&target);
    us_text_string(&folder);
    bool has_memory = !target.failed && !folder.failed;
    if (has_memory) {
        make_folders_of(link->data);
        make_folders_of(folder.data);
        /* Release 1.0.0 made a folder in place of the link, which perf cannot list. */
        if (exists && S_ISDIR(status.st_mode))
            (void)rename(link->data, folder.data);
        else if (exists && S_ISLNK(status.st_mode))
            unlink(link->data);
        if (mkdir(folder.data, 0755) == 0 || errno == EEXIST)
            (void)!symlink(target.data, link->data);
    }
    us_text_free(&target);
    us_text_free(&folder);
    return has_memory;
}

/*
 * A package's file is hard-linked, or else left out. Any other is copied, as it may be overwritten
 * in place. `is_in_place` says that the file is still at its path. Returns false if memory ran out.
 */
static bool cache(const struct profiler *profiler, const struct binary *binary, bool is_in_place)
{
    const char *root = profiler->options.locator->build_id_cache;
    const struct object *file = binary->file->module->binary;
    struct bytes id = bytes_surviving(binary->build_id, 0, BUILD_ID_FIELD_SIZE);
    struct text path = {0};
    us_add_build_id_path(&path, root, id);
    bool has_memory = make_entry(root, &path, binary, id);
    text_add_string(&path, is_vdso(binary) ? "/vdso" : "/elf");
    enum worth cached = worth_at(profiler, us_text_string(&path), binary->build_id);
    has_memory = has_memory && !path.failed;
    if (has_memory && cached < worth_of(file)) {
        if (is_in_place && cached == WORTH_NOTHING && us_is_package_path(binary->path))
            (void)!link(binary->path, path.data);
        else if (!write_copy(path.data, file) && !is_vdso(binary) && !is_in_place)
            us_warn(&profiler->warner, "%s: a binary that is gone cannot be kept: %s", path.data,
                    strerror(errno));
    }
    us_text_free(&path);
    return has_memory;
}

static bool keep(const struct data_request *request, const struct binary *binary)
{
    unspool_module *module = binary->file->module;
    bool has_id = binary->build_id.size;
    bool is_in_place = has_id && worth_at(request->profiler, binary->path, binary->build_id) >=
                                     worth_of(module->binary);
    if (request->caches_binaries && has_id && !cache(request->profiler, binary, is_in_place))
        return false;
    bool is_whole_file = *binary->path == '/' && !module->binary->image_offset;
    return !request->keeps_binaries || is_in_place || !is_whole_file ||
           us_locator_keep(request->profiler->options.locator, binary->file_path, module);
}

bool us_cache_binaries(const struct data_request *request)
{
    const struct binaries *binaries = &request->profiler->binaries;
    for (size_t i = binaries->list.count; i--;) {
        const struct binary *binary = binaries->list.items[i];
        const unspool_module *module = binary_module(binary);
        if (module && !module->binary->breakpad && binary->was_sampled &&
            !file_is_spoiled(binary->file) && !keep(request, binary))
            return false;
    }
    return true;
}
