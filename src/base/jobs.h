/* Running one function on several threads. */
#ifndef UNSPOOL_BASE_JOBS_H
#define UNSPOOL_BASE_JOBS_H

#include <stddef.h>

enum {
    MOST_JOBS = 32,
};

/* How many threads an option asks for. Zero means one a processor, up to eight. */
size_t us_count_jobs(size_t wanted);

/*
 * Calls `work` with each number below `count`, 0 on this thread, and waits for all. If the system
 * refuses a thread, its number is skipped, so the calls must share out their work as they go.
 */
void us_run_jobs(size_t count, void (*work)(void *context, size_t job), void *context);

#endif
