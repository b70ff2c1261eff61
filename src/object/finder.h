/* How a module asks for its other files, without knowing where files are kept. */
#ifndef UNSPOOL_OBJECT_FINDER_H
#define UNSPOOL_OBJECT_FINDER_H

#include "object/object.h"

enum file_role {
    FILE_DEBUG, /* The debug info that was split from a binary. */
};

struct file_query {
    enum file_role role;
    const struct object *referrer; /* The file that needs it. */
};

/* An unspool_locator begins with this. */
struct finder {
    /* Gives a checked file, which the caller closes, or NULL and why. Thread-safe. */
    struct object *(*find)(const struct finder *finder, const struct file_query *query,
                           unspool_error *error);
};

#endif
