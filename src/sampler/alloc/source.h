/* The recorder's side of sampling allocations. protocol.h says how the processes reach it. */
#ifndef UNSPOOL_SAMPLER_ALLOC_SOURCE_H
#define UNSPOOL_SAMPLER_ALLOC_SOURCE_H

#include "sampler/alloc/complaints.h"
#include "sampler/alloc/messages.h"
#include "sampler/sampler.h"

struct alloc_source {
    int socket;
    uint64_t secret;
    int library;                /* A descriptor, if its path cannot stand in LD_PRELOAD; or -1. */
    struct text variables[2];   /* These and the next are for the command. */
    const char *environment[3]; /* Ends with NULL. */

    /* Only the sampler's thread touches the rest while it runs. */
    struct heap_translator translator;
    struct watched_process {
        int32_t pid;
        int descriptor; /* A pidfd, or -1. */
        bool has_exited;
    } command;
    VEC(struct hooked_process) processes;
    struct text messages;
    uint64_t round_ends[2]; /* Of the last round, and of the one before. */
    uint64_t hooked_count;
    struct dict seen_programs; /* By device and inode. */
    struct complaints complaints;
};

/* Returns NULL on failure. `has_counters` if perf events tell of threads and mappings. */
struct alloc_source *us_alloc_open(const unspool_sampler_options *options, clockid_t clock,
                                   bool has_counters, unspool_error *error);

/*
 * Moves the processes' new samples to `out`, as long as that is smaller than `limit`. Returns false
 * if some had to wait. The round must not end then, or they would come too late.
 */
bool us_alloc_drain(struct alloc_source *source, size_t limit, bool is_last, struct text *out);

/* Whether the command and every hooked process have exited. */
bool us_alloc_has_ended(const struct alloc_source *source);

/* After the last round: why no allocation could be sampled, or NULL. */
const char *us_alloc_failure(const struct alloc_source *source);

void us_alloc_warn(const struct alloc_source *source, const struct warner *warner);

/* Accepts NULL. */
void us_alloc_free(struct alloc_source *source);

#endif
