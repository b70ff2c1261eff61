/* The text of `perf script`. docs/script.md describes it. */
#ifndef UNSPOOL_PERF_SCRIPT_SCRIPT_H
#define UNSPOOL_PERF_SCRIPT_SCRIPT_H

#include "export/output.h"
#include "perf/source.h"

/* Checks the options against the source's events, and reads nothing. Returns NULL on failure. */
struct script *us_script_new(struct perf_source *source, struct profiler *profiler,
                             const unspool_script_options *options, struct output output,
                             unspool_error *error);
/* Uses up the source. */
bool us_write_script(struct script *script, unspool_error *error);
void us_script_free(struct script *script);

/* ---- fields.c ---- */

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

/* ---- frames.c ---- */

/* How frames are shown. All events have the same style, as a location has only one rendering. */
struct frame_style {
    struct profiler *profiler;
    unsigned fields;
    bool shows_file_offsets; /* As perf did before 6.4. */
};

enum {
    LARGEST_BATCH_TEXT = 1 << 30, /* A few KB can hold a million frames, each with a long name. */
};

/* Adds the lines of these frames. It stops once `out` is larger than LARGEST_BATCH_TEXT. */
void us_add_frame_lines(const struct frame_style *style, const unspool_frame *frames, size_t count,
                        struct workspace *workspace, struct text *out);

/* ---- side_band.c ---- */

/* The types of record that a script's flags ask for, a bit each. */
uint32_t us_side_band_types(uint64_t flags);

/* Adds what follows a side-band record's heading. */
void us_add_side_band(const struct side_band_record *record, struct text *out);

/* ---- linux/tracepoints.c ---- */

struct tracepoints;

/* NULL, after a warning, if the payloads cannot be shown. */
struct tracepoints *us_tracepoints_open(const struct perf_source *source,
                                        struct profiler *profiler);

/* Fills empty `lines` with a string for each sample, or with none after a warning. Thread-safe. The
 * kernel's symbols must be loaded. */
void us_print_payloads(struct tracepoints *tracepoints, const struct batch *batch,
                       struct text *lines);

void us_tracepoints_close(struct tracepoints *tracepoints);

/* ---- preamble.c ---- */

/* Adds the comment lines of `--header`. */
void us_add_preamble(const struct perf_input *input, struct text *out);

#endif
