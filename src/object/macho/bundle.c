/* A dSYM is a folder. The file inside keeps the name that the binary had when it was made. */
#include "base/file.h"
#include "object/macho/macho.h"

void us_dsym_each_file(const char *bundle, path_fn *visit, void *context)
{
    struct text folder = {0};
    us_text_format(&folder, "%s/Contents/Resources/DWARF", bundle);
    us_folder_each(us_text_string(&folder), visit, context);
    us_text_free(&folder);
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

bool us_dsym_map(const char *bundle, struct bytes *file, struct file_watch *watch)
{
    struct listing listing = {0};
    us_dsym_each_file(bundle, note_file, &listing);
    bool is_mapped = listing.count == 1 && us_file_map(us_text_string(&listing.last), file, NULL);
    if (is_mapped)
        us_file_watch(watch, listing.last.data, *file);
    us_text_free(&listing.last);
    return is_mapped;
}
