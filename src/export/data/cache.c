/* Keeping binaries in perf's build-id cache, where a later reading finds them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "export/data/data.h"
#include "locate/locator.h"

static void make_folders_of(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

/* It takes its name only once it is whole. */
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

/* A file that is still in place costs only a link, and is not worth a copy if that fails. */
static void keep(const unspool_recording *recording, struct bytes id, const char *name,
                 struct bytes contents, const char *place)
{
    struct text path = {0};
    us_add_build_id_path(&path, recording->options.locator->build_id_cache, id);
    text_add_string(&path, name);
    if (access(us_text_string(&path), F_OK) != 0 && !path.failed) {
        make_folders_of(path.data);
        if (place)
            (void)!link(place, path.data);
        else if (!write_copy(path.data, contents) && strcmp(name, "/elf") == 0)
            us_warn(&recording->warner, "%s: a binary that is gone cannot be kept: %s", path.data,
                    strerror(errno));
    }
    us_text_free(&path);
}

static bool is_in_place(const struct binary *binary)
{
    unspool_module *now = unspool_module_open(binary->path, NULL, NULL);
    bool is_same = now && bytes_equal(now->binary->build_id, binary->build_id);
    unspool_module_close(now);
    return is_same;
}

void us_cache_binaries(const unspool_recording *recording)
{
    for (const struct dict_entry *entry = recording->binaries.by_identity.newest; entry;
         entry = entry->older) {
        const struct binary *binary = entry->value.pointer;
        if (!binary || !binary->module || !binary->build_id.size || !binary->places.count)
            continue;
        bool is_vdso = binary->path[0] == '[';
        keep(recording, binary->build_id, is_vdso ? "/vdso" : "/elf", binary->module->binary->image,
             !is_vdso && is_in_place(binary) ? binary->path : NULL);
    }
}
