/*
 * Sampling through BPF. Each processor has one counter for an event, which runs whatever task is on
 * it, so a brief thread is as likely to be sampled as any. At each overflow the program copies the
 * stacks of a task that is in scope, and its messages become the records of the event.
 */
#ifndef UNSPOOL_SAMPLER_BPF_SOURCE_H
#define UNSPOOL_SAMPLER_BPF_SOURCE_H

#include "runtimes/python/layout.h"
#include "sampler/sampler.h"

struct bpf_source;

/*
 * Call it before the counters are opened, which then only give side-band records. Returns NULL,
 * with the reason and with the counters as they were, if BPF cannot serve.
 */
struct bpf_source *us_bpf_load(struct counters *counters, const unspool_sampler_options *options,
                               unspool_error *error);

/* Call it once the counters are open. */
bool us_bpf_start(struct bpf_source *source, unspool_error *error);

/* Adds to the preface the promise of names for the kernel's frames, where that pays. */
void us_bpf_offer_kernel_names(struct bpf_source *source, uint64_t start_of_code, struct text *out);

void us_bpf_switch(struct bpf_source *source, bool is_on);

/* This becomes readable when the buffer is filling, and at an exec while dozing. */
int us_bpf_descriptor(const struct bpf_source *source);

/* Returns whether the sampler may sleep longer before its next round. An exec then wakes it. */
bool us_bpf_doze(struct bpf_source *source, bool is_quiet);

/* Moves the new samples to `out` while that is under `most_size`. Returns how many were lost. */
uint64_t us_bpf_drain(struct bpf_source *source, size_t most_size, bool is_last, struct text *out);

/* An interpreter_change_fn, whose context is the source. */
void us_bpf_note_interpreter(void *source, int32_t pid, const struct python_layout *layout);

/* Call it after the last draining. */
void us_bpf_warn(const struct bpf_source *source, const struct warner *warner);

void us_bpf_free(struct bpf_source *source);

#endif
