/* A format of profile. To add one, write a `profile_writer_fn` and list it in profile.c. */
#ifndef UNSPOOL_EXPORT_PROFILE_H
#define UNSPOOL_EXPORT_PROFILE_H

#include "export/output.h"
#include "profile/pipeline.h"

struct profile_request {
    unspool_recording *recording;
    const bool *wanted_events; /* By their index. */
    const struct event *event; /* The first of them. */
    bool weighs_by_count, is_compressed, caches_binaries, keeps_binaries;
    struct output output;
};

typedef bool profile_writer_fn(const struct profile_request *request, unspool_error *error);

profile_writer_fn us_write_folded, us_write_pprof, us_write_firefox, us_write_html, us_write_data;

/* A cut stack hangs under a frame of this name, and joined frames end at one of that. */
#define CUT_FORMAT "[cut: %s]"
#define JOINED_NAME "[joined]"

/* Whether the next frame towards the leaf is the sample's own. */
static inline bool is_last_joined(const unspool_frame *frames, size_t index)
{
    return frames[index].method == UNSPOOL_METHOD_JOINED && index &&
           frames[index - 1].method != UNSPOOL_METHOD_JOINED;
}

/* What stands for a function that has no name. */
void us_add_name_of_binary(const struct binary *binary, struct text *text);

/* Writes a whole file, which may be gzipped, and frees the text. */
bool us_write_whole(const struct output *output, struct text *text, bool is_gzipped,
                    unspool_error *error);

#endif
