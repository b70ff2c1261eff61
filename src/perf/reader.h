/* What happened during a recording, in time order: samples, and changes to threads and memory. */
#ifndef UNSPOOL_PERF_READER_H
#define UNSPOOL_PERF_READER_H

#include "perf/deferred.h"
#include "perf/input.h"

enum happening_kind {
    HAPPENING_SAMPLE,
    HAPPENING_MAPPING,
    HAPPENING_NAME,
    HAPPENING_FORK,
    HAPPENING_EXIT,
    HAPPENING_OTHER,    /* A switch or a loss, which changes nothing. */
    HAPPENING_BUILD_ID, /* The header has learnt the build id of `mapping.path`. */
};

struct mapping_change {
    int32_t pid;
    uint64_t start, end, file_offset;
    const char *path;
    struct bytes build_id; /* Empty unless the record itself has it. */
    uint64_t inode;        /* 0 if it is not known. */
    bool is_code;
    bool is_kernel;
    bool is_one_function; /* Code that the kernel made, as for BPF. `path` is its name. */
};

struct thread_change {
    int32_t pid, tid, parent_pid, parent_tid;
    struct bytes name;
    bool is_exec;
    bool is_synthetic; /* The recorder made it up, for a thread that was already running. */
};

struct happening {
    enum happening_kind kind;
    uint64_t time; /* These two are for all but samples and build ids. */
    struct record record;
    union {
        struct raw_sample sample;
        struct mapping_change mapping;
        struct thread_change thread;
    };
};

struct perf_reader {
    struct perf_input input;
    struct deferrals deferrals;
    struct raw_sample group; /* A sample of which some counters are still to be reported. */
    struct dict last_counts;
    uint64_t lost_records, lost_samples, unreadable_count;
};

/* What it points to lasts until the next call. False at the end, or with `input.failure` set. */
bool us_reader_next(struct perf_reader *reader, struct happening *happening);

/* perf 6.1 and later count the same loss in both ways. */
static inline uint64_t reader_lost_count(const struct perf_reader *reader)
{
    return MAX(reader->lost_records, reader->lost_samples);
}

void us_reader_warn(const struct perf_reader *reader, const struct warner *warner);
void us_reader_close(struct perf_reader *reader);

#endif
