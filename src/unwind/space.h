/* An address space's insides. */
#ifndef UNSPOOL_UNWIND_SPACE_H
#define UNSPOOL_UNWIND_SPACE_H

#include <unspool/unwind.h>

struct region {
    uint64_t start, end;
    uint64_t file_bias; /* Run-time addresses minus file offsets. */
    uint64_t load_bias; /* Run-time minus link-time addresses. */
    unspool_module *module;
    const void *tag;
};

struct unspool_space {
    struct region_node *root;
    uint64_t stamp;        /* From us_new_stamp(), at each change. */
    uint64_t address_mask; /* Covers every address that was ever mapped. */
};

/* The region that holds this address, or NULL. It lasts until the space changes. */
const struct region *us_space_region(const unspool_space *space, uint64_t runtime_address);

/* The same, or else the next region above the address. */
const struct region *us_space_region_from(const unspool_space *space, uint64_t address);

#endif
