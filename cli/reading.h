/* What the commands that read a recording share: their options, their output and their summary. */
#ifndef UNSPOOL_CLI_READING_H
#define UNSPOOL_CLI_READING_H

#include <unspool/recording.h>

#include "cli.h"

/* ---- reading.c ---- */

struct reading {
    const struct command *command;
    struct shared_options shared;
    const char *input; /* NULL for the default. */
    unspool_recording_options options;
};

enum {
    OPTION_KALLSYMS = FIRST_COMMAND_OPTION,
    OPTION_MAX_STACK,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_JOBS,
    FIRST_READER_OPTION,
};

#define READING_SHORT_OPTIONS ":hi:f"

/* clang-format off */
#define READING_LONG_OPTIONS                                  \
    SHARED_LONG_OPTIONS,                                      \
    {"input", required_argument, NULL, 'i'},                  \
    {"force", no_argument, NULL, 'f'},                        \
    {"kallsyms", required_argument, NULL, OPTION_KALLSYMS},   \
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK}, \
    {"inline", no_argument, NULL, OPTION_INLINE},             \
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},       \
    {"jobs", required_argument, NULL, OPTION_JOBS}
/* clang-format on */

#define READING_OPTIONS_HELP                                                                  \
    "  -i, --input FILE       the recording; '-' is standard input (default: a pipe there,\n" \
    "                         or else perf.data)\n"                                           \
    "      --no-inline        leave out the functions that were inlined\n"                    \
    "      --inline           show them in frame-pointer recordings too\n"                    \
    "      --max-stack N      keep N kernel and N user frames of a stack (16384)\n"           \
    "      --kallsyms FILE    the recorded kernel's symbols\n"                                \
    "      --jobs N           use N threads (one a processor, up to 8)\n"                     \
    "  -f, --force            accepted, as by perf; a file's owner is never "                 \
    "checked\n" SHARED_OPTIONS_HELP

/* next_option(), which also handles the options above and refuses other arguments. */
int next_reading_option(struct reading *reading, int argc, char **argv, const char *short_options,
                        const struct option *long_options);

typedef bool writer_fn(unspool_recording *recording, const void *options, unspool_write_fn *write,
                       void *context, unspool_error *error);

/* Writes the recording to a path, or with "-" to stdout. Returns the exit status. */
int convert_recording(struct reading *reading, writer_fn *writer, const void *options,
                      const char *output_path);

/* ---- destination.c ---- */

/* A file takes its name only once it is whole, so a failed run leaves an older one as it was. */
struct destination {
    const char *name;
    int descriptor;
    char *final_path, *temporary_path; /* NULL for a stream or a device. */
    int failure;                       /* An errno. */
};

/* Returns false after printing why. */
bool open_destination(struct destination *destination, const char *path);
unspool_write_fn write_to_destination;
/* Sets `failure` if a whole file could not be kept. */
void close_destination(struct destination *destination, bool is_whole);

/* ---- summary.c ---- */

void print_summary(const unspool_recording *recording);

/* ---- progress.c ---- */

unspool_progress_fn show_progress;
/* Wipes the bar, so that a message can take its line. */
void clear_progress(void);

#endif
