/* Offsets in the Go runtime's structs g and m, on 64-bit targets, from Go 1.18 on. */
#ifndef UNSPOOL_UNWIND_GO_RUNTIME_H
#define UNSPOOL_UNWIND_GO_RUNTIME_H

enum {
    G_STACK_BOTTOM = 0,
    G_STACK_TOP = 8,
    G_THREAD = 48,
    G_SAVED_SP = 56,
    G_SAVED_PC = 64,
    G_SAVED_SELF = 72,
    G_SAVED_LINK = 88, /* Before Go 1.25, a zero comes first. */
    G_READ_SIZE = 104, /* A walk reads no more of a g than this. */

    M_SYSTEM_GOROUTINE = 0,
    /* m.curg moves between releases, but it is the only goroutine between these. */
    M_FIRST_CANDIDATE = 168,
    M_LAST_CANDIDATE = 208,
};

/* Where asmcgocall may keep its goroutine and its depth, from its sp on the thread's stack. */
/* clang-format off */
#define GO_SWITCH_SLOTS {{8, 0}, {0, 8}, {48, 40}}
/* clang-format on */

#endif
