/* The options that say what to sample, and how. */
#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "plan.h"

/* The command line is kept in the recording, so a value is taken apart in a copy. */
static char *copy_of(const char *value)
{
    char *copy = strdup(value);
    if (!copy)
        exit(fail("out of memory"));
    return copy;
}

static void choose_call_graph(struct plan *plan, const char *value)
{
    unspool_sampler_options *sampling = &plan->sampling;
    char *copy = copy_of(value), *text = copy;
    const char *method = strsep(&text, ",");
    uint64_t flag = strcasecmp(method, "fp") == 0     ? UNSPOOL_SAMPLER_FRAME_POINTERS
                    : strcasecmp(method, "none") == 0 ? UNSPOOL_SAMPLER_NO_STACKS
                                                      : 0;
    sampling->flags &= ~(uint64_t)(UNSPOOL_SAMPLER_FRAME_POINTERS | UNSPOOL_SAMPLER_NO_STACKS);
    sampling->flags |= flag;
    if (flag ? text != NULL : strcasecmp(method, "dwarf") != 0)
        exit(
            usage_error(plan->reading.command,
                        "--call-graph '%s%s%s' is not supported; it takes dwarf[,SIZE], fp or none",
                        method, text ? "," : "", text ? text : ""));
    sampling->stack_copy_size = text ? number_argument(plan->reading.command, "--call-graph dwarf",
                                                       text, 1, LARGEST_BPF_COPY)
                                     : 0;
    free(copy);
}

static void choose_source(struct plan *plan, const char *value)
{
    unspool_sampler_options *sampling = &plan->sampling;
    sampling->flags &= ~(uint64_t)(UNSPOOL_SAMPLER_BPF | UNSPOOL_SAMPLER_PERF_EVENTS);
    if (strcasecmp(value, "bpf") == 0)
        sampling->flags |= UNSPOOL_SAMPLER_BPF;
    else if (strcasecmp(value, "perf") == 0)
        sampling->flags |= UNSPOOL_SAMPLER_PERF_EVENTS;
    else if (strcasecmp(value, "auto") != 0)
        exit(usage_error(plan->reading.command, "--source takes bpf, perf or auto, not '%s'",
                         value));
}

static void add_pids(struct plan *plan, const char *option, const char *value)
{
    char *copy = copy_of(value), *list = copy;
    for (const char *pid; (pid = strsep(&list, ","));) {
        if (plan->sampling.pid_count == MOST_PIDS)
            exit(usage_error(plan->reading.command, "%s takes at most %d ids", option, MOST_PIDS));
        plan->pids[plan->sampling.pid_count++] =
            (int32_t)number_argument(plan->reading.command, option, pid, 1, INT32_MAX);
    }
    free(copy);
}

static uint32_t uid_of(const struct plan *plan, const char *user)
{
    const struct passwd *entry = getpwnam(user);
    if (!entry && !isdigit((unsigned char)*user))
        exit(usage_error(plan->reading.command, "there is no user '%s'", user));
    return entry ? entry->pw_uid
                 : (uint32_t)number_argument(plan->reading.command, "-u", user, 0, UINT32_MAX - 1);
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
            exit(usage_error(plan->reading.command, "-G takes one cgroup, for all the events"));
        list += size;
    } while (*list++);
}

/* A number of pages, or of bytes if a unit follows. */
static size_t buffer_size_of(const struct plan *plan, const char *value)
{
    static const char units[] = "BKMG";
    char *end;
    unsigned long long number = strtoull(value, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (!isdigit((unsigned char)*value) || end[unit != NULL] || !number)
        exit(usage_error(
            plan->reading.command,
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
        plan->uid = uid_of(plan, value);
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
            exit(usage_error(plan->reading.command, "give %s or %s, not both", first, given[i]));
        first = first ? first : given[i];
    }
    if ((sampling->flags & UNSPOOL_SAMPLER_CHILDREN) && !plan->names_processes)
        exit(usage_error(plan->reading.command, "--children is only for -p"));
    if (!has_command && !has_target(plan))
        exit(usage_error(plan->reading.command, "name a command, or give -p or -a"));
}

void take_sampling_option(struct plan *plan, int option)
{
    unspool_sampler_options *sampling = &plan->sampling;
    const char *value = optarg ? optarg : "";
    if (option == 'F')
        sampling->frequency =
            strcasecmp(value, "max") == 0
                ? INT32_MAX
                : number_argument(plan->reading.command, "-F", value, 1, INT32_MAX);
    else if (option == 'c')
        sampling->period = number_argument(plan->reading.command, "-c", value, 1, LONG_MAX);
    else if (option == 'e')
        sampling->events = plan->events = extend_list(plan->events, value);
    else if (option == OPTION_CALL_GRAPH)
        choose_call_graph(plan, value);
    else if (option == OPTION_SOURCE)
        choose_source(plan, value);
    else if (option == 'm')
        sampling->buffer_size = buffer_size_of(plan, value);
    else if (option == 'D')
        sampling->delay_milliseconds =
            number_argument(plan->reading.command, "-D", value, 0, INT32_MAX);
    else if (option == 'k')
        sampling->clock = value;
    else if (option == OPTION_WALL || option == OPTION_OFF_CPU)
        sampling->flags |= option == OPTION_WALL ? UNSPOOL_SAMPLER_WALL : UNSPOOL_SAMPLER_OFF_CPU;
    else if (option == OPTION_ALL_USER)
        sampling->flags |= UNSPOOL_SAMPLER_USER_ONLY;
    else
        take_target_option(plan, option, value);
    plan->skips_jit_names |= option == OPTION_NO_JIT_NAMES;
    plan->reading.shared.quiet |= option == 'q';
}

void settle_sampling(struct plan *plan, char **argv, bool has_command)
{
    if (plan->sampling.frequency && plan->sampling.period)
        exit(usage_error(plan->reading.command, "give -F or -c, not both"));
    check_target(plan, has_command);
    plan->sampling.size = sizeof plan->sampling;
    plan->sampling.pids = plan->pids;
    plan->sampling.command_line = (const char *const *)argv - 1; /* From "unspool" on. */
    plan->sampling.warn = print_warning;
    plan->sampling.warn_context = &plan->reading.shared;
}
