/* unspool top: the table of `report`, live. */
#include "top.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sampling/jit_names.h"

enum {
    SNAPSHOT_ROWS = 20,
    MEMORY_BUDGET = 256 << 20,
};

struct top {
    struct top_options options;

    struct child child;
    struct kept_output output;
    unspool_sampler *sampler;
    struct feeder feeder;
    struct screen screen;
    int bell, timer;

    bool had_screen, has_screen;
    bool is_quitting;       /* The screen is gone, and we wait for the feeder and the command. */
    bool has_ended_command; /* We have, so its exit status says nothing. */
    bool has_output_failed; /* Or nobody reads the snapshots any more. */
    bool has_counted_down, has_new_output;
    int status;
    uint64_t interval_count;
    size_t warnings_shown;
    char last_saving[LONGEST_MESSAGE];
};

static bool can_have_screen(const struct top *top)
{
    if (top->screen.view.is_plain || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return false;
    const char *reason = check_terminal();
    if (reason)
        warn_user(&top->options.plan.reading.shared,
                  "printing snapshots, as there is no screen: %s", reason);
    return !reason;
}

/* ---- Snapshots and messages ---- */

static void print_snapshot(struct top *top)
{
    const struct screen *screen = &top->screen;
    struct view view = screen->view;
    view.keys = screen->keys;
    size_t width = view.is_plain ? 0 : size_of_terminal(STDOUT_FILENO).width;
    struct rows rows;
    bool has_rows =
        choose_rows(&rows, screen->profile, &view, view.most_rows ? view.most_rows : SNAPSHOT_ROWS);
    if (!has_rows)
        fail("out of memory");
    bool is_printed =
        has_rows && print_rows(&rows, &view, heading_of_screen(screen).text, stdout, width);
    free(rows.items);
    if (!is_printed) {
        top->has_output_failed = true;
        top->status = EXIT_FAILED;
        return;
    }
    putchar('\n');
    if (fflush(stdout) != 0 || ferror(stdout)) {
        top->has_output_failed = true;
        top->status = finish_stdout();
    }
}

/* Warnings that the screen shows are printed again once it is closed. */
static void show_warnings(struct top *top)
{
    for (size_t count = count_warnings(&top->feeder); top->warnings_shown < count;) {
        const char *warning = top->feeder.warnings[top->warnings_shown++];
        if (top->has_screen)
            snprintf(top->screen.message, LONGEST_MESSAGE, "warning: %.1000s", warning);
        else
            print_line(stderr, 0, "unspool: warning: %s", warning);
    }
}

/* ---- The loop ---- */

static bool has_command_ended(const struct top *top)
{
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)top->child.pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           ended.si_pid;
}

static void close_screen(struct top *top)
{
    if (!top->has_screen)
        return;
    leave_terminal();
    top->has_screen = false;
    top->warnings_shown = 0;
}

static void quit(struct top *top)
{
    if (top->is_quitting)
        return;
    top->is_quitting = true;
    unspool_sampler_stop(top->sampler);
    if (top->child.pid && !has_command_ended(top)) {
        top->has_ended_command = true;
        signal_command(quitting_signal() ? quitting_signal() : SIGTERM);
        signal_command(SIGCONT);
    }
    close_screen(top);
}

static void take_keys(struct top *top)
{
    struct screen *screen = &top->screen;
    struct orders old = screen->orders, *new = &screen->orders;
    for (int key; !screen->wants_to_quit && (key = read_key()) != NO_KEY;)
        press_key(screen, key);
    if (new->keys != old.keys || new->is_paused != old.is_paused || new->forgets || new->saves)
        give_orders(&top->feeder, new);
}

static void end_interval(struct top *top)
{
    (void)!read(top->timer, &(uint64_t){0}, sizeof(uint64_t));
    if (top->has_new_output && !top->screen.orders.is_paused)
        copy_last_line(&top->output, top->screen.message);
    top->has_new_output = false;
    if (top->is_quitting)
        return;
    top->screen.orders.ends_interval = true;
    give_orders(&top->feeder, &top->screen.orders);
}

/* Returns whether the feeder has had its last sample. */
static bool follow_feeder(struct top *top)
{
    struct news news = take_news(&top->feeder);
    if (news.profile)
        show_profile(&top->screen, &news);
    if (*news.message) {
        memcpy(top->last_saving, news.message, sizeof news.message);
        memcpy(top->screen.message, news.message, sizeof news.message);
    }
    if (news.ends_interval && news.profile && !news.has_ended && !top->is_quitting) {
        top->has_counted_down = ++top->interval_count == top->options.iterations;
        if (!top->had_screen)
            print_snapshot(top);
    }
    if (news.failure.status || top->has_counted_down || top->has_output_failed)
        quit(top);
    show_warnings(top);
    return news.has_ended || news.failure.status;
}

/* Waits for something to happen, and sees to it. Returns whether the screen may have changed. */
static bool take_input(struct top *top)
{
    enum {
        BELL,
        TIMER,
        KEYBOARD,
        OUTPUT,
        WATCHED_COUNT
    };
    struct pollfd watched[WATCHED_COUNT] = {
        [BELL] = {top->bell, POLLIN, 0},
        [TIMER] = {top->timer, POLLIN, 0},
        [KEYBOARD] = {top->has_screen ? STDIN_FILENO : -1, POLLIN, 0},
        [OUTPUT] = {top->output.descriptor, POLLIN, 0},
    };
    poll(watched, WATCHED_COUNT, -1);
    unsigned events = take_events();
    bool has_hung_up = watched[KEYBOARD].revents & ~POLLIN;
    if (watched[KEYBOARD].revents && !has_hung_up)
        take_keys(top);
    if (watched[OUTPUT].revents)
        top->has_new_output |= read_output(&top->output);
    if (watched[TIMER].revents)
        end_interval(top);
    if ((events & EVENT_QUIT) || has_hung_up || top->screen.wants_to_quit)
        quit(top);
    if (events & EVENT_SUSPEND) {
        leave_terminal();
        suspend_with_command();
    }
    return events || watched[KEYBOARD].revents;
}

/* Until there are no more samples and the command has ended. A paused screen stays even then. */
static void watch(struct top *top)
{
    for (;;) {
        bool has_ended = follow_feeder(top);
        if (top->child.pid && has_command_ended(top))
            unspool_sampler_stop(top->sampler);
        else if (top->child.pid)
            has_ended = false;
        if (has_ended && !(top->has_screen && top->screen.orders.is_paused))
            return;
        if (top->has_screen)
            draw_screen(&top->screen);
        while (!take_input(top))
            continue;
    }
}

/* ---- Setting up and ending. These return the exit status. ---- */

static bool start_timer(struct top *top)
{
    double seconds = top->options.interval_seconds;
    struct timespec step = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    top->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return top->timer >= 0 &&
           timerfd_settime(top->timer, 0, &(struct itimerspec){step, step}, NULL) == 0;
}

/* The screen is gone, so what it last showed is printed. */
static int finish(struct top *top)
{
    if (top->options.saves_at_end && !top->had_screen) {
        top->screen.orders.saves = true;
        give_orders(&top->feeder, &top->screen.orders);
    }
    stop_feeder(&top->feeder);
    close_screen(top);
    replay_output(&top->output);
    struct news news = take_news(&top->feeder);
    if (news.profile)
        show_profile(&top->screen, &news);
    show_warnings(top);
    if (news.failure.status)
        return fail("%s", news.failure.message);
    if (!top->has_output_failed && (top->had_screen || !top->has_counted_down))
        print_snapshot(top);
    const char *saving = *news.message ? news.message : top->last_saving;
    if (news.has_failed_to_save)
        return fail("%s", saving);
    if (*saving && !top->options.plan.reading.shared.quiet)
        print_line(stderr, 0, "unspool: %s", saving);
    return top->status;
}

static int profile(struct top *top, unspool_recording *recording)
{
    unspool_profiler_options options =
        profiler_options_for(&top->options.plan.choice, UNSPOOL_PROFILER_WRITABLE);
    options.memory_budget = MEMORY_BUDGET;
    unspool_error error;
    if (!(top->feeder.profiler = unspool_profiler_new(recording, &options, &error)))
        return fail("%s", error.message);
    int status = EXIT_FAILED;
    if (!start_timer(top)) {
        fail("cannot make a timer: %s", strerror(errno));
    } else if (top->has_screen && !open_terminal()) {
        leave_terminal();
        fail("cannot set up the terminal; --stdio prints snapshots");
    } else if (start_feeder(&top->feeder)) {
        watch(top);
        status = finish(top);
    }
    if (!status && !top->has_output_failed && !top->options.plan.reading.shared.quiet)
        print_summary(&top->options.plan.reading, recording);
    unspool_profiler_free(top->feeder.profiler);
    return status;
}

static int sample(struct top *top)
{
    struct reading *reading = &top->options.plan.reading;
    if ((top->bell = catch_signals(top->child.pid)) < 0)
        return fail("cannot wait for signals: %s", strerror(errno));
    divert_warnings(keep_warning, &top->feeder);
    int status = start_sampler(&top->options.plan, &top->sampler);
    if (status)
        return status;
    reading->is_live = true;
    unspool_recording *recording = NULL;
    watch_jit_files();
    status = release_child(&top->child, (const char *const[]){NULL});
    if (!status)
        status = open_recording(reading, "the recording", unspool_sampler_descriptor(top->sampler),
                                NULL, &recording);
    if (!status)
        status = profile(top, recording);
    if (status)
        quit(top);
    unspool_recording_close(recording);
    unspool_sampler_free(top->sampler);
    return status;
}

int run_top(int argc, char **argv)
{
    static struct top top = {
        .output.descriptor = -1,
        .feeder = {.saving = &top.options.plan.choice,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .has_orders = PTHREAD_COND_INITIALIZER},
    };
    struct plan *plan = &top.options.plan;
    read_top_options(&top.options, argc, argv);
    top.screen.view = top.options.view;
    top.feeder.orders.keys = top.screen.orders.keys = top.options.view.keys;
    top.feeder.most_intervals = top.options.most_intervals;
    top.had_screen = top.has_screen = can_have_screen(&top);
    /* With no screen, a failure to save would show only when the samples are lost. */
    if (top.options.saves_at_end && !top.has_screen && !check_saving(&plan->choice)) {
        free_plan(plan);
        return EXIT_FAILED;
    }
    if (optind < argc && wants_jit_names(plan))
        ask_for_jit_names(&top.child, argv + optind, &plan->reading.shared);
    if (optind < argc && !fork_command(&top.child, argv + optind, top.has_screen, &top.output)) {
        free_plan(plan);
        return EXIT_FAILED;
    }
    aim_at_command(plan, top.child.pid);

    struct reading *reading = &plan->reading;
    int status =
        (reading->options.locator = make_locator(&reading->shared)) ? sample(&top) : EXIT_FAILED;
    clear_jit_files(false);
    top.has_screen = false;
    show_warnings(&top);
    unspool_locator_free(reading->options.locator);
    free_screen(&top.screen);
    free_plan(plan);
    forget_command();
    int commands_status = finish_child(&top.child, status);
    return top.has_ended_command ? status : commands_status;
}
