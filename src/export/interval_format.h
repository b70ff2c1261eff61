/* The agent's file of one interval. docs/stored-format.md defines it, so it must not change. */
#ifndef UNSPOOL_EXPORT_INTERVAL_FORMAT_H
#define UNSPOOL_EXPORT_INTERVAL_FORMAT_H

#include "profile/model.h"

#define INTERVAL_MAGIC "UNSPOOLI"
#define INTERVAL_ENDING ".interval"
/* By their numbers in a header. */
#define INTERVAL_UNITS                           \
    {                                            \
        UNIT_COUNT, UNIT_NANOSECONDS, UNIT_BYTES \
    }

enum {
    INTERVAL_VERSION = 1,
    INTERVAL_HEADER_SIZE = 48, /* Without the event's name. */
    LONGEST_INTERVAL_EVENT = 255,
    LARGEST_INTERVAL_BODY = 1 << 30,
    MOST_INTERVAL_ROWS = 1 << 25, /* Of any table, with a node for each inlined function. */
};

enum interval_packing {
    PACKING_NONE,
    PACKING_ZSTD,
};

/* A sample's labels are its state in the low bits, and then these. */
enum {
    LABEL_STATE_MASK = 3,
    LABEL_IS_JOINED = 1 << 2,
    LABEL_END_SHIFT = 3,
};

/* The file holds these as the numbers that they are today. */
_Static_assert(CATEGORY_LANGUAGE == 4 && TRUST_JOINED == 2, "add new values at the end");

#endif
