/* The sampler's side of program/waits.h: from its messages to the samples of the wall events. */
#ifndef UNSPOOL_SAMPLER_BPF_WAITS_H
#define UNSPOOL_SAMPLER_BPF_WAITS_H

#include "sampler/bpf/loader.h"
#include "sampler/bpf/records.h"
#include "sampler/wall/wall.h"

/* To start, zero it and set the first two fields. */
struct bpf_waits {
    struct loaded_program *program;
    struct bpf_translator *translator;

    struct map accounts; /* By tid. */
    struct map wakers;   /* By the address of the task that each woke, until that one runs. */
    struct outside_copier copier;
    struct text listing, pieces;
    uint64_t next_listing;

    /* For pacing. A cost of 1 is that of a sample with a small stack. */
    double cost, savings;
    double run_time, busy_share; /* Since the last pacing, and of all processors lately. */
    uint64_t paced_at;
};

/* From now on, waits are measured. */
void us_begin_waits(struct bpf_waits *waits);

/* Takes a sample of any enum wall_event. */
void us_take_wall_sample(struct bpf_waits *waits, struct whole_sample *sample);

/* Call it after each draining. It chooses the shortest wait that is always kept. */
void us_pace_waits(struct bpf_waits *waits);

/*
 * Waits that are still open are reported in two steps, with a draining in between. The first
 * returns false if it is not yet time. With `is_last`, no time counts from then on.
 */
bool us_list_open_waits(struct bpf_waits *waits, bool is_last);
void us_report_open_waits(struct bpf_waits *waits);

void us_waits_free(struct bpf_waits *waits);

#endif
