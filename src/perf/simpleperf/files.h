/* The files that simpleperf's samples hit, each with the symbols that were hit in it. */
#ifndef UNSPOOL_PERF_SIMPLEPERF_FILES_H
#define UNSPOOL_PERF_SIMPLEPERF_FILES_H

#include "base/map.h"
#include "base/text.h"
#include "profile/mapping.h"

struct simpleperf_files {
    struct dict by_path; /* To a struct simpleperf_file. */
    struct recorded_symbols kernel;
    struct arena arena;
    bool is_damaged; /* Some entries or symbols could not be read. */
};

/* These return false if memory ran out. */

/* Reads the feature "file", or with `is_protobuf` its successor "file2". */
bool us_simpleperf_read_files(struct simpleperf_files *files, struct bytes feature,
                              bool is_protobuf);

/* Takes the kernel's symbols from the text of /proc/kallsyms, unless a feature has given some. */
bool us_simpleperf_read_kallsyms(struct simpleperf_files *files, struct bytes text);

/* Writes all that was read, as the feature "file". */
void us_simpleperf_write_files(const struct simpleperf_files *files, struct text *out);

/* Gives a mapping its file's symbols. Bytecode and ART's compiled methods become code. */
void us_simpleperf_describe_mapping(const struct simpleperf_files *files, uint32_t protection,
                                    struct mapping *mapping);

void us_simpleperf_files_free(struct simpleperf_files *files);

#endif
