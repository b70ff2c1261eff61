#include "locate/macho/dsym.h"

#include <strings.h>

#include "base/file.h"
#include "object/macho/macho.h"

static void try_file(void *search, const char *path)
{
    us_search_try(search, "%s", path);
}

static void try_bundle_of(struct search *search, const char *folder, const char *name)
{
    struct text bundle = {0};
    us_text_format(&bundle, "%s%s%s.dSYM", folder, *name ? "/" : "", name);
    if (!search->found)
        us_dsym_each_file(us_text_string(&bundle), try_file, search);
    us_text_free(&bundle);
}

/* The dSYM of Tool.app/Contents/MacOS/Tool is Tool.app.dSYM, and likewise for a framework. */
static void try_enclosing_bundles(struct search *search, const char *folder)
{
    struct text path = {0};
    text_add_string(&path, folder);
    for (size_t start; path.size; path.size = start ? start - 1 : 0) {
        const char *whole = us_text_string(&path), *name = us_path_base_name(whole);
        start = (size_t)(name - whole);
        if (strchr(name, '.'))
            try_bundle_of(search, whole, "");
    }
    us_text_free(&path);
}

/* Most of these belong to other binaries, so passing one over is worth no word. */
static void try_stranger(void *context, const char *path)
{
    struct search *search = context;
    struct wanted_part wanted = {.build_id = search->build_id};
    struct object *file =
        search->found ? NULL : us_object_open(path, &wanted, (struct warner){0}, NULL);
    if (file && us_build_id_matches(search->build_id, file->build_id))
        try_file(search, path);
    us_object_close(file);
}

static void try_if_bundle(void *search, const char *path)
{
    const char *ending = strrchr(path, '.');
    if (ending && strcasecmp(ending, ".dSYM") == 0)
        us_dsym_each_file(path, try_stranger, search);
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
        us_dsym_each_file(debug_dirs[i], try_stranger, search);
        us_folder_each(debug_dirs[i], try_if_bundle, search);
    }
    if (folder && !search->found)
        us_folder_each(folder, try_if_bundle, search);
}
