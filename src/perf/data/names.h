/*
 * Stores the names that a file's frames use, where a later reading could not look them up.
 *
 * The kernel's and the vdso's go in notes, before the first batch that needs each. So do those of a
 * live recording's JITs, for the case that it is never finished. But runtimes write their logs
 * late, so a finished file has what it needs of the final logs in a feature.
 */
#ifndef UNSPOOL_PERF_DATA_NAMES_H
#define UNSPOOL_PERF_DATA_NAMES_H

#include "profile/profiler.h"

struct name_writer;

/* NULL if memory ran out. Until it is freed, it is given each log that the profiler drops. */
struct name_writer *us_name_writer_new(struct profiler *profiler);
void us_name_writer_free(struct name_writer *writer); /* Accepts NULL. */

/* For a sink's `render`: adds a list of the batch's frames that may need a name stored. */
void us_list_frames_to_name(const struct name_writer *writer, const struct batch *batch,
                            struct text *out);

/*
 * For its `commit`: takes that list, and gives the notes that go before the batch's records. They
 * last until the next call. Returns false if memory ran out.
 */
bool us_make_name_notes(struct name_writer *writer, struct cursor *rendered, struct bytes *notes);

/* After the last batch: gives the feature, which may be empty. Returns false if memory ran out. */
bool us_make_name_feature(struct name_writer *writer, struct bytes *feature);

#endif
