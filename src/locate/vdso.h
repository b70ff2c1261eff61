/* The vdsos of the running kernel. */
#ifndef UNSPOOL_LOCATE_VDSO_H
#define UNSPOOL_LOCATE_VDSO_H

#include "locate/locator.h"

/* Considers this process's own vdso, or the one that the kernel gives to 32-bit processes. */
void us_search_try_running_vdso(struct search *search, bool is_32_bit);

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#define CAN_READ_32_BIT_VDSO 1
#else
#define CAN_READ_32_BIT_VDSO 0
#endif

/* In linux/vdso32.c. Appends nothing if no 32-bit program can run here. */
void us_read_32_bit_vdso(struct text *image);

#endif
