/* The runtimes in a target, and the frames that they add to its threads. */
#ifndef UNSPOOL_THREADS_LANGUAGES_H
#define UNSPOOL_THREADS_LANGUAGES_H

#include "runtimes/runtime.h"
#include "threads/target.h"

struct target_runtime {
    const struct runtime *runtime;
    struct runtime_image image;
    void *state;
};

/* A zeroed one has none. */
struct target_runtimes {
    struct target *target;
    VEC(struct target_runtime) list;
    const struct target_runtime *walker; /* The one that makes the walks, or NULL. */
    struct runtime_stack stack;
    VEC(struct added_frame) added; /* To the thread that is being walked. */
};

/* Looks in the binaries that walks have passed through. Returns true if there is any. */
bool us_find_runtimes(struct target *target, struct target_runtimes *runtimes);

/* The rest need all of the target's memory to stand still. */

/* Returns false if memory ran out. */
bool us_open_runtimes(struct target *target, struct target_runtimes *runtimes);

/* Must come before each try at a thread's walk. */
void us_begin_language_frames(struct target *target, struct target_runtimes *runtimes,
                              const struct thread *thread);

/* `native` has the thread's frames as the walker gave them. */
void us_add_language_frames(struct target *target, struct target_runtimes *runtimes,
                            struct thread *thread, const unspool_frame *native);

void us_close_runtimes(struct target_runtimes *runtimes);

/* A recursion repeats its names, so each is kept once. NULL stays NULL. */
const char *us_keep_name(struct target *target, const char *name);

/* ---- For goroutines ---- */

struct walks;

/* In goroutines.c. This may also change which thread is said to have crashed. */
void us_add_goroutines(struct target *target, struct target_runtimes *runtimes,
                       struct walks *walks);

/* In walks.c. A walk with no runtime's help. The walker's own frames last until the next. */
unspool_frame *us_walk_plainly(struct walks *walks, struct thread *thread, struct bytes stack);

void us_add_goroutine_frames(struct target *target, struct target_runtimes *runtimes,
                             const struct target_runtime *found, struct thread *goroutine,
                             const unspool_frame *native);

/* ---- For naming ---- */

/* A language's frame has its names already, and a hidden one is kept only for its neighbours. */
bool us_needs_name(const struct thread *thread, size_t depth);

void us_drop_hidden_frames(struct target *target, struct thread *thread);

#endif
