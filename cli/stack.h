/* What the files of `unspool stack` share. */
#ifndef UNSPOOL_CLI_STACK_H
#define UNSPOOL_CLI_STACK_H

#include <unspool/threads.h>

#include "cli.h"

/* One line of a stack: a physical frame, or a call that was inlined into it. */
struct level {
    const unspool_thread_frame *frame;
    unspool_source_frame source;
    bool is_inlined;
    size_t number;
};

/* A language's frame lies in no file. */
static inline bool has_offset(const unspool_thread_frame *frame)
{
    return frame->module_name && frame->method != UNSPOOL_METHOD_RUNTIME &&
           frame->method != UNSPOOL_METHOD_RUNTIME_UNSURE;
}

/* A frame of which nothing is known still has a line. */
static inline uint32_t count_levels(const unspool_thread_frame *frame)
{
    return frame->source_count ? frame->source_count : 1;
}

static inline struct level level_of(const unspool_thread_frame *frame, uint32_t index,
                                    size_t number)
{
    return (struct level){frame,
                          frame->source_count ? frame->sources[index] : (unspool_source_frame){0},
                          index + 1 < frame->source_count, number};
}

/* unspool_threads_at() or unspool_threads_goroutine_at(). */
typedef const unspool_thread *list_fn(const unspool_threads *threads, size_t index);

/* ---- stack_repeats.c ---- */

/* `period` frames that are followed by `repeats` more copies of themselves. */
struct cycle {
    size_t period, repeats;
};

/* The cycle that starts at `depth`: one frame with no repeats, if none is worth folding. */
struct cycle find_cycle(const unspool_thread *thread, size_t depth);

/* A thread, in a list of those with the same stack. */
struct group_member {
    const unspool_thread *thread;
    struct group_member *next;
    size_t group_size; /* 0 in all but the first of a group. */
};

/* Links members of which only `thread` is set, in their order. Returns false if memory ran out. */
bool group_threads(struct group_member *members, size_t count);

/* ---- stack_text.c ---- */

struct text_style {
    bool folds, groups;
};

/* Returns false if memory ran out. */
bool print_stacks_as_text(const unspool_threads *threads, struct text_style style);

/* ---- stack_json.c ---- */

/* A process or a dump that has been read. */
struct subject {
    unspool_threads *threads;
    int32_t pid; /* 0 unless several processes were named. */
};

void print_stacks_as_json(const struct subject *subjects, size_t count);

#endif
