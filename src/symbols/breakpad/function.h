/* The line and INLINE records of one FUNC in a symbol file. */
#ifndef UNSPOOL_SYMBOLS_BREAKPAD_FUNCTION_H
#define UNSPOOL_SYMBOLS_BREAKPAD_FUNCTION_H

#include "object/breakpad/breakpad.h"

enum {
    /* In the older layout of INLINE, a call names no file, and its INLINE_ORIGIN does. */
    FILE_OF_CALLER = -2,
};

/* Some code of a function: that of a line, at level 0, or of a call that is inlined so deep. */
struct code_range {
    uint64_t key; /* The level, and below it the offset in the function. */
    uint32_t size;
    uint32_t line; /* Of the call, if it is one. */
    int32_t file;
    int32_t origin;
};

struct function_ranges {
    VEC(struct code_range) ranges; /* Sorted. */
    size_t bad_count;
};

/* The caller frees `ranges.items`. Returns false if memory ran out. */
bool us_read_function(const struct breakpad_file *file, const struct record *function,
                      struct function_ranges *result);

/* The range of a level at an offset in the function, or NULL. */
const struct code_range *us_range_at(const struct function_ranges *function, uint32_t level,
                                     uint32_t offset);

#endif
