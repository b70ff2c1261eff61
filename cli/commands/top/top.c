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

#include "commands/record/options.h"
#include "sampling/jit_names.h"

enum {
    OPTION_WINDOW = FIRST_VIEWER_OPTION,
    OPTION_ITERATIONS,
};

enum {
    DEFAULT_FREQUENCY = 99,
    DEFAULT_WINDOW_SECONDS = 10,
    MOST_SECONDS = 3600,
    SNAPSHOT_ROWS = 20,
    MEMORY_BUDGET = 256 << 20,
};

struct top {
    struct plan plan;
    double interval_seconds;
    unsigned long iterations_left; /* 0 for no end. */
    bool saves_at_end;

    struct child child;
    struct kept_output output;
    unspool_sampler *sampler;
    struct feeder feeder;
    struct screen screen;
    int bell, timer;

    bool had_screen, has_screen;
    bool is_quitting;       /* The screen is gone, and we wait for the feeder and the command. */
    bool has_ended_command; /* So its exit status says nothing. */
    bool has_output_failed; /* Or nobody reads the snapshots any more. */
    bool has_counted_down, has_new_output;
    int status;
    size_t warnings_shown;
    char last_saving[LONGEST_MESSAGE];
};

/* ---- The command line ---- */

static double seconds_argument(const char *option, const char *text)
{
    double seconds;
    if (!parse_duration(text, &seconds) || seconds < 0.05 || seconds > MOST_SECONDS)
        exit(usage_error(&top_command, "%s takes seconds from 0.05 to %d, not '%s'", option,
                         MOST_SECONDS, text));
    return seconds;
}

static void settle_saving(struct top *top)
{
    struct profile_choice *choice = &top->plan.choice;
    top->saves_at_end = choice->output != NULL;
    choice->output = choice->output ? choice->output : "unspool-top.html";
    if (strcmp(choice->output, "-") == 0)
        exit(usage_error(&top_command, "-o takes a file, as the table goes to standard output"));
    choose_format(choice, &top_command, "data");
    if (strcmp(choice->options.format, "data") == 0)
        exit(usage_error(&top_command, "-o must end in .html, .svg, .folded, .pb.gz or .json"));
}

static void read_options(struct top *top, int argc, char **argv)
{
    static const struct option long_options[] = {
        NAMING_LONG_OPTIONS,
        SHAPING_LONG_OPTIONS,
        SAMPLING_LONG_OPTIONS,
        VIEW_LONG_OPTIONS,
        {"interval", required_argument, NULL, 'd'},
        {"window", required_argument, NULL, OPTION_WINDOW},
        {"iterations", required_argument, NULL, OPTION_ITERATIONS},
        {"output", required_argument, NULL, 'o'},
        {0},
    };
    struct plan *plan = &top->plan;
    struct screen *screen = &top->screen;
    double window = DEFAULT_WINDOW_SECONDS;
    top->interval_seconds = 1;
    for (int option; (option = next_option(&top_command, argc, argv,
                                           SAMPLING_SHORT_OPTIONS VIEW_SHORT_OPTIONS "d:o:",
                                           long_options, &plan->reading.shared)) != -1;) {
        if (option == 'd')
            top->interval_seconds = seconds_argument("--interval", optarg);
        else if (option == OPTION_WINDOW)
            window = seconds_argument("--window", optarg);
        else if (option == OPTION_ITERATIONS)
            top->iterations_left =
                number_argument(&top_command, "--iterations", optarg, 1, INT32_MAX);
        else if (!take_reading_option(&plan->reading, option) &&
                 !take_profile_option(&plan->choice, &top_command, option) &&
                 !take_view_option(&screen->view, &top_command, option))
            take_sampling_option(plan, option);
    }
    plan->is_system_wide |= optind == argc && !has_target(plan);
    settle_sampling(plan, argv, optind < argc);
    settle_view(&screen->view);
    settle_saving(top);
    /* A tracepoint still counts every hit. */
    if (!plan->sampling.frequency && !plan->sampling.period && !plan->sampling.events)
        plan->sampling.frequency = DEFAULT_FREQUENCY;
    size_t intervals = (size_t)(window / top->interval_seconds + 0.5);
    if (intervals > MOST_INTERVALS)
        exit(usage_error(&top_command, "--window may hold at most %d intervals", MOST_INTERVALS));
    top->feeder.most_intervals = intervals ? intervals : 1;
    top->feeder.orders.keys = screen->orders.keys = screen->view.keys;
}

static bool can_have_screen(const struct top *top)
{
    if (top->screen.view.is_plain || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return false;
    const char *reason = check_terminal();
    if (reason)
        warn_user(&top->plan.reading.shared, "printing snapshots, as there is no screen: %s",
                  reason);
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

/* Those that the screen shows are printed again after it. */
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
        top->has_counted_down = top->iterations_left && !--top->iterations_left;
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
    double seconds = top->interval_seconds;
    struct timespec step = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    top->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return top->timer >= 0 &&
           timerfd_settime(top->timer, 0, &(struct itimerspec){step, step}, NULL) == 0;
}

/* The screen is gone, so what it last showed is printed. */
static int finish(struct top *top)
{
    if (top->saves_at_end && !top->had_screen) {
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
    if (*saving && !top->plan.reading.shared.quiet)
        print_line(stderr, 0, "unspool: %s", saving);
    return top->status;
}

static int profile(struct top *top, unspool_recording *recording)
{
    unspool_profiler_options options =
        profiler_options_for(&top->plan.choice, UNSPOOL_PROFILER_WRITABLE);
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
    if (!status && !top->has_output_failed && !top->plan.reading.shared.quiet)
        print_summary(&top->plan.reading, recording);
    unspool_profiler_free(top->feeder.profiler);
    return status;
}

static int sample(struct top *top)
{
    struct reading *reading = &top->plan.reading;
    if ((top->bell = catch_signals(top->child.pid)) < 0)
        return fail("cannot wait for signals: %s", strerror(errno));
    divert_warnings(keep_warning, &top->feeder);
    int status = start_sampler(&top->plan, &top->sampler);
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

static int run(int argc, char **argv)
{
    static struct top top = {
        .plan.reading.command = &top_command,
        .output.descriptor = -1,
        .feeder = {.saving = &top.plan.choice,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .has_orders = PTHREAD_COND_INITIALIZER},
    };
    read_options(&top, argc, argv);
    top.had_screen = top.has_screen = can_have_screen(&top);
    /* With no screen, a failure to save would show only when the samples are lost. */
    if (top.saves_at_end && !top.has_screen && !check_saving(&top.plan.choice)) {
        free_plan(&top.plan);
        return EXIT_FAILED;
    }
    if (optind < argc && wants_jit_names(&top.plan))
        ask_for_jit_names(&top.child, argv + optind, &top.plan.reading.shared);
    if (optind < argc && !fork_command(&top.child, argv + optind, top.has_screen, &top.output)) {
        free_plan(&top.plan);
        return EXIT_FAILED;
    }
    aim_at_command(&top.plan, top.child.pid);

    struct reading *reading = &top.plan.reading;
    int status =
        (reading->options.locator = make_locator(&reading->shared)) ? sample(&top) : EXIT_FAILED;
    clear_jit_files(false);
    top.has_screen = false;
    show_warnings(&top);
    unspool_locator_free(reading->options.locator);
    free_screen(&top.screen);
    free_plan(&top.plan);
    forget_command();
    int commands_status = finish_child(&top.child, status);
    return top.has_ended_command ? status : commands_status;
}

const struct command top_command = {
    .name = "top",
    .summary = "show the hottest functions of running programs, live",
    /* clang-format off */
    .help =
        "Usage: unspool top [OPTION...] [-p PID | -t TID | -u USER | -G NAME | -a]\n"
        "       unspool top [OPTION...] [--] COMMAND [ARGUMENT...]\n"
        "Shows the table of 'unspool report' for the last few seconds, by default of every\n"
        "process. To a pipe it prints snapshots. Quitting ends the command.\n"
        "Keys: q quits, the arrows move, Enter opens a function's callers and Esc goes back,\n"
        "/ filters, s sorts, g groups, p pauses, w saves the stacks and z forgets them.\n\n"
        "  -d, --interval TIME    refresh this often, in seconds or as in 1m (1)\n"
        "      --window TIME      show so much of the past (10)\n"
        "      --iterations N     quit after N intervals\n"
        "  -o, --output OUT       what w saves (unspool-top.html), in a format of export but .data.\n"
        "                         With no screen, it is saved at the end. No file is replaced\n"
        VIEW_OPTIONS_HELP
        "  -F, --freq N           take N samples a second (99; with -e, as record does)\n"
        SAMPLING_OPTIONS_HELP SHAPING_OPTIONS_HELP NAMING_OPTIONS_HELP,
    /* clang-format on */
    .run = run,
};
