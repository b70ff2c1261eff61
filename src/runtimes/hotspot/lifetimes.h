/*
 * Whether what was read at one time held at another. The memory of a method or of compiled code is
 * reused once that is unloaded, and often by something of the very same shape, which no check of a
 * frame can tell from it. So two of the JVM's counts are watched: of unloaded classes, and of
 * searches for unused code. Each rises after a thing has last run, and before its memory is reused.
 */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_LIFETIMES_H
#define UNSPOOL_RUNTIMES_HOTSPOT_LIFETIMES_H

#include "runtimes/runtime.h"

enum {
    REMEMBERED_UNLOADINGS = 16,
};

/* By the samples' clock. In a stopped process or a core, all times are 0. */
struct period {
    uint64_t start, end;
};

struct lifetime {
    struct period seen;
    /* The time of the sample that it was last read for. Its bytes may outlast it. */
    uint64_t ran_at;
    bool is_freed; /* Since it was last seen. */
};

struct unloadings {
    uint64_t counter; /* The count's address. With 0, anything may be unloaded at any time. */
    uint64_t count, counted_at;
    /* The count rose at some time within each. The latest is first. */
    struct period periods[REMEMBERED_UNLOADINGS];
};

/* Reads the count, unless its last reading is both recent and later than the sample. */
void us_jvm_watch_unloadings(struct unloadings *unloadings, const struct runtime_stack *stack);

/* For when a method is seen to have been replaced, at some time within `period`. */
void us_jvm_note_replacement(struct unloadings *unloadings, struct period period);

/* For something that has just been read. */
struct lifetime us_jvm_begin_lifetime(struct unloadings *unloadings,
                                      const struct runtime_stack *stack);

/* For when it has been read again, is the same, and cannot have gone and come back. */
static inline void extend_lifetime(struct lifetime *lifetime, const struct runtime_stack *stack)
{
    lifetime->seen.end = MAX(lifetime->seen.end, stack->time_now);
    lifetime->ran_at = stack->time;
}

/* Whether a method must be read again, to know what lay in its place at `time`. */
bool us_jvm_may_have_changed(const struct unloadings *unloadings, const struct lifetime *lifetime,
                             uint64_t time);

/*
 * Whether no class was unloaded in all the span of `time`, the reading, and the sample that it was
 * read for. Without that sample, the reading might be of a dead class's remains.
 */
bool us_jvm_is_undisturbed(const struct unloadings *unloadings, const struct lifetime *lifetime,
                           uint64_t time);

/* Whether it was surely there at `time`. */
bool us_jvm_was_there(const struct unloadings *unloadings, const struct lifetime *lifetime,
                      uint64_t time);

#endif
