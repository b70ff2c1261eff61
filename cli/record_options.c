#include "record_options.h"

#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    OPTION_CALL_GRAPH = FIRST_PROFILER_OPTION,
    OPTION_SOURCE,
    OPTION_CHILDREN,
    OPTION_ALL_USER,
    OPTION_IGNORED,
    MOST_ZSTD_LEVEL = 22,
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
    uint64_t flag = strcasecmp(method, "fp") == 0     ? UNSPOOL_SAMPLER_FRAME_POINTERS
                    : strcasecmp(method, "none") == 0 ? UNSPOOL_SAMPLER_NO_STACKS
                                                      : 0;
    sampling->flags &= ~(uint64_t)(UNSPOOL_SAMPLER_FRAME_POINTERS | UNSPOOL_SAMPLER_NO_STACKS);
    sampling->flags |= flag;
    if (flag ? text != NULL : strcasecmp(method, "dwarf") != 0)
        exit(
            usage_error(&record_command,
                        "--call-graph '%s%s%s' is not supported; it takes dwarf[,SIZE], fp or none",
                        method, text ? "," : "", text ? text : ""));
    sampling->stack_copy_size =
        text ? number_argument(&record_command, "--call-graph dwarf", text, 1, LARGEST_BPF_COPY)
             : 0;
    free(copy);
}

static void choose_source(unspool_sampler_options *sampling, const char *value)
{
    sampling->flags &= ~(uint64_t)(UNSPOOL_SAMPLER_BPF | UNSPOOL_SAMPLER_PERF_EVENTS);
    if (strcasecmp(value, "bpf") == 0)
        sampling->flags |= UNSPOOL_SAMPLER_BPF;
    else if (strcasecmp(value, "perf") == 0)
        sampling->flags |= UNSPOOL_SAMPLER_PERF_EVENTS;
    else if (strcasecmp(value, "auto") != 0)
        exit(usage_error(&record_command, "--source takes bpf, perf or auto, not '%s'", value));
}

static void add_pids(struct plan *plan, const char *option, const char *value)
{
    char *copy = copy_of(value), *list = copy;
    for (const char *pid; (pid = strsep(&list, ","));) {
        if (plan->sampling.pid_count == MOST_PIDS)
            exit(usage_error(&record_command, "%s takes at most %d ids", option, MOST_PIDS));
        plan->pids[plan->sampling.pid_count++] =
            (int32_t)number_argument(&record_command, option, pid, 1, INT32_MAX);
    }
    free(copy);
}

static uint32_t uid_of(const char *user)
{
    const struct passwd *entry = getpwnam(user);
    if (!entry && !isdigit((unsigned char)*user))
        exit(usage_error(&record_command, "there is no user '%s'", user));
    return entry ? entry->pw_uid
                 : (uint32_t)number_argument(&record_command, "-u", user, 0, UINT32_MAX - 1);
}

/* perf takes a cgroup for each event. Here they must all be the same. */
static void choose_cgroup(struct plan *plan, const char *list)
{
    if (!plan->cgroup) {
        plan->sampling.cgroup = plan->cgroup = copy_of(list);
        plan->cgroup[strcspn(list, ",")] = '\0';
    }
    do {
        size_t size = strcspn(list, ",");
        if (!size || size != strlen(plan->cgroup) || strncmp(list, plan->cgroup, size) != 0)
            exit(usage_error(&record_command, "-G takes one cgroup, for all the events"));
        list += size;
    } while (*list++);
}

/* A number of pages, or of bytes if a unit follows. */
static size_t buffer_size_of(const char *value)
{
    static const char units[] = "BKMG";
    char *end;
    unsigned long long number = strtoull(value, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (!isdigit((unsigned char)*value) || end[unit != NULL] || !number)
        exit(usage_error(
            &record_command,
            "-m takes a number of pages, or a size that ends in B, K, M or G, not '%s'", value));
    size_t scale = unit ? (size_t)1 << 10 * (unit - units) : (size_t)sysconf(_SC_PAGESIZE);
    return number > SIZE_MAX / scale ? SIZE_MAX : (size_t)number * scale;
}

static void take_target_option(struct plan *plan, int option, const char *value)
{
    unspool_sampler_options *sampling = &plan->sampling;
    if (option == 'p' || option == 't') {
        add_pids(plan, option == 'p' ? "-p" : "-t", value);
    } else if (option == 'u') {
        plan->uid = uid_of(value);
        sampling->uid = &plan->uid;
    } else if (option == 'G') {
        choose_cgroup(plan, value);
    } else if (option == 'C') {
        plan->cpus = extend_list(plan->cpus, value);
        sampling->cpus = plan->cpus + strlen(",");
    }
    sampling->flags |= option == 't'               ? UNSPOOL_SAMPLER_THREADS
                       : option == OPTION_CHILDREN ? UNSPOOL_SAMPLER_CHILDREN
                                                   : 0;
    plan->names_processes |= option == 'p';
    plan->is_system_wide |= option == 'a';
}

/* As with perf, -C by itself means every process on those processors. */
static bool has_target(const struct plan *plan)
{
    const unspool_sampler_options *sampling = &plan->sampling;
    return plan->is_system_wide || sampling->pid_count || sampling->uid || sampling->cgroup ||
           sampling->cpus;
}

static void check_target(const struct plan *plan, bool has_command)
{
    const unspool_sampler_options *sampling = &plan->sampling;
    /* perf wants -a with -G, so the two count as one. */
    const char *const given[] = {
        sampling->cgroup       ? "-G"
        : plan->is_system_wide ? "-a"
                               : NULL,
        plan->names_processes ? "-p" : NULL,
        sampling->flags & UNSPOOL_SAMPLER_THREADS ? "-t" : NULL,
        sampling->uid ? "-u" : NULL,
    };
    const char *first = NULL;
    for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
        if (first && given[i])
            exit(usage_error(&record_command, "give %s or %s, not both", first, given[i]));
        first = first ? first : given[i];
    }
    if ((sampling->flags & UNSPOOL_SAMPLER_CHILDREN) && !plan->names_processes)
        exit(usage_error(&record_command, "--children is only for -p"));
    if (!has_command && !has_target(plan))
        exit(usage_error(&record_command, "name a command, or give -p or -a"));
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
    else if (option == OPTION_SOURCE)
        choose_source(sampling, value);
    else if (option == 'm')
        sampling->buffer_size = buffer_size_of(value);
    else if (option == 'D')
        sampling->delay_milliseconds = number_argument(&record_command, "-D", value, 0, INT32_MAX);
    else if (option == 'k')
        sampling->clock = value;
    else if (option == OPTION_ALL_USER)
        sampling->flags |= UNSPOOL_SAMPLER_USER_ONLY;
    else if (option == 'z' && optarg) /* perf's level is checked, but ours is fixed. */
        number_argument(&record_command, "-z", value + (*value == '='), 1, MOST_ZSTD_LEVEL);
    else
        take_target_option(plan, option, value);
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
        {"source", required_argument, NULL, OPTION_SOURCE},
        {"pid", required_argument, NULL, 'p'},
        {"children", no_argument, NULL, OPTION_CHILDREN},
        {"tid", required_argument, NULL, 't'},
        {"uid", required_argument, NULL, 'u'},
        {"cgroup", required_argument, NULL, 'G'},
        {"cpu", required_argument, NULL, 'C'},
        {"mmap-pages", required_argument, NULL, 'm'},
        {"delay", required_argument, NULL, 'D'},
        {"clockid", required_argument, NULL, 'k'},
        {"all-user", no_argument, NULL, OPTION_ALL_USER},
        /* As a mere abbreviation of --all-cpus, this would be ambiguous. */
        {"all", no_argument, NULL, 'a'},
        {"all-cpus", no_argument, NULL, 'a'},
        {"compression-level", optional_argument, NULL, 'z'},
        {"no-buildid-cache", no_argument, NULL, 'N'},
        {"no-buildid", no_argument, NULL, '?'}, /* Another option of perf's, not a short form. */
        {"sample-cpu", no_argument, NULL, OPTION_IGNORED},
        {"buildid-mmap", no_argument, NULL, OPTION_IGNORED},
        {0},
    };
    for (int option;
         (option = next_option(&record_command, argc, argv, "+:ho:F:c:e:gp:t:u:G:C:am:D:k:z::Nq",
                               long_options, &plan->reading.shared)) != -1;) {
        if (!take_reading_option(&plan->reading, option) &&
            !take_profile_option(&plan->choice, &record_command, option))
            take_option(plan, option);
    }
    if (plan->sampling.frequency && plan->sampling.period)
        exit(usage_error(&record_command, "give -F or -c, not both"));
    check_target(plan, optind < argc);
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
    if (has_target(plan))
        return;
    plan->pids[plan->sampling.pid_count++] = pid;
    plan->sampling.flags |= UNSPOOL_SAMPLER_FROM_EXEC;
}

void free_plan(struct plan *plan)
{
    free(plan->events);
    free(plan->cpus);
    free(plan->cgroup);
}

const struct command record_command = {
    .name = "record",
    .summary = "sample a program, and unwind its stacks as it runs",
    .help =
        "Usage: unspool record [OPTION...] [--] COMMAND [ARGUMENT...]\n"
        "       unspool record [OPTION...] (-p PID | -t TID | -u USER | -G NAME | -a) [[--] "
        "COMMAND...]\n"
        "Samples a command with its threads and children, and passes on its exit status.\n"
        "With another target, it samples until the command ends, or until Ctrl-C.\n"
        "The output is perf.data unless -o names another.\n\n" PROFILE_OPTIONS_HELP
        "  -F, --freq N           take N samples a second (999), or the most allowed for max\n"
        "  -c, --count N          take a sample every N events\n"
        "  -e, --event LIST       the events to sample (cpu-clock)\n"
        "      --call-graph M     dwarf[,SIZE] (the default, as is -g), fp or none\n"
        "      --source S         bpf, perf, or auto (the default) for BPF where it is allowed\n"
        "  -p, --pid LIST         sample these running processes\n"
        "      --children         and the descendants that they have already\n"
        "  -t, --tid LIST         sample only these threads, and nothing that they start\n"
        "  -u, --uid USER         sample the running processes of this user\n"
        "  -G, --cgroup NAME      sample this cgroup, and those below it\n"
        "  -a, --all-cpus         sample every process\n"
        "  -C, --cpu LIST         only on these processors, as in 0-3,7; alone, it implies -a\n"
        "      --all-user         take no samples in the kernel\n"
        "  -D, --delay MS         begin to sample after MS milliseconds\n"
        "  -k, --clockid CLOCK    the clock of the samples' times (monotonic)\n"
        "  -m, --mmap-pages N     a processor's buffer, in pages or as in 512K or 16M\n"
        "  -N, --no-buildid-cache\n"
        "                         keep no binaries in ~/.debug for a .data file\n"
        "  -z                     compress a .data file\n" NAMING_OPTIONS_HELP,
    .run = run_record,
};
