/* What record, top and agent are to sample, and the options that say so. */
#ifndef UNSPOOL_CLI_SAMPLING_PLAN_H
#define UNSPOOL_CLI_SAMPLING_PLAN_H

#include <unspool/sampler.h>

#include "reading/reading.h"

enum {
    MOST_PIDS = 1024,
};

struct plan {
    struct reading reading;
    struct profile_choice choice;
    unspool_sampler_options sampling;
    char *events, *cpus, *cgroup;
    uint32_t uid;
    int32_t pids[MOST_PIDS];
    bool names_processes, is_system_wide, skips_jit_names;
    /* The rest are for record alone. */
    bool is_stored; /* The output is in the format of perf.data. */
    bool is_packed, skips_cache;
    bool records_allocations, records_only_allocations;
};

/* ---- options.c ---- */

enum {
    OPTION_CALL_GRAPH = FIRST_PROFILER_OPTION,
    OPTION_SOURCE,
    OPTION_CHILDREN,
    OPTION_ALL_USER,
    OPTION_WALL,
    OPTION_OFF_CPU,
    OPTION_NO_JIT_NAMES,
    OPTION_IGNORED,
    FIRST_SAMPLING_COMMAND_OPTION,
};

#define SAMPLING_SHORT_OPTIONS "+:hF:c:e:gp:t:u:G:C:am:D:k:q"

/* clang-format off */
#define SAMPLING_LONG_OPTIONS                                            \
    {"wall", no_argument, NULL, OPTION_WALL}, \
    {"off-cpu", no_argument, NULL, OPTION_OFF_CPU}, \
    {"freq", required_argument, NULL, 'F'},                              \
    {"count", required_argument, NULL, 'c'},                             \
    {"event", required_argument, NULL, 'e'},                             \
    {"call-graph", required_argument, NULL, OPTION_CALL_GRAPH},          \
    {"source", required_argument, NULL, OPTION_SOURCE},                  \
    {"pid", required_argument, NULL, 'p'},                               \
    {"children", no_argument, NULL, OPTION_CHILDREN},                    \
    {"tid", required_argument, NULL, 't'},                               \
    {"uid", required_argument, NULL, 'u'},                               \
    {"cgroup", required_argument, NULL, 'G'},                            \
    {"cpu", required_argument, NULL, 'C'},                               \
    {"mmap-pages", required_argument, NULL, 'm'},                        \
    {"delay", required_argument, NULL, 'D'},                             \
    {"clockid", required_argument, NULL, 'k'},                           \
    {"all-user", no_argument, NULL, OPTION_ALL_USER},                    \
    {"no-jit-names", no_argument, NULL, OPTION_NO_JIT_NAMES},            \
    {"all-cpus", no_argument, NULL, 'a'}

/* All but -F, whose default differs from command to command. */
#define SAMPLING_OPTIONS_HELP                                                                 \
    "      --wall             every thread's elapsed time, running or waiting\n" \
    "      --off-cpu          only the time that it waits\n" \
    "  -c, --count N          take a sample every N events\n"                                 \
    "  -e, --event LIST       the events to sample (cpu-clock)\n"                             \
    "      --call-graph M     dwarf[,SIZE] (the default), fp or none\n"                       \
    "  -g, -q                 the same as --call-graph dwarf, and as --quiet\n"               \
    "      --source S         bpf, perf, or auto (the default) for BPF where it is allowed\n" \
    "  -p, --pid LIST         sample these running processes\n"                               \
    "      --children         and the descendants that they have already\n"                   \
    "  -t, --tid LIST         sample only these threads, and nothing that they start\n"       \
    "  -u, --uid USER         sample the running processes of this user\n"                    \
    "  -G, --cgroup NAME      sample this cgroup, and those below it\n"                       \
    "  -a, --all-cpus         sample every process\n"                                         \
    "  -C, --cpu LIST         only on these processors, as in 0-3,7; alone, it implies -a\n"  \
    "      --all-user         take no samples in the kernel\n"                                \
    "  -D, --delay MS         begin to sample after MS milliseconds\n"                        \
    "  -k, --clockid CLOCK    the clock of the samples' times (monotonic)\n"                  \
    "  -m, --mmap-pages N     a processor's buffer, in pages or as in 512K or 16M\n"      \
    "      --no-jit-names     do not set the environment that makes node and .NET name code\n"
/* clang-format on */

/* These two exit on a mistake. The second is for after the last option. */
void take_sampling_option(struct plan *plan, int option);
void settle_sampling(struct plan *plan, char **argv, bool has_command);

/* ---- plan.c ---- */

/* Whether an option has said what to sample. */
bool has_target(const struct plan *plan);

/* Whether the command is to be asked for the names of generated code. */
bool wants_jit_names(const struct plan *plan);

/* Makes the command's process the target, unless an option has named another. */
void aim_at_command(struct plan *plan, int32_t pid);

/* Returns the exit status. */
int start_sampler(struct plan *plan, unspool_sampler **sampler);

void free_plan(struct plan *plan);

#endif
