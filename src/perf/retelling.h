/*
 * Lets a second reader join a pipe's recording midway, while the first waits and reads ahead. The
 * input "retells" the recording: it replays the records that later samples depend on. The second
 * reader is the preview of data/preview.h.
 */
#ifndef UNSPOOL_PERF_RETELLING_H
#define UNSPOOL_PERF_RETELLING_H

#include "perf/input.h"

/*
 * Has `on_wait` called again and again while the input reads ahead. From now on the input also
 * remembers its mappings and threads, so call this before the first record is taken. NULL ends
 * both.
 */
void us_input_watch_waits(struct perf_input *input, void (*on_wait)(void *context), void *context);

/* For the input: notes a record of the header, or one that is being taken. */
void us_input_remember(struct perf_input *input, const struct stored_record *stored);

/* Forgets the samples that have been taken so far, as they are on their way to the output. */
void us_input_forget_samples(struct perf_input *input);

/* These two are for `on_wait`. */

/*
 * Adds the start of a recording in pipe form: the header, the mappings and threads so far, the
 * samples not yet forgotten, and what has been read but not taken. It goes on at `offset`. Returns
 * false if that is not possible.
 */
bool us_input_retell(const struct perf_input *input, struct text *out, uint64_t *offset);

/* As pread(), of what has been read ahead. Returns -1 if those bytes have been taken already. */
ssize_t us_input_peek(const struct perf_input *input, uint64_t offset, void *out, size_t size);

#endif
