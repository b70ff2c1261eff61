/* An address space's insides. */
#ifndef UNSPOOL_UNWIND_SPACE_H
#define UNSPOOL_UNWIND_SPACE_H

#include <unspool/unwind.h>

struct region {
    uint64_t start, end;
    uint64_t file_bias; /* Run-time addresses minus file offsets. */
    uint64_t load_bias; /* Run-time minus link-time addresses. */
    unspool_module *module;
    struct generated_code *code; /* In place of a module. */
    const void *tag;
    bool is_overlaid;    /* Anonymous memory has replaced the file's, most likely with a copy. */
    bool has_debug_file; /* In place of a module: its tag has one, and `load_bias` is right. */
};

/* Generated code lies above the mappings, so that a later mprotect() does not hide it. */
enum layer {
    LAYER_MAPPINGS,
    LAYER_CODE,
    LAYER_COUNT,
};

struct unspool_space {
    struct region_node *roots[LAYER_COUNT];
    uint64_t stamp;        /* From us_new_stamp(), at each change. */
    uint64_t mapped_bits;  /* Covers every address that was ever mapped. */
    uint64_t address_mask; /* And all that the system may map. */
    bool has_47_bits;
};

/* The region that holds this address, or NULL. It lasts until the space changes. */
const struct region *us_space_region(const unspool_space *space, uint64_t runtime_address);

/* The same in one layer, or else the next region above the address. */
const struct region *us_space_region_from(const unspool_space *space, enum layer layer,
                                          uint64_t address);

/* The first region of a layer that has any address from `start` to `last`, or NULL. */
const struct region *us_space_overlap(const unspool_space *space, enum layer layer, uint64_t start,
                                      uint64_t last);

/* Adds a region in place of what it overlaps in its layer. On failure the space is unchanged. */
bool us_space_add(unspool_space *space, enum layer layer, const struct region *region,
                  unspool_error *error);
bool us_space_remove(unspool_space *space, enum layer layer, uint64_t start, uint64_t end,
                     unspool_error *error);

#endif
