/*
 * A language's runtime, which knows frames that the machine's stack does not show. To add one, fill
 * in a `struct runtime` in a folder of its own, and list it in runtimes.c.
 *
 * Its hosts are the profiler and the reader of threads. They make one call at a time for each
 * state, but a profiler's stacks come from many threads and slightly out of order.
 */
#ifndef UNSPOOL_RUNTIMES_RUNTIME_H
#define UNSPOOL_RUNTIMES_RUNTIME_H

#include "base/error.h"
#include "base/vec.h"
#include "runtimes/memory.h"

/* The place of a frame whose native frame the walk did not reach: outside all of them. */
#define BEYOND_NATIVE_FRAMES UINT32_MAX

struct language_frame {
    /* These must stay as they are until the state is closed: hosts know them by their addresses. */
    const char *function;
    const char *file; /* May be NULL. */
    uint32_t line;    /* 0 if it is unknown. */
    /* The native frame that runs it. It is shown as called by that frame, or in its place. */
    uint32_t native_index;
    bool is_inlined;   /* Into the next frame of the list, which has the same native frame. */
    bool may_be_stale; /* Or torn: it rests on memory that may have changed since the instant. */
};

/* The stored format holds these numbers. */
enum native_role {
    NATIVE_SHOWN,
    NATIVE_INTERNAL, /* The runtime's own machinery, which is shown only on request. */
    NATIVE_REPLACED, /* Never shown: its language frames say all that there is to say. */
};

/* One thread at one instant. */
struct runtime_stack {
    /* The host sets these. */
    struct runtime_memory memory;
    const unspool_space *space;
    const unspool_registers *registers;
    uint64_t thread_id; /* As the host knows it, which a container's own processes may not. */
    bool is_sample;     /* Otherwise all memory is exact. */
    /* The sample's time and the present one, by our monotonic clock. 0 without `read_later`. */
    uint64_t time, time_now;
    uint64_t (*read_clock)(void); /* Gives a newer `time_now`. May be NULL. */
    /* Leaf first, without the kernel's. They are not set during `walk`. */
    const unspool_frame *native;
    size_t native_count;
    unspool_end end; /* For a sample, a runtime whose frames reach the root may say so here. */

    /* The runtime adds these. */
    VEC(struct language_frame) frames; /* Leaf first, so `native_index` never falls. */
    VEC(uint8_t) roles;                /* By native index. Those past the end are shown. */
    const char *remark; /* About the thread, such as "holds the GIL". It lasts like the names. */
    bool is_out_of_memory;
};

static inline void add_language_frame(struct runtime_stack *stack, struct language_frame frame)
{
    stack->is_out_of_memory |= !vec_push(&stack->frames, frame);
}

void us_set_native_role(struct runtime_stack *stack, size_t native_index, enum native_role role);

/* Where a process has the binary that holds a runtime. All of it outlasts the state. */
struct runtime_image {
    unspool_module *module; /* Keep no pointer into its symbols or debug info between calls. */
    uint64_t load_bias;
    const char *path;
    struct warner warner; /* A profiler passes on each distinct warning only once. */
};

struct goroutine_listing;

struct runtime {
    const char *name; /* Stands for the binary of its frames, such as "[python]". */

    /* Whether a binary holds the runtime. Every binary is asked, so this must be quick. */
    bool (*is_in)(unspool_module *module, const char *path);

    /*
     * Makes the state for one process. NULL if memory ran out. The runtime may not have started
     * yet, so its memory is best read at the first stack. A profiler closes a state that has grown
     * large, and opens another.
     */
    void *(*open)(const struct runtime_image *image);
    void (*close)(void *state);
    /* The bytes of heap that the state holds. Called for each sample. */
    size_t (*size)(const void *state);

    /* The rest are optional. A profiler opens only runtimes that have `walk` or `find_frames`. */

    /* Whether a binary is worth opening, to ask is_in(), when a stopped thread's walk was cut. */
    bool (*is_named_like)(const char *path);

    /*
     * Sees each sample's memory in time order, before any stack that follows it is looked at.
     * Returns false if memory ran out.
     */
    bool (*learn)(void *state, const struct runtime_memory *memory);

    /*
     * Takes the place of unspool_walk(), for a runtime whose code the walker cannot step through.
     * It may add language frames as it goes. The host sets the native frames' tags afterwards, and
     * may call it again with an emptied `stack` once it has opened more binaries.
     */
    size_t (*walk)(void *state, struct runtime_stack *stack, unspool_walker *walker,
                   const unspool_snapshot *snapshot, unspool_frame *frames, size_t capacity,
                   unspool_end *end);

    /*
     * Whether `walk` can name this process's generated code. Then samples are not held back for a
     * perf map, as the code would be gone by the time that it came.
     */
    bool (*names_code)(void *state, const struct runtime_memory *memory);

    /* Adds the language's frames to a stack that has been walked. */
    void (*find_frames)(void *state, struct runtime_stack *stack);

    /* For a stopped process or a dump. The host walks each goroutine, and then has it named. */
    void (*list_goroutines)(void *state, struct goroutine_listing *listing);
    void (*name_goroutine_frames)(void *state, struct runtime_stack *stack, bool hides_internals);
};

/* The runtime that a binary holds, or NULL. */
const struct runtime *us_runtime_in(unspool_module *module, const char *path);

bool us_is_named_like_runtime(const char *path);

/* Empties what runtimes have added, for the next stack. */
static inline void clear_runtime_stack(struct runtime_stack *stack)
{
    stack->frames.count = stack->roles.count = 0;
    stack->remark = NULL;
}

void us_runtime_stack_free(struct runtime_stack *stack);

#endif
