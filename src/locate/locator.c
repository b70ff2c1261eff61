/* Making a locator, and finding binaries. */
#include "locate/locator.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/system.h"
#include "object/module.h"

static const char *keep(unspool_locator *locator, const char *first, const char *second)
{
    struct text text = {0};
    us_text_format(&text, "%s%s", first, second);
    const char *kept =
        text.failed ? NULL : us_arena_string(&locator->strings, text.data, text.size);
    us_text_free(&text);
    return kept;
}

static bool add_debug_dir(unspool_locator *locator, const char *root, const char *folder)
{
    const char *kept = keep(locator, root, folder);
    return kept && vec_push(&locator->debug_dirs, kept);
}

static bool keep_options(unspool_locator *locator, const unspool_locator_options *options)
{
    const char *cache =
        options->build_id_cache ? options->build_id_cache : getenv("PERF_BUILDID_DIR");
    const char *home = getenv("HOME");
    locator->build_id_cache =
        cache ? keep(locator, cache, "") : keep(locator, home ? home : ".", "/.debug");
    locator->symfs = keep(locator, options->symfs ? options->symfs : "", "");
    bool whole = locator->build_id_cache && locator->symfs;
    for (size_t i = 0; whole && i < options->debug_dir_count; i++)
        whole = add_debug_dir(locator, "", options->debug_dirs[i]);
    if (whole && *locator->symfs)
        whole = add_debug_dir(locator, locator->symfs, "/usr/lib/debug");
    return whole && add_debug_dir(locator, "", "/usr/lib/debug");
}

unspool_locator *unspool_locator_new(const unspool_locator_options *given, unspool_error *error)
{
    unspool_locator_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    unspool_locator *locator = calloc(1, sizeof *locator);
    bool is_ready = (locator && keep_options(locator, &options)) || us_fail_memory(error);
    if (is_ready && options.debuginfod_seconds) {
        locator->debuginfod = us_debuginfod_load(options.debuginfod_seconds, error);
        is_ready = locator->debuginfod != NULL;
    }
    if (!is_ready) {
        unspool_locator_free(locator);
        return NULL;
    }
    locator->finder.find = us_find_debug_file;
    return locator;
}

void unspool_locator_free(unspool_locator *locator)
{
    if (!locator)
        return;
    for (struct kept_binary *kept = locator->kept, *older; kept; kept = older) {
        older = kept->older;
        unspool_module_close(kept->module);
        free(kept);
    }
    us_debuginfod_free(locator->debuginfod);
    us_arena_free(&locator->strings);
    free(locator->debug_dirs.items);
    free(locator);
}

bool us_locator_keep(unspool_locator *locator, const char *path, unspool_module *module)
{
    size_t size = strlen(path) + 1;
    struct kept_binary *kept = malloc(sizeof *kept + size);
    if (!kept)
        return false;
    *kept = (struct kept_binary){locator->kept, us_module_hold(module)};
    memcpy(kept->path, path, size);
    while (!atomic_compare_exchange_weak(&locator->kept, &kept->older, kept))
        continue;
    return true;
}

const unspool_module *us_locator_kept(const unspool_locator *locator, const char *path)
{
    const struct kept_binary *kept = locator->kept;
    while (kept && strcmp(kept->path, path) != 0)
        kept = kept->older;
    return kept ? kept->module : NULL;
}

/* The kernel maps its whole vdso image, whose section headers come last. */
static struct bytes own_vdso(void)
{
    bool is_64_bit = sizeof(void *) == 8;
    const uint8_t *image = us_own_vdso();
    struct cursor header = cursor_at((struct bytes){image, image ? 64 : 0}, is_64_bit ? 40 : 32);
    uint64_t table_offset = cursor_uint(&header, sizeof(void *));
    cursor_skip(&header, 10);
    uint64_t entry_size = cursor_u16(&header), entry_count = cursor_u16(&header);
    return (struct bytes){image, (size_t)(table_offset + entry_size * entry_count)};
}

static void search_for_vdso(struct search *search, const char *name)
{
    const unspool_locator *locator = search->locator;
    if (*locator->symfs)
        us_search_try(search, "%s/%s", locator->symfs, name);
    us_search_try_build_id(search, locator->build_id_cache, "/vdso");
    if (search->found || strcmp(name, "[vdso]") != 0)
        return;
    struct object *own = us_object_from_image("our own vdso", own_vdso(), search->warner, NULL);
    if (own)
        us_search_consider(search, own);
}

static void search_for_binary(struct search *search, const char *path)
{
    const unspool_locator *locator = search->locator;
    const unspool_module *kept = us_locator_kept(locator, path);
    struct object *copy =
        kept ? us_object_from_image(path, kept->binary->image, search->warner, NULL) : NULL;
    if (copy)
        us_search_consider(search, copy);
    if (*locator->symfs) {
        us_search_try(search, "%s%s%s", locator->symfs, *path == '/' ? "" : "/", path);
        us_search_try(search, "%s/%s", locator->symfs, us_path_base_name(path));
    }
    /* With a symfs the path is another machine's, so a file here must prove itself. */
    if (!*locator->symfs || search->build_id.size)
        us_search_try(search, "%s", path);
    us_search_try_build_id(search, locator->build_id_cache, "/elf");
    us_search_try_debuginfod(search, DEBUGINFOD_EXECUTABLE);
}

unspool_module *unspool_locate_module(unspool_locator *locator, const char *path,
                                      const uint8_t *build_id, size_t id_size,
                                      const unspool_module_options *given, unspool_error *error)
{
    unspool_module_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    if (!locator) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: no locator was given", path);
        return NULL;
    }
    struct search search = {
        .locator = locator,
        .warner = {options.warn, options.warn_context},
        .build_id = {build_id, build_id ? id_size : 0},
        .offset_in_archive = options.offset_in_archive,
        .slice = options.slice,
    };
    if (strncmp(path, "[vdso", strlen("[vdso")) == 0)
        search_for_vdso(&search, path);
    else
        search_for_binary(&search, path);
    return us_module_new(us_search_finish(&search, path, error), &locator->finder, error);
}
