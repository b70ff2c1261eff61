/* The methods and lines at a place in a compiled method. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_SCOPES_H
#define UNSPOOL_RUNTIMES_HOTSPOT_SCOPES_H

#include "runtimes/hotspot/code_cache.h"

enum {
    DEEPEST_INLINING = 128,
};

struct scope {
    const char *function, *file;
    uint32_t line;
    bool may_be_stale;
};

/* The innermost is first, and the compiled method itself is last. */
struct scopes {
    struct scope items[DEEPEST_INLINING];
    size_t count;
    bool is_estimate; /* The place has no debug info of its own. */
};

/* The debug point at exactly this offset in the code, or NULL. */
const struct debug_point *us_jvm_debug_point(const struct blob *blob, uint64_t offset);

/* Returns false if the methods cannot be read. */
bool us_jvm_find_scopes(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                        unspool_address_kind kind, struct scopes *scopes);

#endif
