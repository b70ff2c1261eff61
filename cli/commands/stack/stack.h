/* What the files of `unspool stack` share. */
#ifndef UNSPOOL_CLI_STACK_STACK_H
#define UNSPOOL_CLI_STACK_STACK_H

#include <unspool/threads.h>

#include "cli.h"

struct stack_style {
    bool is_json, folds, groups, is_by_crash;
};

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

static inline bool rests_on_scan(const unspool_thread_frame *frame)
{
    return frame->method == UNSPOOL_METHOD_SCAN || frame->method == UNSPOOL_METHOD_AFTER_SCAN;
}

static inline const char *name_of_arch(unspool_arch arch)
{
    return arch == UNSPOOL_ARCH_X86_64    ? "x86_64"
           : arch == UNSPOOL_ARCH_AARCH64 ? "aarch64"
           : arch == UNSPOOL_ARCH_X86     ? "x86"
                                          : "arm";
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

/* ---- repeats.c ---- */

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

/* ---- text.c ---- */

/* From the first frame to the line that says why the stack ends. */
void write_frames_as_text(FILE *stream, const unspool_thread *thread, bool folds);

/* Returns false if memory ran out. */
bool print_stacks_as_text(const unspool_threads *threads, const struct stack_style *style);

/* ---- json.c ---- */

/* A process or a dump that has been read. */
struct subject {
    unspool_threads *threads;
    int32_t pid; /* 0 unless several processes were named. */
};

void print_stacks_as_json(const struct subject *subjects, size_t count);

/* The members "end" and "frames", each after a comma. */
void write_frames_as_json(FILE *stream, const unspool_thread *thread);

/* These are the entries of a list of dumps. */
void print_dump_as_json(const char *path, unspool_threads *threads);
void write_failure_as_json(FILE *stream, const char *path, const char *message);

/* ---- crashes.c ---- */

struct dump_list {
    struct listed_dump *first, *last;
    size_t count;
};

/* Only `style` is set at first. */
struct crash_groups {
    const struct stack_style *style;
    void *by_signature; /* A tree of tsearch(). */
    struct crash_group **list;
    size_t count;
    struct dump_list unreadable;
};

/* These return false if memory ran out. */
bool add_crash(struct crash_groups *groups, const char *path, const unspool_threads *threads);
bool add_unreadable_dump(struct crash_groups *groups, const char *path, const char *message);

/* Prints the groups, largest first, and frees them. */
void finish_crash_groups(struct crash_groups *groups);

/* ---- dumps.c ---- */

/* Whether the first operand is the program of the dumps that follow. */
bool names_program(char **operands, size_t count);
bool names_one_dump(char **operands, size_t count);

/* Reads dumps and folders of them, and goes on past any that fails. Returns the exit status. */
int show_dumps(char **operands, size_t count, const unspool_threads_options *options,
               const struct stack_style *style);

#endif
