/* Shaping a profile: which stacks and frames it keeps, and how it names them. */
#ifndef UNSPOOL_SHAPE_H
#define UNSPOOL_SHAPE_H

#include <unspool/common.h>

/* For the options of any number of recordings. It never changes, so threads can share it. */
typedef struct unspool_shape unspool_shape;

enum {
    UNSPOOL_SHAPE_FOLD_RECURSION = 1 << 0, /* Calls that only repeat others are cut out. */
    UNSPOOL_SHAPE_SHORT_NAMES = 1 << 1,    /* No template arguments or parameters. */
    UNSPOOL_SHAPE_BY_PROGRAM = 1 << 2,     /* Each stack gets its program's name as its root. */
};

/* Patterns are regular expressions for the names of functions. docs/export.md has their syntax. */
typedef struct unspool_shape_options {
    size_t size;
    const char *const *focus; /* If there is any, only stacks with a matching frame are kept. */
    size_t focus_count;
    const char *const *hide; /* Matching frames are dropped, and their callers get their weight. */
    size_t hide_count;
    uint64_t flags;
} unspool_shape_options;

/* Copies the patterns. Returns NULL on failure, which for a bad one is UNSPOOL_ERROR_ARGUMENT. */
UNSPOOL_API unspool_shape *unspool_shape_new(const unspool_shape_options *options,
                                             unspool_error *error);

/* Close the recordings that use it first. */
UNSPOOL_API void unspool_shape_free(unspool_shape *shape);

#endif
