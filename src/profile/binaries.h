/* The files that a recording maps. Each is opened once, for all the processes that use it. */
#ifndef UNSPOOL_PROFILE_BINARIES_H
#define UNSPOOL_PROFILE_BINARIES_H

#include <unspool/recording.h>

#include "perf/reader.h"

enum binary_kind {
    BINARY_FILE,
    BINARY_ANONYMOUS, /* Memory with no file, under the name of a perf map or a jitdump. */
    BINARY_KERNEL,
    BINARY_KERNEL_MODULE,
    BINARY_KERNEL_FUNCTION, /* Made at run time. Its path is the function's name. */
};

struct binary {
    enum binary_kind kind;
    const char *path;        /* As recorded. */
    const char *name;        /* The same, printable. */
    const char *file_path;   /* For a file: the same, without " (deleted)". */
    uint64_t start;          /* In the kernel: its run-time address. */
    uint64_t generated_size; /* Of all the code that a runtime has logged in it. */
    struct bytes build_id;   /* The module's, or else the recorded one. */
    unspool_module *module;
    unspool_symbolizer *symbolizer;
    const char *trouble; /* What to tell the user, if any frame lies here. */

    pthread_mutex_t lock; /* Guards `places`. */
    struct map places;
};

/* Only the thread that is reading the recording adds to it. */
struct binaries {
    const unspool_recording_options *options;
    const struct perf_input *input;
    struct dict by_identity;
    struct arena arena;
};

/* A runtime maps its jitdump only to have its path recorded. */
bool us_is_jitdump_marker(const struct mapping_change *mapping);

/* Whether a mapping is of memory with no file. */
bool us_is_anonymous(const struct mapping_change *mapping);

/* The binary that a mapping shows, or NULL if memory ran out. */
struct binary *us_binary_of_mapping(struct binaries *binaries,
                                    const struct mapping_change *mapping);

/* The binary that was taken on trust for a path, if the path's build id proves that a mistake. */
const struct binary *us_mistaken_binary(const struct binaries *binaries, const char *path);

/* Whether the recording was made under the release of the kernel that is running now. */
bool us_is_from_this_kernel(const struct perf_header *header);

/* After the last sample: reports the files that were needed and could not be used. */
void us_binaries_warn(const struct binaries *binaries, const struct warner *warner);

void us_binaries_free(struct binaries *binaries);

#endif
