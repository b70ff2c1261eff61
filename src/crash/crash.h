/* What the parts of the crash handler share. linux/ and windows/ each have the last section. */
#ifndef UNSPOOL_CRASH_CRASH_H
#define UNSPOOL_CRASH_CRASH_H

#include <unspool/backtrace.h>

#include "base/compiler.h"

enum {
    STANDARD_ERROR = 2,
    /* Beyond the time limit, before the writing of addresses is taken to be stuck. */
    EXTRA_MILLISECONDS_FOR_ADDRESSES = 2000,
    WHOLE_DEPTH = 256,   /* Of a deeper stack, only the two ends are shown. */
    LONGEST_LINE = 4096, /* That a pipe takes in one piece. */
};

/* The options of one install, copied to the spare heap. They are never freed. */
struct crash_settings {
    const char *path; /* Absolute, or NULL. */
    int descriptor;
    uint32_t flags;
    uint64_t timeout_milliseconds;
    unspool_self_options naming;
    struct self *self; /* The handler's own. */
};

struct crash_stack {
    unspool_frame frames[WHOLE_DEPTH];
    size_t depth;    /* With the frames that are not kept. */
    unspool_end end; /* UNSPOOL_END_NONE if the walk was cut short. */
    bool has_doubts; /* A frame was found without an unwind table. */
};

/* One thread at a time makes a report, so it can lie in static memory. */
struct crash_report {
    const struct crash_settings *settings;
    const void *context;
    struct crash_stack stack;
    bool has_lost_output;
    size_t line_size;
    char line[LONGEST_LINE];
};

/* ---- install.c ---- */

/* Of the last install. Signal-safe. */
const struct crash_settings *us_crash_settings(void);

/* ---- lines.c. All of it is signal-safe. A line is written when it is ended or full. ---- */

/* Control characters become '?'. */
void us_crash_add(struct crash_report *report, const char *text);
void us_crash_add_decimal(struct crash_report *report, uint64_t value);
void us_crash_add_hex(struct crash_report *report, uint64_t value, size_t fewest_digits);
void us_crash_end_line(struct crash_report *report);

/* ---- turns.c. All of it is signal-safe. ---- */

void us_crash_take_turn(void);

/* If the process is to die, other threads wait for that. */
void us_crash_end_turn(bool will_die);

/* Waits as if for a turn, but takes none. */
void us_crash_await_others(void);

/* Whether it is this thread's turn. */
bool us_crash_is_reporting(void);

/* ---- report.c ---- */

void us_crash_begin_report(struct crash_report *report, const void *context);

/* Walks the stack, and writes its addresses and their modules' build ids. Signal-safe. */
void us_crash_write_addresses(struct crash_report *report);

/* Walks the stack again. Signal-safe. */
void us_crash_walk(struct crash_report *report);

/* Needs the spare heap. Returns false if it crashed. */
bool us_crash_write_names(struct crash_report *report);

enum naming_outcome {
    NAMING_DONE,
    NAMING_CRASHED,
    NAMING_TIMED_OUT,
    NAMING_NOT_STARTED,
};

/* Says why names are missing, if they are. Signal-safe. */
void us_crash_write_outcome(struct crash_report *report, enum naming_outcome outcome);

/* ---- Each system has the rest ---- */

/* Called by each install, one at a time, once its settings are in place. */
bool us_crash_set_handlers(const struct crash_settings *settings, unspool_error *error);

/* Unloading the plugin that brought this code must not take it away. */
void us_crash_stay_loaded(void);

uint32_t us_crash_process_id(void);
uint32_t us_crash_thread_id(void);

/* For a millisecond. */
void us_crash_nap(void);

/* Returns false if the output is closed, or stays blocked. */
bool us_crash_write(const void *data, size_t size);

/* Abandons the step and returns false if it faults or is stuck. Calls may nest. */
typedef void crash_step_fn(struct crash_report *report, void *context);
bool us_crash_try(crash_step_fn *step, struct crash_report *report, void *context);

#endif
