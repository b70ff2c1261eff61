/*
 * Code made at run time. A range can be added to an address space, as here, or to this very
 * process, as in backtrace.h.
 */
#ifndef UNSPOOL_CODE_H
#define UNSPOOL_CODE_H

#include <unspool/unwind.h>

/* Where the code comes from, from `offset` up to the next entry's. */
typedef struct unspool_code_line {
    uint32_t offset;      /* From the range's start. */
    uint32_t line;        /* 0 if it is unknown. */
    const char *file;     /* May be NULL. */
    const char *function; /* With NULL, the range's name. */
} unspool_code_line;

/* How to leave a frame. The CFA is the caller's sp just before its call. */
typedef struct unspool_code_rule {
    uint32_t cfa_register; /* The CFA is this register plus `cfa_offset`. */
    int32_t cfa_offset;
    /*
     * Where the caller's value of each register lies, in bytes from the CFA; 0 if it is still in
     * the register. The return address is the entry of the link register, or on x86 of the pc.
     */
    int32_t saved[UNSPOOL_REGISTER_COUNT];
} unspool_code_rule;

/*
 * Fills in a zeroed rule for the instruction at `offset`, or returns false to have the frame
 * pointer followed. For a caller, `offset` is the last byte of its call. Answers are cached until
 * the range is removed. Called from any thread or signal handler that walks.
 */
typedef bool unspool_code_rule_fn(void *context, uint64_t offset, unspool_code_rule *rule);

/*
 * A range of code. All that it points to is copied, but for `context` and `tag`. Its frames are
 * left by the first that has an answer: `eh_frame`, `find_rule`, `function_table`, frame pointers.
 */
typedef struct unspool_code {
    size_t size;
    uint64_t start; /* Run-time addresses; `end` is not included. */
    uint64_t end;
    const char *name;
    const unspool_code_line *lines; /* In any order. */
    size_t line_count;
    /* A function table needs x86-64 or aarch64. Without it, `eh_frame` has the host's pointers. */
    unspool_arch arch;

    const void *eh_frame; /* CIEs and FDEs, as for __register_frame(). */
    size_t eh_frame_size;
    uint64_t eh_frame_address; /* What its relative pointers count from. Default: `eh_frame`. */

    unspool_code_rule_fn *find_rule;
    /*
     * Optional. Called once all of the range is gone and no walk can still call `find_rule` or
     * `read`, by a later call that adds or removes code or frees it all. It must not make such a
     * call itself.
     */
    void (*release)(void *context);
    void *context;

    const void *tag; /* In an address space: handed back in each frame that lies here. */

    /* Windows' RUNTIME_FUNCTIONs, as for RtlAddFunctionTable(), in any order. */
    const void *function_table;
    size_t function_count;
    /*
     * Reads the unwind data and the code that they point to, given `context`. It is asked for bytes
     * past their ends too, and may refuse. Called as `find_rule` is, and cached in the same way.
     */
    unspool_read_fn *read;
    uint64_t function_table_base; /* What the functions' addresses count from. */
} unspool_code;

/*
 * Adds a range in place of what it overlaps, as mmap does, in O(log n). Ranges lie above the
 * space's mappings, and changes to those leave them as they are. On failure the space is unchanged,
 * and `release` is not called.
 */
UNSPOOL_API bool unspool_space_add_code(unspool_space *space, const unspool_code *code,
                                        unspool_error *error);

/* Removes all code between two addresses. No walker serves a cached rule for it afterwards. */
UNSPOOL_API bool unspool_space_remove_code(unspool_space *space, uint64_t start, uint64_t end,
                                           unspool_error *error);

/*
 * Names the generated code at an address; for a return address, pass it minus one. Returns false if
 * there is none. The strings last until the space changes. Thread-safe and signal-safe till then.
 */
UNSPOOL_API bool unspool_space_find_code(const unspool_space *space, uint64_t runtime_address,
                                         unspool_code_line *source);

#endif
