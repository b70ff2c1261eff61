/* Making a locator, and keeping binaries in it. */
#include "locate/locator.h"

#include <stdlib.h>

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
    locator->fetch_symbols = options->fetch_symbols;
    locator->fetch_context = options->fetch_context;
    bool whole = locator->build_id_cache && locator->symfs;
    for (size_t i = 0; whole && i < options->debug_dir_count; i++)
        whole = add_debug_dir(locator, "", options->debug_dirs[i]) &&
                vec_push(&locator->stores, (struct store_index){0}) &&
                vec_push(&locator->indexes,
                         (struct folder_index){.folder = locator->debug_dirs.items[i]});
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
    for (size_t i = 0; i < locator->indexes.count; i++)
        us_folder_index_free(&locator->indexes.items[i]);
    free(locator->indexes.items);
    for (size_t i = 0; i < locator->stores.count; i++)
        us_dict_free(&locator->stores.items[i].by_id);
    free(locator->stores.items);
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
