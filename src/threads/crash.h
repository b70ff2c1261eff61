/* What each system's numbers say of a crash. */
#ifndef UNSPOOL_THREADS_CRASH_H
#define UNSPOOL_THREADS_CRASH_H

#include "threads/target.h"

/* A minidump's record of an exception. On Linux, `code` is the signal and `flags` its si_code. */
struct exception {
    uint32_t code, flags;
    uint64_t address;
    uint32_t parameter_count;
    uint64_t parameters[3];
    bool may_lack_flags; /* Older versions of Breakpad leave them zero on Linux. */
};

/* Fills in the crash of `target->dump`, unless the dump was asked for by its program. */
void us_describe_crash(struct target *target, const struct exception *exception);

#endif
