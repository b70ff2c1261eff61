#include "record_options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    OPTION_CALL_GRAPH = FIRST_PROFILER_OPTION,
    OPTION_IGNORED,
    MOST_ZSTD_LEVEL = 22,
    LARGEST_STACK_COPY = 65528,
};

/* The command line is kept in the recording, so a value is taken apart in a copy. */
static char *copy_of(const char *value)
{
    char *copy = strdup(value);
    if (!copy)
        exit(fail("out of memory"));
    return copy;
}

static void choose_call_graph(unspool_sampler_options *sampling, const char *value)
{
    char *copy = copy_of(value), *text = copy;
    const char *method = strsep(&text, ",");
    sampling->flags = strcasecmp(method, "fp") == 0     ? UNSPOOL_SAMPLER_FRAME_POINTERS
                      : strcasecmp(method, "none") == 0 ? UNSPOOL_SAMPLER_NO_STACKS
                                                        : 0;
    if (sampling->flags ? text != NULL : strcasecmp(method, "dwarf") != 0)
        exit(
            usage_error(&record_command,
                        "--call-graph '%s%s%s' is not supported; it takes dwarf[,SIZE], fp or none",
                        method, text ? "," : "", text ? text : ""));
    sampling->stack_copy_size =
        text ? number_argument(&record_command, "--call-graph dwarf", text, 1, LARGEST_STACK_COPY)
             : 0;
    free(copy);
}

static void add_pids(struct plan *plan, const char *value)
{
    char *copy = copy_of(value), *list = copy;
    for (const char *pid; (pid = strsep(&list, ","));) {
        if (plan->sampling.pid_count == MOST_PIDS)
            exit(usage_error(&record_command, "-p takes at most %d processes", MOST_PIDS));
        plan->pids[plan->sampling.pid_count++] =
            (int32_t)number_argument(&record_command, "-p", pid, 1, INT32_MAX);
    }
    free(copy);
}

static void take_option(struct plan *plan, int option)
{
    unspool_sampler_options *sampling = &plan->sampling;
    const char *value = optarg ? optarg : "";
    if (option == 'F')
        sampling->frequency = strcasecmp(value, "max") == 0
                                  ? INT32_MAX
                                  : number_argument(&record_command, "-F", value, 1, INT32_MAX);
    else if (option == 'c')
        sampling->period = number_argument(&record_command, "-c", value, 1, LONG_MAX);
    else if (option == 'e')
        sampling->events = plan->events = extend_list(plan->events, value);
    else if (option == OPTION_CALL_GRAPH)
        choose_call_graph(sampling, value);
    else if (option == 'p')
        add_pids(plan, value);
    else if (option == 'z' && optarg) /* perf's level is checked, but ours is fixed. */
        number_argument(&record_command, "-z", value + (*value == '='), 1, MOST_ZSTD_LEVEL);
    plan->is_system_wide |= option == 'a';
    plan->is_packed |= option == 'z';
    plan->skips_cache |= option == 'N';
    plan->reading.shared.quiet |= option == 'q';
}

void read_record_options(struct plan *plan, int argc, char **argv)
{
    static const struct option long_options[] = {
        NAMING_LONG_OPTIONS,
        PROFILE_LONG_OPTIONS,
        {"freq", required_argument, NULL, 'F'},
        {"count", required_argument, NULL, 'c'},
        {"event", required_argument, NULL, 'e'},
        {"call-graph", required_argument, NULL, OPTION_CALL_GRAPH},
        {"pid", required_argument, NULL, 'p'},
        {"all-cpus", no_argument, NULL, 'a'},
        {"compression-level", optional_argument, NULL, 'z'},
        {"no-buildid-cache", no_argument, NULL, 'N'},
        {"no-buildid", no_argument, NULL, '?'}, /* Another option of perf's, not a short form. */
        {"sample-cpu", no_argument, NULL, OPTION_IGNORED},
        {"buildid-mmap", no_argument, NULL, OPTION_IGNORED},
        {0},
    };
    for (int option; (option = next_option(&record_command, argc, argv, "+:ho:F:c:e:gp:az::Nq",
                                           long_options, &plan->reading.shared)) != -1;) {
        if (!take_reading_option(&plan->reading, option) &&
            !take_profile_option(&plan->choice, &record_command, option))
            take_option(plan, option);
    }
    if (plan->sampling.frequency && plan->sampling.period)
        exit(usage_error(&record_command, "give -F or -c, not both"));
    if (plan->is_system_wide && plan->sampling.pid_count)
        exit(usage_error(&record_command, "give -a or -p, not both"));
    if (optind == argc && !plan->is_system_wide && !plan->sampling.pid_count)
        exit(usage_error(&record_command, "name a command, or give -p or -a"));
    choose_format(&plan->choice, &record_command, "data");
    plan->is_stored = strcmp(plan->choice.options.format, "data") == 0;
    if (plan->is_packed && !plan->is_stored)
        exit(usage_error(&record_command, "-z is only for the format 'data'"));
    if (plan->is_packed)
        plan->choice.options.flags |= UNSPOOL_PROFILE_COMPRESSED;
    if (plan->is_stored && !plan->skips_cache)
        plan->choice.options.flags |= UNSPOOL_PROFILE_CACHE_BINARIES;
    plan->sampling.size = sizeof plan->sampling;
    plan->sampling.pids = plan->pids;
    plan->sampling.command_line = (const char *const *)argv - 1;
    plan->sampling.warn = print_warning;
    plan->sampling.warn_context = &plan->reading.shared;
}

void aim_at_command(struct plan *plan, int32_t pid)
{
    if (plan->is_system_wide || plan->sampling.pid_count)
        return;
    plan->pids[plan->sampling.pid_count++] = pid;
    plan->sampling.flags |= UNSPOOL_SAMPLER_FROM_EXEC;
}

void free_plan(struct plan *plan)
{
    free(plan->events);
}

const struct command record_command = {
    .name = "record",
    .summary = "sample a program, and unwind its stacks as it runs",
    .help = "Usage: unspool record [OPTION...] [--] COMMAND [ARGUMENT...]\n"
            "       unspool record [OPTION...] (-p PID | -a) [[--] COMMAND...]\n"
            "Samples a command with its threads and children, and passes on its exit status.\n"
            "With -p or -a, it samples until the command ends, or until Ctrl-C.\n"
            "The output is perf.data unless -o names another.\n\n" PROFILE_OPTIONS_HELP
            "  -F, --freq N           take N samples a second (999), or the most allowed for max\n"
            "  -c, --count N          take a sample every N events\n"
            "  -e, --event LIST       the events to sample (cpu-clock)\n"
            "      --call-graph M     dwarf[,SIZE] (the default, as is -g), fp or none\n"
            "  -p, --pid LIST         sample these running processes\n"
            "  -a, --all-cpus         sample every process\n"
            "  -N, --no-buildid-cache\n"
            "                         keep no binaries in ~/.debug for a .data file\n"
            "  -z                     compress a .data file\n" NAMING_OPTIONS_HELP,
    .run = run_record,
};
