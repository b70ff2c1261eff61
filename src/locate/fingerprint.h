/* What stands in for a build id, where a recorded binary has none. */
#ifndef UNSPOOL_LOCATE_FINGERPRINT_H
#define UNSPOOL_LOCATE_FINGERPRINT_H

#include "object/object.h"

enum {
    LARGEST_HASHED_WHOLE = 4 << 20, /* Of a larger file, evenly spaced blocks are hashed. */
};

/* What the recorder saw of the file. A size of 0 means that it was gone or replaced by then. */
struct fingerprint {
    bool is_known;
    uint64_t size, written, hash;
    uint64_t code_hash; /* 0 if it is unknown. */
};

/* Stored recordings hold this hash, so it must never change. */
uint64_t us_fingerprint_hash(struct bytes contents);

/* The same hash of a file's .text, or 0 if it has none. */
uint64_t us_fingerprint_code_hash(const struct object *file);

/* The same hash, but with no part of a large input left out. */
uint64_t us_hash_all_words(struct bytes bytes);

#endif
