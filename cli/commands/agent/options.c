/* The command line of unspool agent. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent.h"

enum {
    OPTION_INTERVAL = FIRST_SAMPLING_COMMAND_OPTION,
    OPTION_DIR,
    OPTION_MAX_SIZE,
    OPTION_MAX_AGE,
    OPTION_MAX_MEMORY,
    OPTION_MAX_CPU,
    OPTION_OTLP,
    OPTION_OTLP_HEADERS,
    OPTION_OTLP_MAX_SIZE,
};

enum {
    /* A prime, so that samples do not keep step with work that a timer starts. */
    DEFAULT_FREQUENCY = 19,
    DAY = 24 * 3600,
    LEAST_MEMORY = 48 << 20,
    USUAL_MEMORY = 100 << 20,
    MEMORY_PER_CPU = 2 << 20,
    SMALLEST_BUFFER = 256 << 10,
};

static double duration_argument(const char *option, const char *text)
{
    double seconds;
    if (!parse_duration(text, &seconds) || seconds < 0.1 || seconds > 36500 * (double)DAY)
        exit(usage_error(&agent_command,
                         "%s takes a time from 0.1 s to 100 years, such as 60, 10m or 1d, not '%s'",
                         option, text));
    return seconds;
}

static const char *default_folder(void)
{
    static char path[PATH_MAX];
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (geteuid() == 0)
        return "/var/lib/unspool";
    if (state && *state == '/')
        snprintf(path, sizeof path, "%s/unspool", state);
    else if (home && *home == '/')
        snprintf(path, sizeof path, "%s/.local/state/unspool", home);
    else
        exit(usage_error(&agent_command, "HOME is not set, so give --dir"));
    return path;
}

static void take_option(struct agent_options *options, int option)
{
    if (option == OPTION_INTERVAL)
        options->interval = duration_argument("--interval", optarg);
    else if (option == OPTION_DIR)
        options->folder.path = optarg;
    else if (option == OPTION_MAX_SIZE)
        options->folder.most_size = size_argument(&agent_command, "--max-size", optarg);
    else if (option == OPTION_MAX_AGE)
        options->folder.most_age = duration_argument("--max-age", optarg);
    else if (option == OPTION_MAX_MEMORY)
        options->most_memory = size_argument(&agent_command, "--max-memory", optarg);
    else if (option == OPTION_MAX_CPU)
        options->most_cpu = percent_argument(&agent_command, "--max-cpu", optarg) / 100;
    else if (option == OPTION_OTLP)
        options->otlp.url = optarg;
    else if (option == OPTION_OTLP_HEADERS)
        options->otlp.headers_path = optarg;
    else if (option == OPTION_OTLP_MAX_SIZE)
        options->otlp.most_bytes = size_argument(&agent_command, "--otlp-max-size", optarg);
    else
        take_sampling_option(&options->plan, option);

    if (option == OPTION_MAX_MEMORY && options->most_memory < LEAST_MEMORY)
        exit(usage_error(&agent_command, "--max-memory must be at least %dM", LEAST_MEMORY >> 20));
    if (option == OPTION_MAX_CPU && options->most_cpu <= 0)
        exit(usage_error(&agent_command, "--max-cpu must be above 0"));
}

/* The size of each processor's buffer: a power of two, so that the sampler need not round it up. */
static size_t buffer_size_for(uint64_t most_memory, uint64_t cpu_count)
{
    uint64_t total = most_memory / 24;
    uint64_t headers = cpu_count * (uint64_t)getpagesize(); /* These are locked too. */
    struct rlimit locked;
    if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
        locked.rlim_cur < total + headers)
        total = locked.rlim_cur > headers ? locked.rlim_cur - headers : 0;
    size_t size = SMALLEST_BUFFER;
    while (2 * size * cpu_count <= total && size < LARGEST_BPF_COPY)
        size *= 2;
    return size;
}

/* Fills in the defaults, and gives each buffer its share of the memory. */
static void settle_budgets(struct agent_options *options)
{
    unspool_sampler_options *sampling = &options->plan.sampling;
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t cpu_count = online > 0 ? (uint64_t)online : 1;
    if (!sampling->frequency)
        sampling->frequency = DEFAULT_FREQUENCY;
    if (!options->most_memory)
        options->most_memory =
            cpu_count * MEMORY_PER_CPU > USUAL_MEMORY ? cpu_count * MEMORY_PER_CPU : USUAL_MEMORY;
    if (options->most_cpu == 0) {
        uint64_t twenties = (sampling->frequency + 19) / 20;
        bool measures_waits = sampling->flags & UNSPOOL_SAMPLER_WALL;
        options->most_cpu = (measures_waits ? 0.05 : 0.01) * (double)(cpu_count * twenties);
    }
    sampling->buffer_size = buffer_size_for(options->most_memory, cpu_count);
    sampling->backlog_size = options->most_memory / 16;
    sampling->flags |= UNSPOOL_SAMPLER_UNHURRIED;
    options->folder.most_held_size = (size_t)(options->most_memory / 16);
}

void read_agent_options(struct agent_options *options, int argc, char **argv)
{
    static const struct option long_options[] = {
        SHARED_LONG_OPTIONS,
        {"all-cpus", no_argument, NULL, 'a'},
        {"pid", required_argument, NULL, 'p'},
        {"children", no_argument, NULL, OPTION_CHILDREN},
        {"cgroup", required_argument, NULL, 'G'},
        {"freq", required_argument, NULL, 'F'},
        {"wall", no_argument, NULL, OPTION_WALL},
        {"source", required_argument, NULL, OPTION_SOURCE},
        {"interval", required_argument, NULL, OPTION_INTERVAL},
        {"dir", required_argument, NULL, OPTION_DIR},
        {"max-size", required_argument, NULL, OPTION_MAX_SIZE},
        {"max-age", required_argument, NULL, OPTION_MAX_AGE},
        {"max-memory", required_argument, NULL, OPTION_MAX_MEMORY},
        {"max-cpu", required_argument, NULL, OPTION_MAX_CPU},
        {"otlp", required_argument, NULL, OPTION_OTLP},
        {"otlp-headers", required_argument, NULL, OPTION_OTLP_HEADERS},
        {"otlp-max-size", required_argument, NULL, OPTION_OTLP_MAX_SIZE},
        {0},
    };
    struct plan *plan = &options->plan;
    plan->reading.command = &agent_command;
    options->interval = 60;
    options->folder = (struct folder){.shared = &plan->reading.shared,
                                      .most_size = 1 << 30,
                                      .most_age = 14 * DAY,
                                      .descriptor = -1};
    for (int option; (option = next_option(&agent_command, argc, argv, ":hap:G:F:", long_options,
                                           &plan->reading.shared)) != -1;)
        take_option(options, option);
    if (optind < argc)
        exit(usage_error(&agent_command, "unexpected '%s'; the agent runs no command",
                         argv[optind]));
    plan->is_system_wide |= !has_target(plan);
    settle_sampling(plan, argv, false);
    /* The command line may hold a collector's token, and no interval needs it. */
    plan->sampling.command_line = NULL;
    if (!options->folder.path)
        options->folder.path = default_folder();
    settle_budgets(options);
    settle_otlp(&options->otlp, &plan->reading.shared);
}

const struct command agent_command = {
    .name = "agent",
    .summary = "profile the machine without end, into a folder",
    /* clang-format off */
    .help =
        "Usage: unspool agent [OPTION...]\n"
        "Samples until it is stopped, and writes one small file an interval, with names, into a\n"
        "private folder. report, export and diff read that folder, as in\n"
        "'unspool report -i DIR --since 02:00 --until 02:10'. SIGUSR1 ends the interval now.\n\n"
        "  -a, --all-cpus         sample every process (the default)\n"
        "  -p, --pid LIST         sample these processes, and all that they start\n"
        "      --children         and the descendants that they have already\n"
        "  -G, --cgroup NAME      sample this cgroup, and those below it\n"
        "  -F, --freq N           take N samples a second on each busy processor (19)\n"
        "      --wall             every thread's elapsed time, running or waiting\n"
        "      --source S         bpf, perf, or auto (the default) for BPF where it is allowed\n"
        "      --interval TIME    the length of an interval, in seconds or as in 5m (60)\n"
        "      --dir DIR          the folder (/var/lib/unspool, or for other users than root\n"
        "                         ~/.local/state/unspool)\n"
        "      --max-size SIZE    remove the oldest intervals when all take more (1G)\n"
        "      --max-age TIME     and those that are older (14d)\n"
        "      --max-memory SIZE  shed samples rather than have more resident (100M, or 2M a\n"
        "                         processor if that is more)\n"
        "      --max-cpu PCT      or use more of one processor (1 for each processor and each\n"
        "                         20 Hz, or 5 with --wall)\n"
        "      --otlp URL         also send the intervals to an OpenTelemetry Collector, by HTTP.\n"
        "                         The standard OTEL_* variables apply\n"
        "      --otlp-headers FILE\n"
        "                         add the headers in this file, one 'Name: value' a line\n"
        "      --otlp-max-size SIZE\n"
        "                         split messages that are larger before compression (2M)\n"
        SHARED_OPTIONS_HELP,
    /* clang-format on */
    .run = run_agent,
};
