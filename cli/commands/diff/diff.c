/* unspool diff: what grew and what shrank from one profile to another. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "diff.h"
#include "reading/reading.h"

enum {
    OPTION_FAIL_OVER = FIRST_PROFILER_OPTION,
    OPTION_EVENT,
    OPTION_OLD_SINCE,
    OPTION_OLD_UNTIL,
};

struct diff {
    struct reading reading;
    struct reading old_times; /* Only its times count, and only if either is given. */
    unspool_difference_options options;
    bool has_gate;          /* --fail-over was given. */
    bool looks_just_before; /* One folder was given, and no time for the old profile. */
    const char *output, *format;
    const char *paths[2]; /* The old and the new. */
};

static void choose_graph_format(struct diff *diff)
{
    if (diff->format && !diff->output)
        exit(usage_error(&diff_command, "--format needs -o"));
    if (diff->format && strcasecmp(diff->format, "html") != 0 &&
        strcasecmp(diff->format, "svg") != 0)
        exit(usage_error(&diff_command, "--format takes html or svg, not '%s'", diff->format));
    if (!diff->output || diff->format)
        return;
    if (!ends_with(diff->output, ".html") && !ends_with(diff->output, ".svg"))
        exit(usage_error(&diff_command, "'%s' does not end in .html or .svg, so give --format",
                         diff->output));
    diff->format = ends_with(diff->output, ".svg") ? "svg" : "html";
}

static void add_path(struct diff *diff, const char *path)
{
    if (diff->paths[1])
        exit(usage_error(&diff_command, "name two profiles: the old and the new"));
    diff->paths[diff->paths[0] != NULL] = path;
}

/* One folder is compared with itself: by default, with as long a time just before. */
static void settle_one_folder(struct diff *diff)
{
    if (!diff->paths[0] || !diff->reading.since || strcmp(diff->paths[0], "-") == 0)
        exit(usage_error(&diff_command, "name two profiles: the old and the new; or the agent's "
                                        "folder, with --since"));
    diff->paths[1] = diff->paths[0];
    unspool_recording_options *old = &diff->old_times.options;
    uint64_t since = diff->reading.options.since, until = diff->reading.options.until;
    uint64_t now = unix_time_now(), end = until && until < now ? until : now;
    diff->looks_just_before = !old->since && !old->until;
    uint64_t length = end > since ? end - since : 0;
    if (!old->until)
        old->until = old->since ? old->since + length : since;
    if (!old->since)
        old->since = old->until > length ? old->until - length : 1;
}

static void read_options(struct diff *diff, int argc, char **argv)
{
    static const struct option long_options[] = {
        NAMING_LONG_OPTIONS,
        SHAPING_LONG_OPTIONS,
        INTERVAL_LONG_OPTIONS,
        {"input", required_argument, NULL, 'i'},
        {"old-since", required_argument, NULL, OPTION_OLD_SINCE},
        {"old-until", required_argument, NULL, OPTION_OLD_UNTIL},
        {"fail-over", required_argument, NULL, OPTION_FAIL_OVER},
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"comms", required_argument, NULL, OPTION_COMMS},
        {"stitch", no_argument, NULL, OPTION_STITCH},
        {0},
    };
    for (int option; (option = next_option(&diff_command, argc, argv, ":hi:o:c:", long_options,
                                           &diff->reading.shared)) != -1;) {
        if (option == 'i')
            add_path(diff, optarg);
        else if (option == 'o')
            diff->output = optarg;
        else if (option == OPTION_FORMAT)
            diff->format = optarg;
        else if (option == OPTION_EVENT)
            diff->options.event = optarg;
        else if (option == OPTION_OLD_SINCE)
            diff->old_times.since = optarg;
        else if (option == OPTION_OLD_UNTIL)
            diff->old_times.until = optarg;
        else if (option == OPTION_FAIL_OVER)
            diff->options.tolerated_percent =
                percent_argument(&diff_command, "--fail-over", optarg);
        else
            take_reading_option(&diff->reading, option == 'c' ? OPTION_COMMS : option);
        diff->has_gate |= option == OPTION_FAIL_OVER;
    }
    while (optind < argc)
        add_path(diff, argv[optind++]);
    diff->old_times.command = &diff_command;
    settle_times(&diff->old_times);
    settle_times(&diff->reading);
    if (!diff->paths[1])
        settle_one_folder(diff);
    if (strcmp(diff->paths[0], "-") == 0 && strcmp(diff->paths[1], "-") == 0)
        exit(usage_error(&diff_command, "only one profile can be standard input"));
    choose_graph_format(diff);
}

/* Gives the next recording to be opened its times. */
static void choose_times(struct diff *diff, const unspool_recording_options *both, bool is_old)
{
    const unspool_recording_options *old = &diff->old_times.options;
    const unspool_recording_options *times = is_old && (old->since || old->until) ? old : both;
    diff->reading.options.since = times->since;
    diff->reading.options.until = times->until;
}

/* Returns the exit status. */
static int compare(struct diff *diff, const struct destination *destination,
                   unspool_difference **difference)
{
    struct reading *reading = &diff->reading;
    unspool_recording *recordings[2] = {0};
    const unspool_recording_options both = reading->options;
    int status = EXIT_DONE;
    for (size_t i = 0; i < 2 && !status; i++) {
        choose_times(diff, &both, i == 0);
        bool is_standard_input = strcmp(diff->paths[i], "-") == 0;
        status = open_recording(reading, is_standard_input ? "standard input" : diff->paths[i],
                                is_standard_input ? STDIN_FILENO : -1, destination, &recordings[i]);
        if (status && i == 0 && diff->looks_just_before)
            fail("the old profile is of the time just before --since, unless --old-since is given");
    }
    if (!status) {
        unspool_error error;
        *difference = unspool_difference_new(recordings[0], recordings[1], &diff->options, &error);
        clear_progress();
        status = *difference ? EXIT_DONE : report_failure(reading, &error);
    }
    for (size_t i = 0; i < 2; i++) {
        if (!status && !reading->shared.quiet)
            print_summary(reading, recordings[i]);
        unspool_recording_close(recordings[i]);
    }
    return status;
}

/* Returns the exit status. */
static int write_graph(const struct diff *diff, unspool_difference *difference,
                       struct destination *destination)
{
    unspool_error error;
    if (unspool_difference_write(difference, diff->format, write_to_destination, destination,
                                 &error))
        return EXIT_DONE;
    return destination->failure ? report_failed_write(destination) : fail("%s", error.message);
}

static int run(int argc, char **argv)
{
    struct diff diff = {.reading = {&diff_command, .prints_at_end = true},
                        .options.size = sizeof diff.options};
    read_options(&diff, argc, argv);
    for (size_t i = 0; diff.output && i < 2; i++) {
        if (is_same_file(path_of_input(diff.paths[i]), diff.output))
            return fail("%s: the output would replace a profile", diff.output);
    }
    struct destination destination;
    unspool_difference *difference = NULL;
    int status = EXIT_FAILED;
    if (open_destination(&destination, diff.output ? diff.output : "-") &&
        (diff.reading.options.locator = make_locator(&diff.reading.shared)))
        status = compare(&diff, &destination, &difference);
    unspool_locator_free(diff.reading.options.locator);
    if (!status && diff.output)
        status = write_graph(&diff, difference, &destination);
    status = finish_destination(&destination, status);

    if (!status && !(diff.output && strcmp(diff.output, "-") == 0))
        status = print_changes(difference, diff.has_gate);
    if (!status && diff.has_gate)
        status =
            report_regressions(difference, diff.options.tolerated_percent, &diff.reading.shared);
    unspool_difference_free(difference);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what grew and what shrank between two profiles",
    /* clang-format off */
    .help =
        "Usage: unspool diff [OPTION...] OLD NEW\n"
        "       unspool diff [OPTION...] -i DIR --since TIME\n"
        "Compares two recordings or files of folded stacks, by the names of their functions.\n"
        "Each change is judged: 'noise' if sampling could explain it, 'drift' if the rest of the\n"
        "profile changed in step, as on a slower machine, and otherwise 'grew' or 'shrank'.\n\n"
        "  -i, --input DIR        compare a time in the agent's folder with as long a time before\n"
        "      --fail-over PCT    exit with 3 if a function's total grew by more than PCT percent\n"
        "                         of the old profile's total, beyond noise and drift\n"
        "  -o, --output OUT       also write a differential flame graph, to OUT.html or OUT.svg\n"
        "      --format F         html or svg, whatever the ending\n"
        "      --event NAME       the event to use (the first)\n"
        "  -c, --comms LIST       keep only the threads with these names\n"
        "      --stitch           continue cut stacks from other samples, where they all agree\n"
        INTERVAL_OPTIONS_HELP
        "      --old-since TIME   for the old profile, in place of --since\n"
        "      --old-until TIME   and of --until\n"
        SHAPING_OPTIONS_HELP NAMING_OPTIONS_HELP,
    /* clang-format on */
    .run = run,
};
