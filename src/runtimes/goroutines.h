/* What a runtime with threads of its own tells the reader of a stopped process or a dump. */
#ifndef UNSPOOL_RUNTIMES_GOROUTINES_H
#define UNSPOOL_RUNTIMES_GOROUTINES_H

#include "runtimes/runtime.h"

enum {
    MOST_GOROUTINES = 1 << 20,
};

struct stopped_thread {
    uint64_t sp;
    size_t index; /* The host's. */
};

struct goroutine {
    uint64_t id, parent_id;
    const char *state, *wait_reason;
    uint64_t waited_seconds;
    bool is_locked;
    struct language_frame creator;
    const struct stopped_thread *thread; /* The one that runs it, or NULL. */

    /* Where it last left its stack. `sp` is 0 if it is running there. */
    uint64_t pc, sp, link, stack_top;
    unspool_address_kind kind; /* Of `pc`. */
};

struct goroutine_listing {
    /* The host sets these. */
    const struct runtime_memory *memory;
    const struct stopped_thread *threads; /* By rising sp. */
    size_t thread_count;
    bool has_crashed;

    /* The runtime sets these. Strings last until its state is closed. */
    VEC(struct goroutine) goroutines;
    const struct stopped_thread *faulting_thread; /* NULL if it knows of none. */
    size_t unreadable_count, excess_count;
    bool lacks_list, is_out_of_memory;
};

#endif
