/* The text of `perf script`. docs/script.md describes it. */
#ifndef UNSPOOL_EXPORT_SCRIPT_SCRIPT_H
#define UNSPOOL_EXPORT_SCRIPT_SCRIPT_H

#include "export/output.h"
#include "profile/pipeline.h"

enum field {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_TIME = 1 << 4,
    FIELD_PERIOD = 1 << 5,
    FIELD_EVENT = 1 << 6,
    FIELD_TRACE = 1 << 7,
    FIELD_IP = 1 << 8,
    FIELD_SYM = 1 << 9,
    FIELD_SYMOFF = 1 << 10,
    FIELD_DSO = 1 << 11,
    FIELD_DSOFF = 1 << 12,
    FIELD_SRCLINE = 1 << 13,
};

/* What `-F` asks for, as changes to each event's usual fields. */
struct field_choice {
    unsigned added, removed;
};

/* `list` may be NULL. */
bool us_parse_fields(const char *list, struct field_choice *choice, unspool_error *error);

/* Fails if a field was asked for that the event did not record. */
bool us_fields_of_event(struct field_choice choice, const struct event *event, unsigned *fields,
                        unspool_error *error);

/* How frames are shown. It is the same for all events, so that they can share labels. */
struct frame_style {
    unspool_recording *recording;
    unsigned fields;
    bool shows_file_offsets; /* As perf did before 6.4. */
};

/* Adds the lines of these frames. */
void us_add_frame_lines(const struct frame_style *style, const unspool_frame *frames, size_t count,
                        struct workspace *workspace, struct text *out);

/* ---- asides.c ---- */

/* The types of record that a script's flags ask for, a bit each. */
uint32_t us_aside_types(uint64_t flags);

/* Adds what follows an aside's heading. */
void us_add_aside(const struct aside *aside, struct bytes body, struct text *out);

/* ---- linux/tracepoints.c ---- */

struct tracepoints;

/* NULL, after a warning, if the payloads cannot be shown. */
struct tracepoints *us_tracepoints_open(unspool_recording *recording);

/* Fills empty `lines` with a string for each sample, or with none after a warning. Thread-safe. The
 * kernel's symbols must be loaded. */
void us_print_payloads(struct tracepoints *tracepoints, const struct batch *batch,
                       struct text *lines);

void us_tracepoints_close(struct tracepoints *tracepoints);

/* ---- preamble.c ---- */

/* Adds the comment lines of `--header`. */
void us_add_preamble(const struct perf_input *input, struct text *out);

#endif
