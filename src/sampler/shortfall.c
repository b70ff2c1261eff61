/* Comparing the samples with what the kernel counted, to say what work got none, and why. */
#include "procfs/tasks.h"
#include "sampler/sampler.h"

/* Less than any of these is not worth a warning. */
#define LEAST_MISSED_PERCENT 10.0
#define LEAST_MISSED_PERIODS 5.0
#define LEAST_MISSED_TIME (40 * (double)MILLISECOND)
/* The scheduler's account is in ticks, and so is rougher. */
#define LEAST_KERNEL_PERCENT 25.0
#define LEAST_KERNEL_TIME (100 * (double)MILLISECOND)

enum {
    MOST_IDLE_PERCENT = 2, /* Of one processor. */
    CHANCE_DEVIATIONS = 4, /* A count of samples strays by fewer standard deviations than this. */
    ROUND_PERIOD = MILLISECOND / 4, /* Programs' own timers tend to be multiples of it. */
};

static const char remedy_for_brief_threads[] =
    "BPF would sample them, and needs root, or CAP_BPF and CAP_PERFMON";

static double milliseconds(double nanoseconds)
{
    return nanoseconds / (double)MILLISECOND;
}

/* In the event's unit. 0 if the kernel varies it to keep a frequency. */
static double period_of(const struct perf_event_attr *attribute)
{
    if (!attribute->freq)
        return (double)attribute->sample_period;
    return is_clock(attribute) ? (double)SECOND / (double)attribute->sample_freq : 0;
}

/* ---- What was counted ---- */

static struct ticks read_ticks(const struct counters *counters)
{
    const struct perf_event_attr *attribute = &counters->events.items->attribute;
    struct ticks ticks = {0};
    if (counters->scope != SCOPE_PROCESSES || counters->has_foreign_proc ||
        !(attribute->exclude_kernel || attribute->exclude_user || counters->tracks_processors))
        return ticks;
    struct text contents = {0};
    for (size_t i = 0; i < counters->tasks.count; i++) {
        const struct task *task = &counters->tasks.items[i];
        if (task->tid != task->pid)
            continue;
        struct task_stat stat = read_task_stat(task->pid, 0, &contents);
        ticks.user += stat.user_ticks;
        ticks.kernel += stat.kernel_ticks;
    }
    us_text_free(&contents);
    return ticks;
}

void us_take_baseline(struct counters *counters)
{
    counters->at_start = us_read_totals(counters, 0, counters->opened.count);
    counters->ticks_at_start = read_ticks(counters);
}

/* For processes that have no counters. If one has gone, its time is unknown and counts as busy. */
static uint64_t estimate_running_time(const struct counters *counters)
{
    struct ticks now = read_ticks(counters), before = counters->ticks_at_start;
    if (now.user < before.user || now.kernel < before.kernel)
        return monotonic_time() - counters->start_time;
    return (now.user - before.user + now.kernel - before.kernel) * SECOND /
           (uint64_t)sysconf(_SC_CLK_TCK);
}

/*
 * A clock runs in the kernel even if it takes no samples there. This is the share of `time` that
 * was spent where it does, by the scheduler's account. Returns false if that covers too little.
 */
static bool find_sampled_share(const struct counters *counters, double time, double *share)
{
    const struct perf_event_attr *attribute = &counters->events.items->attribute;
    *share = 1;
    if (!is_clock(attribute) || !(attribute->exclude_kernel || attribute->exclude_user))
        return true;
    struct ticks now = read_ticks(counters), before = counters->ticks_at_start;
    if (now.user < before.user || now.kernel < before.kernel)
        return false;
    double user = (double)(now.user - before.user), kernel = (double)(now.kernel - before.kernel);
    if ((user + kernel) / (double)sysconf(_SC_CLK_TCK) * 1000 <= milliseconds(time) / 2)
        return false;
    *share = (attribute->exclude_kernel ? user : kernel) / (user + kernel);
    return true;
}

/* ---- Brief threads ---- */

/* Each thread's counter starts a period afresh, so a thread loses up to one on each processor. */
static bool warn_of_brief_threads(const struct counters *counters, struct totals totals,
                                  const struct warner *warner)
{
    const struct live_event *event = counters->events.items;
    const struct tally *tally = &counters->tally;
    double period = period_of(&event->attribute);
    if (counters->scope != SCOPE_PROCESSES || counters->is_tracking_only ||
        counters->measures_waits || period <= 1)
        return false;
    /* Duplicate counters multiply the kernel's count as they do the samples. */
    double copies = tally->first_kept ? (double)tally->first_seen / (double)tally->first_kept : 1;
    double total = (double)totals.count / copies, share;
    bool is_known = find_sampled_share(counters, total, &share) &&
                    (tally->first_kept || !counters->may_have_duplicates);
    double unsampled = total * share - (double)(tally->first_seen + totals.lost) / copies * period;
    double first_periods = (double)tally->forks * period;
    double surely_missed = MIN(unsampled, first_periods * share);
    if (surely_missed < total * LEAST_MISSED_PERCENT / 100 ||
        surely_missed < LEAST_MISSED_PERIODS * period ||
        (is_clock(&event->attribute) && surely_missed < LEAST_MISSED_TIME))
        return false;
    double missed = MIN(unsampled, first_periods * (double)counters->cpus.count);
    if (is_clock(&event->attribute))
        us_warn(warner,
                "%s %.0f ms of %.0f ms of processor time got no samples: %" PRIu64
                " threads or processes started, and each runs for a period of %.3g ms before its "
                "first. %s",
                is_known ? "about" : "up to", milliseconds(missed), milliseconds(total * share),
                tally->forks, milliseconds(period), remedy_for_brief_threads);
    else
        us_warn(warner,
                "%s %.0f of %.0f %s got no samples: %" PRIu64 " threads or processes started, and "
                "each counts %.0f before its first; lower -c",
                is_known ? "about" : "up to", missed, total, event->name, tally->forks, period);
    return true;
}

/* ---- Time in the kernel ---- */

static void warn_of_kernel_time(const struct counters *counters, struct totals totals,
                                const struct warner *warner)
{
    const struct live_event *event = counters->events.items;
    double total = (double)totals.running_time, share;
    if (!event->may_drop_kernel || !event->attribute.exclude_kernel || counters->measures_waits ||
        counters->is_unhurried || !find_sampled_share(counters, total, &share))
        return;
    double missed = total * (1 - share);
    if (missed >= LEAST_KERNEL_TIME && missed >= total * LEAST_KERNEL_PERCENT / 100)
        us_warn(warner,
                "about %.0f%% of the processor time was spent in the kernel, and is left out; to "
                "sample it, be root, or set kernel.perf_event_paranoid to 1",
                100 * (1 - share));
}

/* ---- Work in step with the timer ---- */

/* BPF's timer runs on while the target sleeps, so it may always hit periodic work, or never. */
static void warn_of_lockstep(const struct counters *counters, struct totals totals,
                             const struct warner *warner)
{
    const struct perf_event_attr *attribute = &counters->events.items->attribute;
    const struct tally *tally = &counters->tally;
    double period = period_of(attribute);
    bool is_comparable =
        counters->is_tracking_only && follows_tasks(counters) && counters->events.count == 1 &&
        is_clock(attribute) && !attribute->exclude_kernel && !attribute->exclude_user &&
        !counters->may_have_duplicates && !tally->has_scaled && !tally->privileged_execs;
    if (!is_comparable || period < (double)ROUND_PERIOD || (uint64_t)period % ROUND_PERIOD)
        return;
    double expected = (double)totals.running_time / period, taken = (double)tally->samples;
    /* The kernel's count may end before an exit does. */
    double excess = taken - (double)tally->without_user - expected, lack = expected - taken;
    double gap = MAX(excess, lack);
    if ((excess > expected / 2 || lack > expected / 3) && gap * period > LEAST_MISSED_TIME &&
        gap * gap > CHANCE_DEVIATIONS * CHANCE_DEVIATIONS * MAX(expected, 1))
        us_warn(warner,
                "the samples weigh %.0f ms, but the target ran for %.0f ms: its work may be in "
                "step with the timer; choose a rate that is not round, such as -F 997",
                milliseconds(taken * period), milliseconds((double)totals.running_time));
}

/* ---- No samples at all ---- */

static void explain_silent_clock(const struct counters *counters, double time,
                                 const struct warner *warner)
{
    const struct live_event *event = counters->events.items;
    double period = period_of(&event->attribute);
    bool is_partial = event->attribute.exclude_kernel || event->attribute.exclude_user;
    double thread_count = (double)(counters->tasks.count + counters->tally.forks);
    if (time < period)
        us_warn(warner,
                "no samples: the target ran for %.3g ms, which is less than the period of %.4g ms",
                milliseconds(time), milliseconds(period));
    else if (is_partial && time > period * (LEAST_MISSED_PERIODS + thread_count))
        us_warn(warner, "no samples: the target ran for %.0f ms, but %s, where %s takes none",
                milliseconds(time),
                event->attribute.exclude_kernel ? "in the kernel" : "in user code", event->name);
    else if (counters->is_tracking_only || !follows_tasks(counters))
        us_warn(warner, "no samples: the target ran for %.3g ms, but never when %s took one",
                milliseconds(time), event->name);
    else
        us_warn(warner,
                "no samples: the target ran for %.3g ms, but no thread ran for a period of %.4g ms "
                "on one processor%s",
                milliseconds(time), milliseconds(period),
                !is_partial                       ? ""
                : event->attribute.exclude_kernel ? " and was then in user code"
                                                  : " and was then in the kernel");
}

static void explain_no_samples(const struct counters *counters, struct totals totals,
                               const struct warner *warner)
{
    const struct live_event *event = counters->events.items;
    if (counters->is_delayed)
        us_warn(warner, "no samples: the recording ended before the delay did");
    else if (counters->skips_running)
        us_warn(warner, "no samples: the target never waited");
    else if (!totals.running_time && counters->tracks_processors) /* It is known only in ticks. */
        us_warn(warner, "no samples: the target ran too briefly for one, and never waited");
    else if (!totals.running_time && totals.tracked_time && counters->scope == SCOPE_PROCESSES &&
             counters->cpus.count < counters->rings.count)
        us_warn(warner, "no samples: the target ran only on other processors than those of -C");
    else if (!totals.running_time)
        us_warn(warner, "no samples: the target never ran on %s",
                counters->cpus.count < counters->rings.count ? "the processors of -C"
                                                             : "a processor");
    else if (counters->is_tracking_only && !follows_tasks(counters) &&
             !is_in_first_namespace("pid", FIRST_PID_NAMESPACE))
        us_warn(warner, "no samples: BPF samples only the processes of this pid namespace, and "
                        "met none; try --source perf");
    else if (is_clock(&event->attribute))
        explain_silent_clock(counters, (double)totals.running_time, warner);
    else if (totals.count)
        us_warn(warner, "no samples: %s occurred too seldom to fill a period", event->name);
    else /* A dummy in the event's place has not counted it. */
        us_warn(warner, "no samples: %s never occurred%s%s", event->name,
                event->attribute.exclude_kernel ? " in user code, and the kernel is not sampled"
                                                : "",
                counters->is_tracking_only ? ", or it occurred too seldom to fill a period" : "");
}

/* ---- Children that were left out ---- */

static size_t count_older_children(const struct counters *counters)
{
    struct map targets = {0};
    struct text contents = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < counters->tasks.count; i++)
        has_memory = us_map_put(&targets, (uint32_t)counters->tasks.items[i].pid, &targets);
    size_t count = 0;
    for (size_t i = 0; i < counters->older_processes.capacity; i++) {
        const struct map_slot *slot = &counters->older_processes.slots[i];
        if (!slot->value)
            continue;
        struct task_stat stat = read_task_stat((int32_t)slot->key, (int32_t)slot->key, &contents);
        count += stat.state != 'Z' && us_map_get(&targets, (uint32_t)stat.parent);
    }
    us_map_free(&targets);
    us_text_free(&contents);
    return count;
}

static void warn_of_older_children(const struct counters *counters, struct totals totals,
                                   const struct warner *warner)
{
    if (!counters->leaves_children || counters->is_delayed ||
        MAX(totals.running_time, totals.tracked_time) >
            (monotonic_time() - counters->start_time) / 100 * MOST_IDLE_PERCENT)
        return;
    size_t count = count_older_children(counters);
    if (count)
        us_warn(warner,
                "the target was nearly idle, and its %zu older child process%s not sampled; "
                "add --children",
                count, count == 1 ? " was" : "es were");
}

void us_warn_of_shortfall(const struct counters *counters, const struct warner *warner)
{
    if (counters->is_from_exec && !counters->tally.has_exec)
        return; /* The command could not be run. */
    struct totals totals = us_read_totals(counters, 0, counters->opened.count);
    totals.count -= counters->at_start.count;
    totals.running_time -= counters->at_start.running_time;
    totals.tracked_time -= counters->at_start.tracked_time;
    if (counters->tracks_processors)
        totals.running_time = totals.tracked_time = estimate_running_time(counters);
    bool loses_privileged = follows_tasks(counters) && !counters->tracks_processors;
    uint64_t privileged = loses_privileged ? counters->tally.privileged_execs : 0;
    if (privileged)
        us_warn(warner,
                "%" PRIu64 " process%s not sampled after running a privileged program, such as a "
                "setuid one; as root, -G or -a would sample it",
                privileged, privileged == 1 ? " was" : "es were");
    if (!warn_of_brief_threads(counters, totals, warner) && !counters->tally.samples &&
        !totals.lost && !privileged && !counters->is_unhurried)
        explain_no_samples(counters, totals, warner);
    warn_of_kernel_time(counters, totals, warner);
    warn_of_lockstep(counters, totals, warner);
    warn_of_older_children(counters, totals, warner);
}
