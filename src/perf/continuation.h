/*
 * A continuation holds the outer frames of a stack that is too deep for one record. Such a stack is
 * nearly always a recursion, so runs of frames are stored as repeats of earlier ones.
 * docs/stored-format.md defines the layout, which must not change.
 */
#ifndef UNSPOOL_PERF_CONTINUATION_H
#define UNSPOOL_PERF_CONTINUATION_H

#include <unspool/unwind.h>

#include "base/text.h"

enum {
    /* Continued frames for each user frame in the chain. This keeps a tiny file cheap to read. */
    MOST_CONTINUED_PER_FRAME = 8192,
};

/* ---- Writing ---- */

void us_add_continuation(struct text *out, unspool_end end, const unspool_frame *frames,
                         size_t count);

/* Adds notes that carry data of any size, such as a continuation, for the sample at `time`. */
void us_add_notes_in_parts(struct text *out, uint16_t kind, struct bytes data, uint64_t time);

/* ---- Reading ---- */

/* Adds a note's part to the earlier parts. Returns false if memory ran out. */
bool us_gather_part(struct text *gathered, struct bytes note_data);

/* Gives 0 if the continuation is damaged, or has more than `most` frames. */
size_t us_count_continued_frames(struct bytes continuation, size_t most);

/* Writes the first `count` of the frames that were counted. Returns the stack's true end. */
unspool_end us_expand_continuation(struct bytes continuation, unspool_frame *frames, size_t count);

#endif
