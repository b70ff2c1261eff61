/* From a location to its functions, files and lines. */
#ifndef UNSPOOL_PROFILE_NAMING_H
#define UNSPOOL_PROFILE_NAMING_H

#include "profile/batch.h"
#include "profile/locations.h"
#include "profile/stored_names.h"

struct profiler;

/* The strings last until the profiler next evicts. */
struct location_names {
    const char *symbol;     /* NULL if it is unknown. */
    uint64_t symbol_offset; /* Of the location's own address. */
    /* At least one, innermost first. The last is the physical function, and has the best name. */
    size_t frame_count;
    unspool_source_frame frames[UNSPOOL_MAX_SOURCE_FRAMES];
};

static inline struct code_place place_of_location(const struct location *location)
{
    return (struct code_place){location->binary->path, location->file_offset,
                               location_is_return(location)};
}

/* The kernel's symbols must be loaded, if the location lies there. Thread-safe. */
void us_name_location(struct profiler *profiler, const struct location *location, bool wants_lines,
                      struct location_names *names);

/*
 * Adds what stands for a function with no name: where it begins, as in "postgres+0x4a2f10", or else
 * just its binary, as in "[postgres]". Thread-safe.
 */
void us_add_stand_in_name(const struct location *location, bool is_inlined, struct text *text);

/* The binary's part of a name of either form, or else no bytes. */
struct bytes us_binary_of_stand_in(const char *name);

/* Adds a thread's name or, if that is NULL, what stands for it. */
void us_add_name_of_thread(const struct dict_entry *name, int32_t tid, struct text *text);

/* Adds the name of the frame under which a profile hangs the stacks that reach no root. */
void us_add_name_of_end(unspool_end end, struct text *text);

/* The frame between a stack's own frames and those joined from other samples. */
#define JOINED_NAME "[joined]"

/* Whether a frame is from other samples, and the next one towards the leaf is the sample's own. */
static inline bool is_last_joined(const unspool_frame *frames, size_t index)
{
    return frames[index].method == UNSPOOL_METHOD_JOINED && index &&
           frames[index - 1].method != UNSPOOL_METHOD_JOINED;
}

/*
 * Indexes the symbols of the files in one of a batch's stacks, but for those that another thread is
 * indexing. Threads that name the same stacks would otherwise wait for each other at every file.
 */
void us_index_symbols_of_batch(const struct batch *batch);

#endif
