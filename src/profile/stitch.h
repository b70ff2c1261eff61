/* Which frame calls which, as a thread's samples show it. A frame is its address and its sp. */
#ifndef UNSPOOL_PROFILE_STITCH_H
#define UNSPOOL_PROFILE_STITCH_H

#include <unspool/recording.h>
#include <unspool/unwind.h>

struct link {
    uint64_t address, sp;
    struct link *caller; /* NULL if no sample shows one. */
    uint8_t kind;
    bool is_root;
    bool is_disputed; /* Samples show different callers. */
};

/* Reads the whole recording. Returns NULL on failure. */
struct links *us_learn_links(unspool_recording *recording, unspool_error *error);

/* NULL if no sample has this frame as a caller. Thread-safe. */
const struct link *us_find_link(const struct links *links, int32_t tid, const unspool_frame *frame);

/* How many frames lead from this one to the root; 0 unless all agree, and at most `most`. */
size_t us_count_to_root(const struct link *link, size_t most);

void us_links_free(struct links *links);

#endif
