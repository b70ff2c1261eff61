/* A dSYM is a folder. The file inside keeps the name that the binary had when it was made. */
#include "base/file.h"
#include "object/macho/macho.h"

bool us_dsym_each_file(const char *bundle, path_fn *visit, void *context)
{
    struct text folder = {0};
    us_text_format(&folder, "%s/Contents/Resources/DWARF", bundle);
    bool has_memory = !folder.failed && us_folder_each(us_text_string(&folder), visit, context);
    us_text_free(&folder);
    return has_memory;
}

struct listing {
    struct text last;
    size_t count;
};

static void note_file(void *context, const char *path)
{
    struct listing *listing = context;
    listing->count++;
    listing->last.size = 0;
    text_add_string(&listing->last, path);
}

struct text us_dsym_only_file(const char *bundle)
{
    struct listing listing = {0};
    if (!us_dsym_each_file(bundle, note_file, &listing))
        listing.last.failed = true;
    if (listing.count != 1)
        listing.last.size = 0;
    return listing.last;
}
