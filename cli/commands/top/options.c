/* The command line of unspool top. */
#include <stdlib.h>
#include <string.h>

#include "top.h"

enum {
    OPTION_WINDOW = FIRST_VIEWER_OPTION,
    OPTION_ITERATIONS,
};

enum {
    DEFAULT_FREQUENCY = 99,
    DEFAULT_WINDOW_SECONDS = 10,
    MOST_SECONDS = 3600,
};

static double seconds_argument(const char *option, const char *text)
{
    double seconds;
    if (!parse_duration(text, &seconds) || seconds < 0.05 || seconds > (double)MOST_SECONDS)
        exit(usage_error(&top_command, "%s takes seconds from 0.05 to %d, not '%s'", option,
                         MOST_SECONDS, text));
    return seconds;
}

static void settle_saving(struct top_options *options)
{
    struct profile_choice *choice = &options->plan.choice;
    options->saves_at_end = choice->output != NULL;
    choice->output = choice->output ? choice->output : "unspool-top.html";
    if (strcmp(choice->output, "-") == 0)
        exit(usage_error(&top_command, "-o takes a file, as the table goes to standard output"));
    choose_format(choice, &top_command, "data");
    if (strcmp(choice->options.format, "data") == 0)
        exit(usage_error(&top_command, "-o must end in .html, .svg, .folded, .pb.gz or .json"));
}

void read_top_options(struct top_options *options, int argc, char **argv)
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
    struct plan *plan = &options->plan;
    plan->reading.command = &top_command;
    double window = DEFAULT_WINDOW_SECONDS;
    options->interval_seconds = 1;
    for (int option; (option = next_option(&top_command, argc, argv,
                                           SAMPLING_SHORT_OPTIONS VIEW_SHORT_OPTIONS "d:o:",
                                           long_options, &plan->reading.shared)) != -1;) {
        if (option == 'd')
            options->interval_seconds = seconds_argument("--interval", optarg);
        else if (option == OPTION_WINDOW)
            window = seconds_argument("--window", optarg);
        else if (option == OPTION_ITERATIONS)
            options->iterations =
                number_argument(&top_command, "--iterations", optarg, 1, INT32_MAX);
        else if (!take_reading_option(&plan->reading, option) &&
                 !take_profile_option(&plan->choice, &top_command, option) &&
                 !take_view_option(&options->view, &top_command, option))
            take_sampling_option(plan, option);
    }
    plan->is_system_wide |= optind == argc && !has_target(plan);
    settle_sampling(plan, argv, optind < argc);
    settle_view(&options->view);
    settle_saving(options);
    /* With -e the sampler's own default holds, so that a tracepoint counts every hit. */
    if (!plan->sampling.frequency && !plan->sampling.period && !plan->sampling.events)
        plan->sampling.frequency = DEFAULT_FREQUENCY;
    size_t intervals = (size_t)(window / options->interval_seconds + 0.5);
    if (intervals > MOST_INTERVALS)
        exit(usage_error(&top_command, "--window may hold at most %d intervals", MOST_INTERVALS));
    options->most_intervals = intervals ? intervals : 1;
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
    .run = run_top,
};
