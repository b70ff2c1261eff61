/*
 * unspool agent: samples without end. The sampler's thread drains the kernel's buffers, the
 * feeder's unwinds and names, and this one keeps the time, the budget and the folder.
 */
#include "agent.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "commands/agent/otlp/sender.h"

struct agent {
    struct agent_options options;
    int signals; /* A signalfd. */
    unspool_sampler *sampler;
    struct interval_feeder feeder;
    struct budget budget;
    struct otlp_sender *sender; /* NULL unless it was asked for. */
    uint64_t reported_losses;
    double reported_at[2]; /* The last time, and the one before. */
};

/* ---- Running ---- */

/* Intervals end at whole multiples of their length, so that those of a fleet line up. */
static int64_t number_of_interval(const struct agent *agent, double *seconds_left)
{
    double now = seconds_by_clock(CLOCK_REALTIME), length = agent->options.interval;
    int64_t number = (int64_t)(now / length);
    *seconds_left = (double)(number + 1) * length - now;
    return number;
}

static void take_signal(struct agent *agent)
{
    struct signalfd_siginfo signal;
    if (read(agent->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGUSR1)
        order_feeder(&agent->feeder, ORDER_END_INTERVAL);
    else
        unspool_sampler_stop(agent->sampler);
}

static void report_losses(struct agent *agent)
{
    /* Samples that are shed as an interval ends are counted in the next. */
    double since = agent->reported_at[1];
    agent->reported_at[1] = agent->reported_at[0];
    agent->reported_at[0] = seconds_by_clock(CLOCK_MONOTONIC);
    const struct budget *budget = &agent->budget;
    uint64_t lost = agent->feeder.lost_count - agent->reported_losses;
    if (!lost)
        return;
    agent->reported_losses += lost;
    warn_user(&agent->options.plan.reading.shared, "%" PRIu64 " %s %s", lost,
              lost == 1 ? "sample was" : "samples were",
              budget->lacked_memory_at > since ? "shed to stay within --max-memory"
              : budget->lacked_cpu_at > since
                  ? "shed to stay within --max-cpu"
                  : "lost, as they came faster than they could be read");
}

static void store_finished_intervals(struct agent *agent)
{
    collect_intervals(&agent->feeder, &agent->options.folder);
    report_losses(agent);
    if (store_intervals(&agent->options.folder))
        wake_otlp_sender(agent->sender);
}

/* Returns once the last interval is stored. */
static void tend(struct agent *agent)
{
    double seconds_left;
    int64_t open_interval = number_of_interval(agent, &seconds_left);
    start_budget(&agent->budget, &agent->options);
    while (!agent->feeder.has_ended) {
        struct verdict verdict = check_budget(&agent->budget);
        unspool_sampler_shed(agent->sampler, verdict.sheds);
        int64_t interval = number_of_interval(agent, &seconds_left);
        unsigned orders = (interval != open_interval ? ORDER_END_INTERVAL : 0U) |
                          (verdict.frees_memory ? ORDER_FREE_MEMORY : 0U);
        open_interval = interval;
        if (orders)
            order_feeder(&agent->feeder, orders);

        struct pollfd watched[] = {{agent->signals, POLLIN, 0}, {agent->feeder.news, POLLIN, 0}};
        double wait = seconds_left < verdict.next_check ? seconds_left : verdict.next_check;
        poll(watched, sizeof watched / sizeof *watched, (int)(wait * 1000) + 1);
        if (watched[0].revents)
            take_signal(agent);
        if (watched[1].revents)
            store_finished_intervals(agent);
    }
    store_finished_intervals(agent);
}

/* ---- Starting. These return the exit status. ---- */

static void announce(const struct agent *agent)
{
    const struct reading *reading = &agent->options.plan.reading;
    inform_user(
        &reading->shared, "writing intervals to %s; sampling through %s%s",
        agent->options.folder.path,
        reading->source == SOURCE_BPF ? "BPF" : "perf events, not BPF: ", reading->why_not_bpf);
}

static int profile(struct agent *agent)
{
    struct reading *reading = &agent->options.plan.reading;
    struct interval_feeder *feeder = &agent->feeder;
    const unspool_recording_options opening = {.size = sizeof opening,
                                               .locator = reading->options.locator,
                                               .demangle = demangle_for_profile,
                                               .warn = print_new_warning,
                                               .warn_context = &reading->shared,
                                               .jobs = 1};
    const unspool_profiler_options profiling = {.size = sizeof profiling,
                                                .memory_budget = agent->options.most_memory / 2,
                                                .flags = UNSPOOL_PROFILER_WRITABLE};
    unspool_error error;
    feeder->most_memory = agent->options.most_memory;
    feeder->recording = unspool_recording_from_descriptor(
        "the agent's samples", unspool_sampler_descriptor(agent->sampler), &opening, &error);
    if (!feeder->recording ||
        !(feeder->profiler = unspool_profiler_new(feeder->recording, &profiling, &error)))
        return fail("%s", error.message);
    if (!start_otlp_sender(agent->sender) || !start_interval_feeder(feeder))
        return EXIT_FAILED;
    announce(agent);
    tend(agent);
    join_interval_feeder(feeder);
    return feeder->failure.status ? fail("%s", feeder->failure.message) : EXIT_DONE;
}

/* Every later thread inherits the mask, so the signals come only through the descriptor. */
static int catch_signals(struct agent *agent)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGUSR1);
    struct sigaction hang_up;
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) /* As by nohup. */
        sigaddset(&caught, SIGHUP);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    signal(SIGXFSZ, SIG_IGN); /* The write fails instead, as on a full disk. */
    agent->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    return agent->signals < 0 ? fail("cannot catch signals: %s", strerror(errno)) : EXIT_DONE;
}

/* Undoes main()'s settings, which trade memory for speed. */
static void keep_heap_small(void)
{
#ifdef M_TOP_PAD
    mallopt(M_TOP_PAD, 128 << 10);
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_ARENA_MAX, 1);
#endif
}

int run_agent(int argc, char **argv)
{
    static struct agent agent;
    struct plan *plan = &agent.options.plan;
    read_agent_options(&agent.options, argc, argv);
    keep_heap_small();
    int status = catch_signals(&agent);
    if (!status && agent.options.otlp.url && !(agent.sender = new_otlp_sender(&agent.options)))
        status = EXIT_FAILED;
    if (!status && !(open_folder(&agent.options.folder) &&
                     (plan->reading.options.locator = make_locator(&plan->reading.shared))))
        status = EXIT_FAILED;
    if (!status)
        status = start_sampler(plan, &agent.sampler);
    if (!status)
        status = drop_privileges();
    if (!status)
        status = profile(&agent);

    unspool_profiler_free(agent.feeder.profiler);
    unspool_recording_close(agent.feeder.recording);
    unspool_sampler_free(agent.sampler);
    finish_otlp_sender(agent.sender);
    unspool_locator_free(plan->reading.options.locator);
    free_plan(plan);
    return close_folder(&agent.options.folder) ? status : EXIT_FAILED;
}
