/* What the commands that read a recording share: their options, their output and their summary. */
#ifndef UNSPOOL_CLI_READING_READING_H
#define UNSPOOL_CLI_READING_READING_H

#include <unspool/recording.h>

#include "common/destination.h"

/* ---- reading.c ---- */

/* By unspool_thread_state. */
extern const char *const thread_state_names[];

enum {
    LARGEST_PERF_COPY = 65528, /* Of a stack, in bytes. */
    LARGEST_BPF_COPY = 8 << 20,
};

enum {
    MOST_PATTERNS = 64,
};

/* What the user asked for, from which `options.shape` is made. */
struct shaping {
    const char *focus[MOST_PATTERNS], *hide[MOST_PATTERNS];
    size_t focus_count, hide_count;
    uint64_t flags;
};

struct reading {
    const struct command *command;
    struct shared_options shared;
    const char *input; /* NULL for the default. */
    unspool_recording_options options;
    struct shaping shaping;
    const char *states;        /* As --state gave them. */
    const char *since, *until; /* As they were typed. */
    bool is_live;       /* The terminal is the recorded program's, so there is no progress bar. */
    bool prints_at_end; /* The output comes after the reading, so a progress bar is never in it. */
    /* For the summary of `record`. */
    enum {
        SOURCE_UNKNOWN,
        SOURCE_BPF,
        SOURCE_PERF_EVENTS
    } source;
    char why_not_bpf[256];
    bool has_waits;
    size_t wanted_copy_size; /* 0 for the most. */
};

enum {
    OPTION_KALLSYMS = FIRST_COMMAND_OPTION,
    OPTION_MAX_STACK,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_JOBS,
    OPTION_STITCH,
    OPTION_RUNTIME_FRAMES,
    OPTION_PIDS,
    OPTION_TIDS,
    OPTION_COMMS,
    OPTION_CPUS,
    OPTION_TIMES,
    OPTION_PROGRAMS,
    OPTION_CONTAINERS,
    OPTION_UNITS,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_STATES,
    OPTION_WAKERS,
    OPTION_FOCUS,
    OPTION_HIDE,
    OPTION_FOLD_RECURSION,
    OPTION_SHORT_NAMES,
    OPTION_BY_PROGRAM,
    OPTION_FORMAT,
    OPTION_WEIGHT,
    OPTION_GUEST,
    FIRST_PROFILER_OPTION,
};

#define READING_SHORT_OPTIONS ":hi:fc:C:"

/* clang-format off */
#define NAMING_LONG_OPTIONS                                   \
    SHARED_LONG_OPTIONS,                                      \
    {"kallsyms", required_argument, NULL, OPTION_KALLSYMS},   \
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK}, \
    {"inline", no_argument, NULL, OPTION_INLINE},             \
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},       \
    {"runtime-frames", no_argument, NULL, OPTION_RUNTIME_FRAMES}, \
    {"state", required_argument, NULL, OPTION_STATES}, \
    {"jobs", required_argument, NULL, OPTION_JOBS}

#define INTERVAL_LONG_OPTIONS                                  \
    {"since", required_argument, NULL, OPTION_SINCE},          \
    {"until", required_argument, NULL, OPTION_UNTIL},          \
    {"program", required_argument, NULL, OPTION_PROGRAMS},     \
    {"container", required_argument, NULL, OPTION_CONTAINERS}, \
    {"unit", required_argument, NULL, OPTION_UNITS}

#define READING_LONG_OPTIONS                          \
    NAMING_LONG_OPTIONS,                              \
    INTERVAL_LONG_OPTIONS,                            \
    {"input", required_argument, NULL, 'i'},          \
    {"force", no_argument, NULL, 'f'},                \
    {"pid", required_argument, NULL, OPTION_PIDS},    \
    {"tid", required_argument, NULL, OPTION_TIDS},    \
    {"comms", required_argument, NULL, OPTION_COMMS}, \
    {"cpu", required_argument, NULL, OPTION_CPUS},    \
    {"time", required_argument, NULL, OPTION_TIMES}

#define SHAPING_LONG_OPTIONS                                      \
    {"focus", required_argument, NULL, OPTION_FOCUS},             \
    {"hide", required_argument, NULL, OPTION_HIDE},               \
    {"fold-recursion", no_argument, NULL, OPTION_FOLD_RECURSION}, \
    {"short-names", no_argument, NULL, OPTION_SHORT_NAMES},       \
    {"by-program", no_argument, NULL, OPTION_BY_PROGRAM},         \
    {"wakers", no_argument, NULL, OPTION_WAKERS}

#define PROFILE_LONG_OPTIONS                            \
    {"output", required_argument, NULL, 'o'},           \
    {"format", required_argument, NULL, OPTION_FORMAT}, \
    {"weight", required_argument, NULL, OPTION_WEIGHT}, \
    {"guest", required_argument, NULL, OPTION_GUEST},   \
    {"stitch", no_argument, NULL, OPTION_STITCH}

#define NAMING_OPTIONS_HELP \
    "      --state LIST       keep only time that is running, runnable or blocked\n"                                                        \
    "      --no-inline        leave out the functions that were inlined\n"         \
    "      --inline           show them in frame-pointer recordings too\n"         \
    "      --runtime-frames   show an interpreter's own C frames too\n"            \
    "      --max-stack N      keep N kernel and N user frames of a stack (1048576)\n" \
    "      --kallsyms FILE    the recorded kernel's symbols\n"                     \
    "      --jobs N           use N threads (one a processor, up to 8)\n"          \
    SHARED_OPTIONS_HELP

#define INTERVAL_OPTIONS_HELP                                                                   \
    "      --since TIME       of the agent's folder, keep what is from TIME on, as in 02:00,\n" \
    "                         'yesterday 23:50', '2026-01-31 02:00' or '10m ago'\n"             \
    "      --until TIME       and what is before TIME\n"                                        \
    "      --program LIST     only these executables of it, by name or path\n"                  \
    "      --container LIST   only the containers whose ids begin so\n"                         \
    "      --unit LIST        only these units of systemd\n"

#define READING_OPTIONS_HELP                                                                  \
    "  -i, --input FILE       the recording, or the agent's folder; '-' is standard input\n"  \
    "                         (default: a pipe there, or else perf.data)\n"                   \
    "      --pid, --tid LIST  keep only these processes or threads, as in 7,12\n"             \
    "  -c, --comms LIST       keep only the threads with these names\n"                       \
    "  -C, --cpu LIST         keep only these processors, as in 0-3,7\n"                      \
    "      --time START,END   keep only this time, in seconds; either may be left out\n"      \
    "  -f, --force            accepted, as by perf; a file's owner is never checked\n"        \
    INTERVAL_OPTIONS_HELP                                                                     \
    NAMING_OPTIONS_HELP

#define SHAPING_OPTIONS_HELP                                                                     \
    "      --focus RE         keep only the stacks with a frame that matches; may be repeated\n" \
    "      --hide RE          drop the frames that match, whose weight goes to their callers\n"  \
    "      --fold-recursion   show a function, or a cycle of them, that repeats just once\n"     \
    "      --short-names      leave template arguments and parameters out of names\n"            \
    "      --by-program       group the stacks under their programs\n" \
    "      --wakers           follow each blocked stack with that of its waker\n"

#define PROFILE_OPTIONS_HELP                                                                   \
    "  -o, --output OUT       the file to write, or '-'. Its ending picks the format:\n"       \
    "                           .html             html: a flame graph, in one page\n"          \
    "                           .svg              svg: a flame graph, as a picture\n"          \
    "                           .folded           folded: folded stacks\n"                     \
    "                           .pb.gz            pprof\n"                                     \
    "                           .json, .json.gz   firefox: for the Firefox Profiler\n"         \
    "                           .otlp, .otlp.gz   otlp: an OpenTelemetry request\n"            \
    "                           .data             data: perf.data, already unwound\n"          \
    "                           .interval         interval: as in the agent's folder\n"        \
    "      --format F         the format, whatever the ending\n"                               \
    "      --weight W         'period' (the event's own unit) or 'count' (samples)\n"          \
    "      --guest FILE       keep only the frames of this wasm module; may be repeated\n"     \
    "      --stitch           continue cut stacks from other samples, where they all agree\n"
/* clang-format on */

/* Returns false if it is none of the options of reading, naming or shaping, nor --stitch. */
bool take_reading_option(struct reading *reading, int option);

/* next_option(), which also takes those options and refuses other arguments. */
int next_reading_option(struct reading *reading, int argc, char **argv, const char *short_options,
                        const struct option *long_options);

/* Writes a recording in some format. The context of `write` is a struct destination. */
typedef bool writer_fn(unspool_recording *recording, const void *options, unspool_write_fn *write,
                       void *context, unspool_error *error);

/* These return the exit status. */

/* Prints an error of the library, which may be one of usage. */
int report_failure(const struct reading *reading, const unspool_error *error);

/* Opens the reading's input, and writes it to a path, or with "-" to stdout. */
int convert_recording(struct reading *reading, writer_fn *writer, const void *options,
                      const char *output_path);
/* A negative descriptor means the path `name`. The reading's options must have their locator. */
int open_recording(struct reading *reading, const char *name, int descriptor,
                   const struct destination *destination, unspool_recording **recording);
/* Also prints the summary. */
int write_recording(const struct reading *reading, unspool_recording *recording, writer_fn *writer,
                    const void *options, struct destination *destination);

/* ---- times.c ---- */

/* Sets the options' `since` and `until` from what was typed. Exits if either is not a time. */
void settle_times(struct reading *reading);

/* In nanoseconds. */
uint64_t unix_time_now(void);

/* Reads such as "90", "10m", "1h30m" or "2 days". Returns false if it is none. */
bool parse_duration(const char *text, double *seconds);

/* ---- shaping.c ---- */

/* Returns false if it is not one of these options. Exits if a pattern is bad. */
bool take_shaping_option(struct reading *reading, int option);

/* Exits with a usage error if the reading is shaped and the format cannot be. */
void check_shaping(const struct reading *reading, const char *format);

/* Passes each shaping option that was given to `visit`. A flag's value is NULL. */
void list_shaping_options(const struct shaping *shaping,
                          void (*visit)(const char *option, const char *value));

/* ---- profile_options.c ---- */

enum {
    MOST_GUESTS = 64,
};

struct profile_choice {
    const char *output;
    unspool_profile_options options;
    const char *guest_paths[MOST_GUESTS];
    bool is_by_default; /* Neither --format nor the output's ending named the format. */
};

/* Returns false if it is not one of these options. */
bool take_profile_option(struct profile_choice *choice, const struct command *command, int option);

/* Settles the format, by the output's ending unless it was given. Exits if there is none. */
void choose_format(struct profile_choice *choice, const struct command *command,
                   const char *otherwise);

/* A recording reveals addresses, so this narrows the umask. Child processes inherit that. */
void keep_recordings_private(const struct profile_choice *choice);

writer_fn write_profile;

/* ---- summary.c ---- */

void print_summary(const struct reading *reading, const unspool_recording *recording);

/* ---- progress.c ---- */

unspool_progress_fn show_progress;
/* Wipes the bar, so that a message can take its line. */
void clear_progress(void);

#endif
