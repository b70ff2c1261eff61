/* Where the fields lie in the records that the sampler asks the kernel for. */
#ifndef UNSPOOL_SAMPLER_RECORD_LAYOUT_H
#define UNSPOOL_SAMPLER_RECORD_LAYOUT_H

#include "perf/writing.h"

/* Offsets from the start of a sample's record. */
enum {
    ID_IN_SAMPLE = RECORD_HEADER_SIZE,
    THREAD_IN_SAMPLE = ID_IN_SAMPLE + 2 * sizeof(uint64_t), /* The pid, and then the tid. */
    TIME_IN_SAMPLE = THREAD_IN_SAMPLE + sizeof(uint64_t),
    PERIOD_IN_SAMPLE = TIME_IN_SAMPLE + 2 * sizeof(uint64_t), /* Only with SAMPLE_PERIOD. */
};

/* Any other record ends with its thread, time, processor and id. These count back from its end. */
enum {
    THREAD_FROM_END = 4 * sizeof(uint64_t),
    TIME_FROM_END = 3 * sizeof(uint64_t),
    ID_FROM_END = sizeof(uint64_t),
};

/* By the kernel's numbers: the general registers, sp and the pc. It refuses data segments. */
#if defined(__x86_64__)
#define REGISTER_MASK 0xff0fff
#elif defined(__i386__)
#define REGISTER_MASK 0xfff
#elif defined(__aarch64__)
#define REGISTER_MASK 0x1ffffffff
#elif defined(__arm__)
#define REGISTER_MASK 0xffff
#else
#define REGISTER_MASK 0
#endif

enum {
#if defined(__aarch64__)
    SP_REGISTER = 31,
    PC_REGISTER = 32,
#elif defined(__arm__)
    SP_REGISTER = 13,
    PC_REGISTER = 15,
#else
    SP_REGISTER = 7,
    PC_REGISTER = 8,
#endif
};

#endif
