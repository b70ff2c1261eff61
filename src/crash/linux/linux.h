/* What the parts of Linux's crash handler share. */
#ifndef UNSPOOL_CRASH_LINUX_LINUX_H
#define UNSPOOL_CRASH_LINUX_LINUX_H

#include <signal.h>

#include "crash/crash.h"

/* ---- signals.c ---- */

/* A signal that goes to us_crash_escape() when it is sent to the reporting thread, or 0. */
int us_crash_own_signal(void);

/* All signals but those of faults. */
void us_crash_fill_report_mask(sigset_t *blocked);

/* In the child that names: no fault goes to another handler, or dumps a core. */
void us_crash_note_child(void);

/* ---- reporting.c ---- */

bool us_crash_map_stacks(unspool_error *error);

/* One thread at a time may call it, with all signals blocked. It needs little of its stack. */
void us_crash_report(const siginfo_t *signal, const void *context);

/* Abandons the innermost step of us_crash_try(), if one is under way. */
void us_crash_escape(void);

/* ---- heading.c ---- */

void us_crash_write_heading(struct crash_report *report, const siginfo_t *signal);

/* ---- output.c ---- */

void us_crash_open_output(const struct crash_settings *settings);
void us_crash_close_output(void);
int us_crash_output(void);

/* From now, writes may wait this long in all. */
void us_crash_limit_output(uint64_t milliseconds);

/* ---- naming.c ---- */

enum naming_outcome us_crash_name_in_child(struct crash_report *report);

/* ---- threads.c ---- */

/* Threads that the libraries loaded so far start from now on get a signal stack. */
void us_crash_watch_new_threads(void);

/* Whether a process sent the signal, and not the kernel. */
static inline bool was_sent(const siginfo_t *signal)
{
    return signal->si_code <= 0;
}

#endif
