/* The vdsos of the running kernel. */
#ifndef UNSPOOL_LOCATE_VDSO_H
#define UNSPOOL_LOCATE_VDSO_H

#include "locate/locator.h"

/* Considers this process's own vdso, or the one that the kernel gives to 32-bit processes. */
void us_search_try_running_vdso(struct search *search, bool is_32_bit);

/* In linux/vdso32.c, for x86-64 alone. Appends nothing if no 32-bit program can run here. */
void us_read_32_bit_vdso(struct text *image);

#endif
