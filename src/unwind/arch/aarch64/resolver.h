#ifndef UNSPOOL_UNWIND_ARCH_AARCH64_RESOLVER_H
#define UNSPOOL_UNWIND_ARCH_AARCH64_RESOLVER_H

#include "unwind/arch/arch.h"

/* Mends a row of glibc's _dl_runtime_resolve, and leaves any other as it is. */
void us_aarch64_correct_resolver(unspool_module *module, struct row *row);

#endif
