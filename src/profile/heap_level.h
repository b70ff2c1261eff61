/* The size of the heap over time, in a recording of allocations. */
#ifndef UNSPOOL_PROFILE_HEAP_LEVEL_H
#define UNSPOOL_PROFILE_HEAP_LEVEL_H

#include <stdint.h>

#define UNIT_BYTES "bytes"

/* From this time until the next level's, all the processes together held so many bytes. */
struct heap_level {
    uint64_t time, bytes;
};

#endif
