/* A module for a library that a walk meets, made of its memory with no allocation. */
#ifndef UNSPOOL_SELF_VIEW_H
#define UNSPOOL_SELF_VIEW_H

#include "unwind/lookup.h"

struct library_view {
    unspool_module module;
    struct object object;
    struct segment segments[MOST_LOADED_SEGMENTS];
    struct section sections[MOST_LOADED_SECTIONS];
    struct tables tables;
    uint64_t load_bias;
};

/* Leaves an empty object, with a new stamp, for its format to fill in. Signal-safe. */
void us_begin_view(struct library_view *view);

/* A view has no symbols, and no other files. Signal-safe. */
void us_finish_view(unspool_module *module);

#endif
