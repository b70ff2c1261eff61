#include <unspool/locate.h>

#include <stdlib.h>

#include "base/text.h"
#include "object/module.h"

struct unspool_locator {
    struct finder finder;
};

static struct object *find(const struct finder *finder, const struct file_query *query,
                           unspool_error *error)
{
    (void)finder;
    struct bytes id = query->referrer->build_id;
    struct text path = {0};
    text_add_string(&path, "/usr/lib/debug/.build-id/");
    us_text_add_hex_bytes(&path, bytes_slice(id, 0, 1));
    text_add_char(&path, '/');
    us_text_add_hex_bytes(&path, bytes_slice(id, 1, id.size - 1));
    text_add_string(&path, ".debug");
    struct object *found = us_object_open(us_text_string(&path), query->referrer->warner, error);
    us_text_free(&path);
    return found;
}

unspool_locator *unspool_locator_new(const unspool_locator_options *options, unspool_error *error)
{
    (void)options;
    unspool_locator *locator = calloc(1, sizeof *locator);
    if (locator)
        locator->finder.find = find;
    else
        us_fail_memory(error);
    return locator;
}

void unspool_locator_free(unspool_locator *locator)
{
    free(locator);
}
