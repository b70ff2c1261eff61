/* From the options to what is sampled: which kind of target, on which processors, by what clock. */
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <strings.h>

#include "procfs/clocks.h"
#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    LARGEST_CPU_FILE = 16 << 20,
    MOST_CPUS = 1 << 16,
    LARGEST_WANTED_BUFFER = 1 << 30,
};

/* ---- Processors ---- */

static bool read_cpu_number(struct bytes digits, int *cpu)
{
    *cpu = 0;
    for (struct cursor rest = cursor_over(digits); cursor_left(&rest);) {
        unsigned digit = cursor_u8(&rest) - (unsigned)'0';
        if (digit > 9 || (*cpu = *cpu * 10 + (int)digit) >= MOST_CPUS)
            return false;
    }
    return digits.size > 0;
}

struct cpu_range {
    int first, last;
};

/* The next part of a list such as "0-3,7". Returns false if it is malformed. */
static bool read_cpu_range(struct cursor *list, struct cpu_range *range)
{
    struct bytes part = cursor_until(list, ',');
    struct cursor rest = cursor_over(part);
    struct bytes first = cursor_until(&rest, '-');
    return read_cpu_number(first, &range->first) &&
           read_cpu_number(first.size < part.size ? cursor_rest(&rest) : first, &range->last) &&
           range->first <= range->last;
}

static bool lists_cpu(struct bytes list, int cpu)
{
    struct cpu_range range;
    for (struct cursor rest = cursor_over(list); read_cpu_range(&rest, &range);) {
        if (range.first <= cpu && cpu <= range.last)
            return true;
    }
    return false;
}

/* sysconf() is no substitute: it hides gaps in the numbers, and under musl counts our affinity. */
static struct bytes read_cpu_list(const char *path, struct text *list)
{
    unspool_error failure = {0};
    if (!us_file_read(path, LARGEST_CPU_FILE, list, &failure) &&
        failure.status != UNSPOOL_ERROR_NO_MEMORY) {
        struct text lines = {0}; /* Without sysfs, /proc has a line for each one that is online. */
        us_file_read("/proc/stat", LARGEST_CPU_FILE, &lines, &failure);
        for (struct cursor rest = cursor_over(text_bytes(&lines)); cursor_left(&rest);) {
            struct cursor line = cursor_over(cursor_until(&rest, '\n'));
            struct bytes label = cursor_word(&line);
            if (label.size > strlen("cpu") && bytes_begin_with(label, "cpu")) {
                text_add(list, label.data + strlen("cpu"), label.size - strlen("cpu"));
                text_add_char(list, ',');
            }
        }
        us_text_free(&lines);
    }
    list->failed |= failure.status == UNSPOOL_ERROR_NO_MEMORY;
    if (!list->size)
        us_text_format(list, "0-%ld", MAX(sysconf(_SC_NPROCESSORS_CONF), 1) - 1);
    struct cursor contents = cursor_over(text_bytes(list));
    return cursor_word(&contents);
}

static bool check_chosen_cpus(const char *chosen, struct bytes online, unspool_error *error)
{
    struct cursor list = cursor_over(bytes_of_string(chosen));
    do {
        struct cpu_range range;
        if (!read_cpu_range(&list, &range))
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                           "'%s' is not a list of processors, such as 0-3,7", chosen);
        for (int cpu = range.first; cpu <= range.last; cpu++) {
            if (!lists_cpu(online, cpu))
                return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                               "processor %d is not online; those that are: %.*s", cpu,
                               (int)online.size, (const char *)online.data);
        }
    } while (cursor_left(&list));
    return true;
}

/* An offline processor gets a ring too, as a thread's counter works there once it comes online. */
static bool add_cpus(struct counters *counters, struct bytes present, struct bytes online,
                     const char *chosen, unspool_error *error)
{
    struct cpu_range range;
    for (struct cursor rest = cursor_over(present); read_cpu_range(&rest, &range);) {
        for (int cpu = range.first; cpu <= range.last; cpu++) {
            counters->online_cpu_count += lists_cpu(online, cpu);
            bool is_chosen = !chosen || lists_cpu(bytes_of_string(chosen), cpu);
            if (!vec_push(&counters->rings, (struct ring){.cpu = cpu}) ||
                (is_chosen && !vec_push(&counters->cpus, cpu)))
                return us_fail_memory(error);
        }
    }
    return counters->cpus.count ||
           us_fail(error, UNSPOOL_ERROR_IO, "/sys/devices/system/cpu/present lists no processor");
}

static bool choose_cpus(struct counters *counters, const char *chosen, unspool_error *error)
{
    struct text present_file = {0}, online_file = {0};
    struct bytes present = read_cpu_list("/sys/devices/system/cpu/present", &present_file),
                 online = read_cpu_list("/sys/devices/system/cpu/online", &online_file);
    bool is_done = present_file.failed || online_file.failed
                       ? us_fail_memory(error)
                       : (!chosen || check_chosen_cpus(chosen, online, error)) &&
                             add_cpus(counters, present, online, chosen, error);
    us_text_free(&present_file);
    us_text_free(&online_file);
    return is_done;
}

/* ---- The clock ---- */

/* The default is the clock of jitdumps. */
static bool choose_clock(struct counters *counters, const char *given, unspool_error *error)
{
    static const struct {
        clockid_t id;
        const char *names[3];
    } clocks[] = {
        {CLOCK_MONOTONIC, {"monotonic", "mono", "1"}},
        {CLOCK_MONOTONIC_RAW, {"monotonic_raw", "raw", "4"}},
        {CLOCK_REALTIME, {"realtime", "real", "0"}},
        {CLOCK_BOOTTIME, {"boottime", "boot", "7"}},
        {CLOCK_TAI, {"tai", "tai", "11"}},
    };
    const char *name = given ? given : "monotonic";
    name += strncasecmp(name, "clock_", strlen("clock_")) == 0 ? strlen("clock_") : 0;
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        counters->clock = clocks[i].id;
        for (size_t j = 0; j < COUNT_OF(clocks[i].names); j++) {
            if (strcasecmp(name, clocks[i].names[j]) != 0)
                continue;
            counters->clock_shift = shift_of_clock(counters->clock);
            return true;
        }
    }
    return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                   "the clock '%s' is none of monotonic, monotonic_raw, realtime, boottime and tai",
                   given);
}

/* ---- A cgroup ---- */

/* The perf_event controller belongs to version 2, unless a version 1 hierarchy has taken it. */
static bool find_cgroup_mount(struct text *path, unspool_error *error)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return us_fail_errno(error, "/proc/self/mounts");
    struct mntent mount;
    char line[8192];
    for (bool is_version_1 = false;
         !is_version_1 && getmntent_r(mounts, &mount, line, sizeof line);) {
        is_version_1 = strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, "perf_event");
        if (is_version_1 || (!path->size && strcmp(mount.mnt_type, "cgroup2") == 0)) {
            path->size = 0;
            text_add_string(path, mount.mnt_dir);
        }
    }
    endmntent(mounts);
    return path->size || path->failed ||
           us_fail(error, UNSPOOL_ERROR_NO_FILE,
                   "neither cgroup2 nor the cgroup controller perf_event is mounted");
}

static bool open_cgroup(struct counters *counters, const char *name, unspool_error *error)
{
    struct text path = {0};
    if (find_cgroup_mount(&path, error)) {
        us_text_format(&path, "/%s", name + strspn(name, "/"));
        counters->cgroup = open(us_text_string(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (counters->cgroup >= 0)
            counters->scope = SCOPE_CGROUP;
        else if (path.failed)
            us_fail_memory(error);
        else if (errno == ENOENT)
            us_fail(error, UNSPOOL_ERROR_NO_FILE, "there is no cgroup %s", us_text_string(&path));
        else
            us_fail_errno(error, us_text_string(&path));
    }
    us_text_free(&path);
    return counters->scope == SCOPE_CGROUP;
}

/* ---- The kind of target ---- */

/* The kernel's records have the pids of our namespace, and /proc has those of its mounter's. */
static bool check_proc(struct counters *counters, unspool_error *error)
{
    struct text contents = {0};
    struct bytes status = read_proc_file("/proc/self/status", &contents);
    /* The field has our pid in each namespace, from that of /proc down to our own. */
    struct cursor pids = find_status_field(status, "NSpid:");
    cursor_word(&pids);
    counters->has_foreign_proc = !status.size || cursor_word(&pids).size;
    bool has_memory = !contents.failed;
    us_text_free(&contents);
    if (!has_memory)
        return us_fail_memory(error);
    return !counters->has_foreign_proc || counters->is_from_exec ||
           us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                   "/proc is not that of this pid namespace, so running processes cannot be told "
                   "apart; mount it anew, as 'unshare --mount-proc' does");
}

bool us_choose_scope(struct counters *counters, const unspool_sampler_options *options,
                     unspool_error *error)
{
    const uint64_t flags_for_pids =
        UNSPOOL_SAMPLER_FROM_EXEC | UNSPOOL_SAMPLER_CHILDREN | UNSPOOL_SAMPLER_THREADS;
    bool names_threads = options->flags & UNSPOOL_SAMPLER_THREADS;
    if ((options->pid_count > 0) + (options->uid != NULL) + (options->cgroup != NULL) > 1)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "give only one of pids, a uid and a cgroup");
    if ((options->flags & flags_for_pids) && !options->pid_count)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "only given processes can be sampled %s",
                       options->flags & UNSPOOL_SAMPLER_FROM_EXEC ? "from their exec"
                       : names_threads                            ? "by thread"
                                                                  : "with their children");
    if (names_threads && (options->flags & UNSPOOL_SAMPLER_CHILDREN))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "threads are sampled without children");
    if (options->buffer_size > LARGEST_WANTED_BUFFER)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a buffer may have at most 1 GB");
    counters->is_from_exec = options->flags & UNSPOOL_SAMPLER_FROM_EXEC;
    counters->leaves_children = options->pid_count && !(options->flags & flags_for_pids);
    counters->is_delayed = options->delay_milliseconds > 0;
    counters->scope = names_threads                        ? SCOPE_THREADS
                      : options->pid_count || options->uid ? SCOPE_PROCESSES
                                                           : SCOPE_MACHINE;
    return choose_clock(counters, options->clock, error) &&
           choose_cpus(counters, options->cpus, error) && check_proc(counters, error) &&
           (!options->cgroup || open_cgroup(counters, options->cgroup, error));
}
