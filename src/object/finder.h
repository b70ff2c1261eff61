/* How a module asks for its other files, without knowing where files are kept. */
#ifndef UNSPOOL_OBJECT_FINDER_H
#define UNSPOOL_OBJECT_FINDER_H

#include "object/object.h"

enum file_role {
    FILE_DEBUG,         /* The debug info that was split from a binary. */
    FILE_SUPPLEMENT,    /* DWARF that several files share: .gnu_debugaltlink or .debug_sup. */
    FILE_SPLIT_UNIT,    /* One unit's .dwo file. */
    FILE_SPLIT_PACKAGE, /* The .dwp file that holds all the split units of a binary. */
    FILE_WASM_DEBUG,    /* A core module's DWARF, sought as a supplement is. It may have no name. */
    FILE_SOURCE_MAP,    /* Sought in the same way. It is not parsed, and has only its image. */
};

struct file_query {
    enum file_role role;
    /* The file that needs it: the binary for FILE_DEBUG, else the file that holds the DWARF. */
    const struct object *referrer;
    /* The binary, if the referrer is its debug file: a .dwo or .dwp may lie beside either. */
    const struct object *binary;
    /* For a supplement or a split unit: the path that the referrer records. */
    const char *name;
    /* For a supplement: the build id that it must have. Leave it empty to rely on `accept`. */
    struct bytes build_id;
    /* For a split unit: DW_AT_comp_dir, which a relative name starts from. May be NULL. */
    const char *compilation_directory;
    /*
     * An optional further check, such as of the dwo id. False moves the search on and closes the
     * candidate, so keep no pointer into it. True ends the search: `find` returns that candidate.
     */
    bool (*accept)(void *context, struct object *candidate);
    void *accept_context;
};

/* An unspool_locator begins with this. */
struct finder {
    /*
     * Gives a checked file, which the caller closes, or NULL and why. A candidate that is there but
     * is rejected is warned of, through the referrer; finding nothing is not. Thread-safe.
     */
    struct object *(*find)(const struct finder *finder, const struct file_query *query,
                           unspool_error *error);
};

#endif
