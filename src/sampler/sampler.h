/* The parts of a sampler. */
#ifndef UNSPOOL_SAMPLER_SAMPLER_H
#define UNSPOOL_SAMPLER_SAMPLER_H

#include <linux/perf_event.h>
#include <unspool/sampler.h>

#include "base/error.h"
#include "base/vec.h"
#include "perf/writing.h"

enum {
    LONGEST_EVENT_NAME = 127,
};

struct live_event {
    char name[LONGEST_EVENT_NAME + 3]; /* ":u" may be added. */
    struct perf_event_attr attribute;
    bool may_drop_kernel; /* The user did not ask for the kernel's samples. */
    VEC(uint64_t) ids;
};

/* Newer kernels want the same privilege for their part of a call chain as for samples in them. */
static inline void exclude_kernel(struct perf_event_attr *attribute)
{
    attribute->exclude_kernel = attribute->exclude_hv = attribute->exclude_callchain_kernel = true;
}

struct task {
    int32_t pid, tid;
};

/* A processor's buffer, which all its counters write to. */
struct ring {
    int descriptor;
    struct perf_event_mmap_page *control; /* NULL until its first counter is open. */
    uint64_t reported_losses;
};

struct counters {
    VEC(struct live_event) events;
    VEC(struct task) tasks; /* Empty for the whole machine. */
    VEC(int) descriptors;
    VEC(struct ring) rings;
    size_t ring_size, page_size;
};

/* ---- events.c: from names to attributes ---- */

bool us_parse_events(struct counters *counters, const unspool_sampler_options *options,
                     unspool_error *error);

/* Appends a file of the kernel's tracing folder. */
bool us_read_tracing_file(struct bytes folder, const char *name, struct text *contents);

/* "sched/sched_switch", for "sched:sched_switch". */
void us_add_tracepoint_folder(const struct live_event *event, struct text *folder);

/* ---- counters.c ---- */

/* On failure, close them all the same. */
bool us_open_counters(struct counters *counters, const unspool_sampler_options *options,
                      unspool_error *error);
void us_switch_counters(const struct counters *counters, bool are_on);

/* The kernel reports a loss with a ring's next record, which may never come. 0 before Linux 6.0. */
uint64_t us_unreported_losses(const struct counters *counters);
void us_close_counters(struct counters *counters);

/* ---- rings.c ---- */

/* Moves the new records of a ring to `out`. Returns how many samples it was told to drop. */
size_t us_drain_ring(const struct counters *counters, struct ring *ring, bool drops_samples,
                     struct text *out);

/* ---- preface.c and tasks.c: what was there before the first sample ---- */

void us_add_pipe_header(const struct counters *counters, const char *const *command_line,
                        struct text *out);
void us_add_kernel_mappings(const struct counters *counters, struct text *out);

/* Adds the threads of a process, or with -1 of all. Returns false if it has none. */
bool us_list_tasks(struct counters *counters, int32_t pid, unspool_error *error);

/* The same for a process, or a thread's process, that is not listed yet. */
bool us_add_process(struct counters *counters, int32_t id, unspool_error *error);
void us_add_tasks(const struct counters *counters, const struct task *tasks, size_t count,
                  struct text *out);

/* Ends a record that we make up, with the fields that the kernel's have. */
void us_end_made_up_record(const struct counters *counters, size_t start, struct text *out);

#endif
