/*
 * Where samples come from. To add a source, fill in a `struct sample_source`, as perf/source.c
 * does.
 *
 * A source works in two steps. `fill` runs on one thread at a time and in time order, so it should
 * do little. `unpack` runs on whichever thread walks the sample, just before the walk.
 */
#ifndef UNSPOOL_PROFILE_SOURCE_H
#define UNSPOOL_PROFILE_SOURCE_H

#include "base/error.h"
#include "base/posix/clock.h"
#include "locate/binaries.h"
#include "profile/batch.h"
#include "profile/heap_level.h"
#include "profile/pieces.h"
#include "profile/stored_names.h"

struct profiler;

/* What a source captured of one sample's stack. */
struct capture {
    bool has_stack; /* If false, there is only the sample's own pc. */
    bool is_in_kernel;
    bool is_in_virtual_machine; /* Then its pc is no address of its process or our kernel. */
    bool lacks_registers;       /* User registers were asked for, but the thread had none. */
    bool may_be_exec_or_exit;   /* The registers suggest that the thread is in exec or exit. */

    /* Of the frames that `unpack` adds itself. */
    size_t kernel_frame_count;
    bool is_unwound; /* The user's frames are from an earlier walk, not from frame pointers. */
    unspool_end end;

    /* The user's registers and a copy of the stack from sp on, if they are still to be walked. */
    bool has_copy, was_copy_full;
    bool has_skid; /* All but the pc is from a later moment. See skid.h. */
    unspool_arch arch;
    struct bytes stack;
    struct pieces pieces;             /* In place of `stack`, or else more for a runtime. */
    struct bytes frame_pointer_chain; /* 64-bit addresses, leaf first, to continue a cut walk. */
    unspool_registers registers;
};

static inline bool has_captured_memory(const struct capture *capture)
{
    return capture->has_copy || capture->pieces.count;
}

static inline size_t size_of_copy(const struct capture *capture)
{
    size_t size = capture->stack.size;
    for (size_t i = 0; i < capture->pieces.count; i++)
        size += capture->pieces.items[i].bytes.size;
    return size;
}

enum recorded_kernel {
    RECORDED_KERNEL_UNKNOWN,
    RECORDED_KERNEL_OURS, /* The recorded kernel has the release of the running one. */
    RECORDED_KERNEL_OTHER,
};

struct sample_source {
    const char *name; /* For messages. JIT logs are also looked for beside a file of this name. */
    uint64_t total_size; /* In bytes, for showing progress. 0 if the source is live. */
    struct recording_origin origin;
    struct bytes host;        /* The recorded machine's name, if it is known. */
    unspool_arch kernel_arch; /* UNSPOOL_ARCH_UNKNOWN if it does not say. */
    enum recorded_kernel kernel;
    struct recorded_symbols kernel_symbols; /* By run-time address. They replace kallsyms. */
    struct stored_names *stored_names;      /* Never NULL. They win over this machine's files. */
    bool is_of_command;                     /* Its recorder started all of its processes. */
    bool has_monotonic_clock;             /* Its times are CLOCK_MONOTONIC's, as a jitdump's are. */
    const struct heap_level *heap_levels; /* In time order, if allocations were recorded. */
    size_t heap_level_count;

    /* `fill` keeps these up to date. */
    uint64_t lost_count; /* Samples that were taken but dropped. Nothing says whose they were. */
    bool has_wakers;
    bool has_ended;

    /*
     * Adds samples to an empty batch with us_batch_add(), and reports to the profiler's `processes`
     * what happens between them. It returns when us_batch_is_full(), and also rather than wait with
     * samples in hand. Returns false on failure.
     */
    bool (*fill)(struct sample_source *source, struct profiler *profiler, struct batch *batch,
                 unspool_error *error);

    /*
     * Optional, for a live source, and called within `fill`: lets a moment pass, and saves what
     * arrives meanwhile for later. Returns false if the source has ended or has no room.
     */
    bool (*read_ahead)(struct sample_source *source);

    /*
     * Describes the stack of the batch's sample `index`. Frames that need no walk are added to the
     * batch: leaf first, with no tags, and at most `max_frames` each of the kernel's and the
     * user's. With `max_frames` 0 no stack is wanted. Thread-safe. Returns false if memory ran out.
     */
    bool (*unpack)(const struct sample_source *source, struct batch *batch, size_t index,
                   size_t max_frames, struct capture *capture);

    /* For a batch's `source_data`. The first lets go of what only `unpack` needs. Thread-safe. */
    void (*release_captures)(void *source_data);
    void (*free_data)(void *source_data);

    /* Reports what was damaged or lost since the last call. */
    void (*warn)(struct sample_source *source, const struct warner *warner);
};

/* By the clock of its samples, for a source that is watched. */
static inline uint64_t present_time_of(const struct sample_source *source)
{
    return monotonic_time() - source->origin.clock_shift;
}

#endif
