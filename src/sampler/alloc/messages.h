/* From a process's messages to perf's records. The process may have written anything. */
#ifndef UNSPOOL_SAMPLER_ALLOC_MESSAGES_H
#define UNSPOOL_SAMPLER_ALLOC_MESSAGES_H

#include <time.h>
#include <unspool/unwind.h>

#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

/* To start, zero it and set the first three fields. Set the two times before each use. */
struct heap_translator {
    size_t interval;
    clockid_t clock;
    bool adds_side_band; /* There are no perf events to tell of threads and mappings. */
    /* A record's time is moved to lie between these, so that the reader can put it in order. */
    uint64_t earliest_time, latest_time;
    uint64_t allocation_count;
    VEC(unspool_frame) frames;
};

/* One program in one process. */
struct heap_owner {
    int32_t pid;
    bool has_own_pids; /* It is in another pid namespace, so its tids mean nothing here. */
    uint64_t last_time;
    struct map named_threads; /* By tid. */
};

/* In all of these, memory that runs out marks `out` as failed. */

/* The attributes and names of the events, for the header of a pipe. */
void us_add_heap_events(const struct heap_translator *translator, struct text *out);

/* Any earlier heap of this pid is gone. */
void us_begin_heap(const struct heap_translator *translator, struct heap_owner *owner,
                   uint64_t time, struct bytes name, struct text *out);

/* Stops, and returns false, at a message that is damaged. */
bool us_translate_messages(struct heap_translator *translator, struct heap_owner *owner,
                           struct bytes messages, struct text *out);

/* The process has exited. */
void us_end_heap(const struct heap_translator *translator, struct heap_owner *owner, uint64_t time,
                 struct text *out);

#endif
