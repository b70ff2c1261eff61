/* A recording in any of its forms, as a header and one run of records in time order. */
#ifndef UNSPOOL_PERF_INPUT_H
#define UNSPOOL_PERF_INPUT_H

#include <time.h>

#include "perf/header.h"
#include "perf/order.h"

struct perf_input {
    struct perf_header header; /* Its events and features do not change once it is open. */
    const char *name;
    time_t modified;
    struct timespec opened_at; /* The time of day, before any wait for a pipe's header. */
    bool is_rereadable;
    uint64_t total_size; /* Of all the records, as stored; 0 for a pipe. */
    uint64_t done_size;
    /* If opening failed as the file is of another kind: the bytes that were taken from it. */
    uint8_t foreign_start[PIPE_HEADER_SIZE];
    size_t foreign_start_size;

    struct block_pool pool;
    VEC(struct lane) lanes; /* The main file, and one for each thread of `--threads`. */
    struct lane *lane;
    uint64_t size_in_turn, size_in_round;
    size_t check_count; /* Of lanes, by us_input_check_mappings(). */
    struct order order;
    bool header_is_complete; /* Records that add to the header are skipped from now on. */
    bool must_not_wait; /* The caller may set it: a pipe with nothing to read then interrupts. */
    bool has_ended;
    unspool_error failure;

    /* What a second reader of a pipe needs. See retelling.h. */
    bool is_remembering;
    struct text history;              /* The header, and the side-band records so far. */
    VEC(struct stored_record) recent; /* The samples of the batch that is being filled. */
    size_t recent_size, recent_holds;
};

/*
 * A negative `descriptor` means the file or folder at `name`. With `may_map`, a file's records are
 * mapped and not copied. On failure, close it all the same.
 */
bool us_input_open(struct perf_input *input, const char *name, int descriptor, bool may_map,
                   unspool_error *error);

/*
 * The record lasts until the next call. Returns false at the end, with `failure` set, or if it was
 * interrupted. After an interruption, the next call goes on from the same place.
 */
bool us_input_next(struct perf_input *input, struct stored_record *stored);

/* From now on, us_input_next() does not wait for more input while `*interruption` is set. */
void us_input_allow_interruption(struct perf_input *input, const atomic_bool *interruption);

/*
 * Sets `failure` if a mapped file has shrunk, as the records that were taken may then be zeros.
 * Each call checks the next of a folder's files, and a call after the last record checks them all.
 */
void us_input_check_mappings(struct perf_input *input);

/* See us_stream_read_ahead(). */
bool us_input_read_ahead(struct perf_input *input);

/* After the last record: reports what was cut, damaged or out of order. */
void us_input_warn(const struct perf_input *input, const struct warner *warner);

void us_input_close(struct perf_input *input);

/* The recording's first file, and its descriptor. */
struct stream *us_input_stream(const struct perf_input *input);
int us_input_descriptor(const struct perf_input *input);

#endif
