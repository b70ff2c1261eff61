/* A walker's insides. walker.c has the fast tier, and careful_step.h leads to the other steps. */
#ifndef UNSPOOL_UNWIND_WALKER_H
#define UNSPOOL_UNWIND_WALKER_H

#include "unwind/cache.h"

/* Any offset from it lies outside the stack, or below sp. */
#define UNKNOWN_FP (UINT64_C(1) << 63)

/* A frame, as far as the fast tier tracks it. */
struct position {
    uint64_t pc, sp, fp;
    size_t depth;
    uint8_t kind;   /* An unspool_address_kind. */
    uint8_t method; /* How it was found. */
};

/* Stands in for the address space, in a process whose code may come and go during the walk. */
struct live_code {
    /* The region lasts until the next call. */
    const struct region *(*find_region)(void *context, uint64_t address, unspool_address_kind kind);
    /* A short cut: whether an earlier walk found this to be a return address, which it still is. */
    bool (*is_known_return)(void *context, uint64_t address);
    void *context;
};

/* A runtime that knows the frames of its own code. It is asked only about code with no rule. */
struct runtime_steps {
    /* Returns false if `walker->at` is not its own. Otherwise it does as us_careful_step() does. */
    bool (*step)(void *context, unspool_walker *walker, unspool_end *end);
    void *context;
};

/* What a symbol file has said of the frame that was left last. */
struct callee {
    size_t caller_depth;
    uint32_t parameter_size;
    bool is_part_of_edge; /* It may do a part of its caller's prologue or epilogue. */
};

struct unspool_walker {
    struct rule_cache cache;
    uint64_t lookups, full_steps;

    unspool_snapshot snapshot;    /* With its address mask filled in. */
    const struct live_code *live; /* Usually NULL. */
    bool reads_only_stacks;       /* The snapshot's callback can read nothing but stacks. */
    const struct arch *arch;
    struct position at; /* The next frame to report. */
    unspool_end end;
    unsigned stalls;     /* Steps that did not raise sp. */
    bool has_left_stack; /* A signal frame led far from the copy. */

    /* The last frame whose other registers are known too. */
    struct position checkpoint;
    const unspool_registers *checkpoint_registers;
    unspool_registers scratch[2], tracked;
    struct row guessed_row;
    struct callee callee;

    struct runtime_steps runtime; /* Usually zero. */
};

/* Whether `at.sp` is only a lower bound. */
static inline bool walker_lacks_sp(const unspool_walker *walker)
{
    return walker->arch->frame_record == FRAME_RECORD_ANYWHERE &&
           (walker->at.method == UNSPOOL_METHOD_FRAME_POINTER ||
            walker->at.method == UNSPOOL_METHOD_LINK_REGISTER ||
            walker->at.method == UNSPOOL_METHOD_SCAN);
}

/* Moves `walker->at` to its caller, by any kind of step, or says why there is none. */
unspool_end us_careful_step(unspool_walker *walker, struct step step);

/* For when `walker->at` is not in code. Moves it to a likelier caller, or gives the end. */
unspool_end us_try_step_again(unspool_walker *walker);

/* Gives what can be known of the caller of a function that has switched stacks. */
bool us_cross_stack_switch(const unspool_walker *walker, const struct row *row,
                           unspool_registers *caller);

#endif
