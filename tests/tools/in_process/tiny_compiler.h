/* A small real JIT for x86-64. Its functions count down, call others, and may leave early. */
#ifndef TINY_COMPILER_H
#define TINY_COMPILER_H

#include <unspool/code.h>

enum style {
    STYLE_TABLE,    /* No frame pointer: it is overwritten. */
    STYLE_CALLBACK, /* The same, with rules on demand. */
    STYLE_FRAME_POINTER,
    STYLE_COUNT,
};

enum {
    FUNCTION_ROOM = 256,
};

typedef void compiled_fn(long argument);

struct source {
    enum style style;
    unsigned push_count; /* Up to 4. */
    int32_t local_size;  /* A multiple of 16. */
    int32_t loop_count;
    compiled_fn *callees[2]; /* An odd argument skips the second. Each gets half of it. */
};

struct compiled {
    uint8_t code[FUNCTION_ROOM]; /* It can run at any address. */
    size_t size, loop_offset, call_offset;
    unspool_code_rule rules[FUNCTION_ROOM];
    uint8_t eh_frame[1024]; /* As if it followed the code, aligned to 8 bytes. */
    size_t eh_frame_size;
};

void compile(const struct source *source, struct compiled *out);

#endif
