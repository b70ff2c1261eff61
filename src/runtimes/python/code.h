/* The names and lines of CPython's code objects. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_CODE_H
#define UNSPOOL_RUNTIMES_PYTHON_CODE_H

#include "base/map.h"
#include "base/text.h"
#include "runtimes/python/chain.h"
#include "runtimes/runtime.h"

struct python_code {
    const char *function, *file; /* Either is NULL if it is no plain string. */
    bool is_internal;            /* The interpreter made it up, and no traceback shows it. */
    uint32_t first_line;
    size_t range_count;
    struct line_range {
        uint64_t start; /* In the bytecode. */
        uint32_t line;
    } ranges[];
};

/* One process's. To start, zero it and set the first two fields. */
struct python_codes {
    const struct python_layout *layout;
    const struct runtime_image *image;
    struct map by_identity;
    struct dict strings;
    struct arena arena;
    struct text raw, decoded;
    VEC(struct line_range) ranges;
    bool is_out_of_memory; /* Stays set, so that it is checked once. */
};

/* The code that a frame runs. NULL if nothing has captured it, and it is gone from the process. */
const struct python_code *us_python_code(struct python_codes *codes,
                                         const struct runtime_memory *memory,
                                         struct python_entry frame);

/* 0 if the instruction has none. */
uint32_t us_python_line(const struct python_code *code, int32_t offset);

size_t us_python_codes_size(const struct python_codes *codes);
void us_python_codes_free(struct python_codes *codes);

#endif
