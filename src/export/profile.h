/* A format of profile. To add one, write a `profile_writer_fn` and list it in profile.c. */
#ifndef UNSPOOL_EXPORT_PROFILE_H
#define UNSPOOL_EXPORT_PROFILE_H

#include "export/output.h"
#include "profile/pipeline.h"

struct profile_request {
    unspool_recording *recording;
    const bool *wanted_events; /* By their index. */
    bool weighs_by_count;
    struct output output;
};

typedef bool profile_writer_fn(const struct profile_request *request, unspool_error *error);

profile_writer_fn us_write_folded;

#endif
