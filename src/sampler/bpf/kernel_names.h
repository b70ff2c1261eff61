/*
 * The names of the kernel's frames, from the kernel's own lookup. They go ahead of the samples as
 * stored names. That spares the reader /proc/kallsyms, which costs as much as seconds of sampling.
 */
#ifndef UNSPOOL_SAMPLER_BPF_KERNEL_NAMES_H
#define UNSPOOL_SAMPLER_BPF_KERNEL_NAMES_H

#include "base/map.h"
#include "sampler/bpf/loader.h"

/* A zeroed one names nothing. */
struct kernel_namer {
    const struct loaded_program *program;
    struct map named; /* A set of addresses. */
    struct text entries;
};

/* Tells the reader that names will come, if the kernel has one for the start of its code. */
void us_begin_kernel_names(struct kernel_namer *namer, const struct loaded_program *program,
                           uint64_t start_of_code, struct text *out);

/* Adds a note for an address that is new. */
void us_name_kernel_address(struct kernel_namer *namer, uint64_t address, struct text *out);

void us_kernel_namer_free(struct kernel_namer *namer);

#endif
