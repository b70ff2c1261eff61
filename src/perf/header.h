/* What a recording says of itself. A file keeps it around the records; a pipe sends it first. */
#ifndef UNSPOOL_PERF_HEADER_H
#define UNSPOOL_PERF_HEADER_H

#include "perf/events.h"
#include "perf/name_entries.h"
#include "perf/simpleperf/extras.h"
#include "perf/stream.h"

struct perf_header {
    struct events events;
    struct bytes features[FEATURE_LIMIT]; /* Empty where absent. */
    struct dict build_ids;                /* From a path to a struct build_id. */
    struct simpleperf_extras simpleperf;
    struct name_reader stored; /* Notes add to it, as the records are read. */
    struct bytes heap_history;
    struct arena arena;

    bool is_pipe_form;
    bool is_unfinished;      /* The recorder never got to fill in the size and the features. */
    bool has_early_features; /* An unfinished file of ours has those known at its start. */
    bool lacks_features;
    uint64_t data_offset, data_size;
};

struct build_id {
    uint8_t size;
    uint8_t data[BUILD_ID_FIELD_SIZE];
    bool is_ambiguous; /* A file's header lists another for the same path, so neither is used. */
    bool is_doubted;   /* Mappings that rely on it may be of other files, as in containers. */
    uint64_t inode;    /* Of the first such mapping, or 0. */
};

static inline struct bytes build_id_bytes(const struct build_id *id)
{
    return (struct bytes){id->data, id->size};
}

/* Checks the first PIPE_HEADER_SIZE bytes, and tells the two forms apart. */
bool us_header_begin(struct perf_header *header, const char *name, struct bytes start,
                     unspool_error *error);

/* Reads the rest of a file's header, and leaves `stream` at its records. */
bool us_header_read_file(struct perf_header *header, struct stream *stream, uint64_t file_size,
                         unspool_error *error);

/* Takes note of a record that stands for part of the header. Returns false if memory ran out. */
bool us_header_add_record(struct perf_header *header, const struct record *record);

/* Takes note of a build id, and gives its path; NULL if memory ran out. */
const char *us_header_add_build_id(struct perf_header *header, const struct record *record);

/* us_header_build_id() for a mapping that has none of its own. It notes any cause for doubt. */
struct bytes us_header_build_id_of_mapping(struct perf_header *header, const char *path,
                                           uint64_t inode);
void us_warn_of_doubted_build_ids(const struct perf_header *header, const char *name,
                                  const struct warner *warner);

/* These give nothing where the recording does not say. */
struct bytes us_header_build_id(const struct perf_header *header, const char *path);
struct bytes us_header_string(const struct perf_header *header, enum feature feature);
unspool_arch us_header_arch(const struct perf_header *header);
unsigned us_header_perf_version(const struct perf_header *header); /* 6.1 is 601. */

void us_header_free(struct perf_header *header);

#endif
