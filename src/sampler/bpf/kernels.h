/* Which kernels the BPF program may run on. */
#ifndef UNSPOOL_SAMPLER_BPF_KERNELS_H
#define UNSPOOL_SAMPLER_BPF_KERNELS_H

#include "base/error.h"

/* Takes the two fields of uname(2). Returns false, with the reason, if the program must not run. */
bool us_kernel_suits_bpf(const char *release, const char *version, unspool_error *error);

#endif
