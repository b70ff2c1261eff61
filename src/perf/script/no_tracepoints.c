/* What a build without libtraceevent has in place of linux/tracepoints.c. */
#include "perf/script/script.h"

#if !UNSPOOL_WITH_TRACEEVENT

struct tracepoints *us_tracepoints_open(const struct perf_source *source, struct profiler *profiler)
{
    (void)source;
    us_warn(&profiler->warner,
            "the payloads of tracepoints are not shown: this build lacks libtraceevent");
    return NULL;
}

void us_print_payloads(struct tracepoints *tracepoints, const struct batch *batch,
                       struct text *lines)
{
    (void)tracepoints, (void)batch, (void)lines;
}

void us_tracepoints_close(struct tracepoints *tracepoints)
{
    (void)tracepoints;
}

#endif
