#include "locate/macho/dsym.h"

#include <strings.h>

#include "base/file.h"
#include "object/macho/macho.h"

static void try_file(void *search, const char *path)
{
    us_search_try(search, "%s", path);
}

static void each_in_bundle(struct search *search, const char *bundle, path_fn *visit)
{
    if (!search->found && !us_dsym_each_file(bundle, visit, search))
        us_search_lacks_memory(search);
}

static void try_bundle_of(struct search *search, const char *folder, const char *name)
{
    struct text text = {0};
    us_text_format(&text, "%s%s%s.dSYM", folder, *name ? "/" : "", name);
    const char *bundle = us_search_string(search, &text);
    if (bundle)
        each_in_bundle(search, bundle, try_file);
    us_text_free(&text);
}

/* The dSYM of Tool.app/Contents/MacOS/Tool is Tool.app.dSYM, and likewise for a framework. */
static void try_enclosing_bundles(struct search *search, const char *folder)
{
    struct text path = {0};
    text_add_string(&path, folder);
    if (path.failed)
        us_search_lacks_memory(search);
    for (size_t start; path.size; path.size = start ? start - 1 : 0) {
        const char *whole = us_text_string(&path), *name = us_path_base_name(whole);
        start = (size_t)(name - whole);
        if (strchr(name, '.'))
            try_bundle_of(search, whole, "");
    }
    us_text_free(&path);
}

/* A bundle of another name is most likely another binary's, so one that differs is not reported. */
static void try_if_same_build(void *context, const char *path)
{
    struct search *search = context;
    if (search->found)
        return;
    struct wanted_part wanted = {.build_id = search->build_id};
    unspool_error error;
    struct object *file = us_object_open(path, &wanted, (struct warner){0}, &error);
    if (file && us_build_id_matches(search->build_id, file->build_id))
        try_file(search, path);
    else if (!file && error.status == UNSPOOL_ERROR_NO_MEMORY)
        us_search_lacks_memory(search);
    us_object_close(file);
}

static void try_if_bundle(void *search, const char *path)
{
    const char *ending = strrchr(path, '.');
    if (ending && strcasecmp(ending, ".dSYM") == 0)
        each_in_bundle(search, path, try_if_same_build);
}

void us_search_for_dsym(struct search *search, const char *binary_name, const char *folder)
{
    const char *const *debug_dirs = search->locator->debug_dirs.items;
    size_t count = search->locator->debug_dirs.count;
    if (!search->build_id.size)
        return;
    if (folder) {
        try_bundle_of(search, folder, binary_name);
        try_enclosing_bundles(search, folder);
    }
    for (size_t i = 0; i < count; i++)
        try_bundle_of(search, debug_dirs[i], binary_name);

    for (size_t i = 0; i < count && !search->found; i++) {
        each_in_bundle(search, debug_dirs[i], try_if_same_build);
        us_search_each_in(search, debug_dirs[i], try_if_bundle);
    }
    if (folder && !search->found)
        us_search_each_in(search, folder, try_if_bundle);
}
