/* A sample, in the one form that all sources give and all outputs take. */
#ifndef UNSPOOL_PROFILE_SAMPLE_H
#define UNSPOOL_PROFILE_SAMPLE_H

#include <unspool/samples.h>

#include <string.h>

#include "base/map.h"

#define UNIT_NANOSECONDS "nanoseconds"
#define UNIT_COUNT "count"

/* The indexes of the weights that every event has. */
enum {
    WEIGHT_OWN,
    WEIGHT_COUNT,
    MOST_WEIGHTS,
};

enum {
    LAST_END = UNSPOOL_END_SKID,
    STATE_COUNT = UNSPOOL_THREAD_BLOCKED + 1,
};

static inline const char *name_of_state(unsigned state)
{
    static const char *const names[STATE_COUNT] = {"running", "runnable", "blocked"};
    return names[state];
}

/* Whether each sample's own weight is a stretch of its thread's time, which ends at its time. */
static inline bool has_spans(const unspool_event *event)
{
    return strcmp(event->name, "wall") == 0;
}

/* How far a process is through an exec. Its registers are the old program's until the very end. */
enum exec_stage {
    EXEC_DONE,
    EXEC_MAPPING,   /* The old program is gone, and the kernel has yet to map the vdso. */
    EXEC_FINISHING, /* All is mapped, but the new program has not been seen to run. */
};

struct sample {
    /* The source fills in these. */
    uint64_t time;
    uint64_t weights[MOST_WEIGHTS];
    const unspool_event *event;
    int32_t pid, tid, cpu; /* -1 if unknown. */
    unspool_thread_state state;
    bool is_span; /* Its own weight is a stretch of its thread's time, which ends at `time`. */
    bool is_waker, follows_waker; /* See wakers.h. */
    uint64_t pc;
    struct bytes walk_input; /* The registers and stack bytes, to prefetch. Freed after the walk. */

    /* The profiler adds these, as they were at the sample's time. */
    const struct dict_entry *thread_name;      /* NULL if unknown. */
    const struct binary *program;              /* The same. */
    const struct dict_entry *cgroup;           /* The same. See cgroups.h. */
    const unspool_space *space, *kernel_space; /* Freed after the walk. */
    struct process_runtime *runtimes;          /* Mostly NULL. Freed after the walk. */
    uint8_t exec_stage;
    bool has_exited;
    bool has_generated_code; /* Its process has code that no binary describes. */

    /* The walk adds these. The frames are in the sample's batch. */
    size_t first_frame, frame_count, kernel_frame_count;
    uint32_t first_step, step_count; /* See language_frames.h. A stored file gives its own. */
    unspool_end end;                 /* UNSPOOL_END_NONE if there was nothing to unwind. */
    bool was_copy_full; /* The copy of the stack stopped for want of room, not at an absent page. */
};

/* A bit for each method that can skip a caller. */
#define GUESSED_METHODS                                                                       \
    (UINT64_C(1) << UNSPOOL_METHOD_FRAME_POINTER | UINT64_C(1) << UNSPOOL_METHOD_AFTER_SKID | \
     UINT64_C(1) << UNSPOOL_METHOD_RUNTIME_UNSURE | UINT64_C(1) << UNSPOOL_METHOD_BREAKPAD_UNSURE)

static inline uint64_t bit_of_method(const unspool_frame *frame)
{
    return UINT64_C(1) << frame->method % 64;
}

static inline bool is_guessed(const unspool_frame *frame)
{
    return bit_of_method(frame) & GUESSED_METHODS;
}

#endif
