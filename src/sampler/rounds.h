/*
 * The thread that moves records from the kernel's buffers to the pipe, one round at a time. The
 * pipe's reader stalls whenever it opens a binary, so records wait in our memory meanwhile, and not
 * in the kernel's small buffers.
 */
#ifndef UNSPOOL_SAMPLER_ROUNDS_H
#define UNSPOOL_SAMPLER_ROUNDS_H

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "sampler/holding.h"
#include "sampler/sampler.h"

/* In a build without BPF, the compiler drops the calls that this guards. */
#define uses_bpf(sampler) (UNSPOOL_WITH_BPF && (sampler)->bpf)

struct unspool_sampler {
    struct counters counters;
    struct bpf_source *bpf; /* NULL if the counters take the samples themselves. */
    unspool_error why_not_bpf;
    struct poller *poller;      /* NULL unless waits are measured without BPF. */
    struct alloc_source *alloc; /* NULL unless allocations are sampled. */
    int pipe_ends[2], stop_event;
    pthread_t thread;
    bool is_running;
    struct warner warner;
    atomic_bool is_abandoned, has_finished, must_shed;
    size_t backlog_size; /* 0 for the default. */
    size_t buffer_size;  /* For each processor, or 0 for the default. */

    /* Only the sampler's thread touches these. */
    struct outbox outbox;
    bool is_out_of_memory;
    bool is_shedding; /* In this round. */
    bool is_holding;  /* The outbox is not to be sent yet. */
    struct holding holding;
    VEC(struct pollfd) watched;
    uint64_t dropped_count; /* By the poller, in this round. */
};

/* Opens the pipe, and lists the descriptors that end a round early. The sources must be open. */
bool us_prepare_rounds(unspool_sampler *sampler, unspool_error *error);

/* Tells all who need to know of `counters.changes`, and empties it. False if memory ran out. */
bool us_take_changes(unspool_sampler *sampler);

/* The body of the thread, whose argument is the sampler. */
void *us_run_rounds(void *context);

/* Call it once the thread has ended, or if it never began. */
void us_close_rounds(unspool_sampler *sampler);

#endif
