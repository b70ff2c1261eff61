/*
 * Threads that wait to make a report. The crashed one may have no stack left, and cannot be given a
 * time limit. None can be started at the crash, as that takes the loader's lock.
 */
#ifndef UNSPOOL_CRASH_WINDOWS_WORKERS_H
#define UNSPOOL_CRASH_WINDOWS_WORKERS_H

#include <windows.h>

#include "crash/crash.h"

enum worker {
    WRITER,
    NAMER,
    WORKER_COUNT,
};

bool us_start_workers(unspool_error *error);

/* Returns false if the job crashed or took too long. After the latter the worker stays stopped. */
bool us_run_on_worker(enum worker worker, crash_step_fn *job, struct crash_report *report);

bool us_worker_is_stopped(enum worker worker);

/* If this thread is a worker, makes `context` abandon its step, and returns true. */
bool us_divert_worker(CONTEXT *context);

#endif
