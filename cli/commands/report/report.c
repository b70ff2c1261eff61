/* unspool report: where a recording's weight is, as text. */
#include "report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_EVENT = FIRST_VIEWER_OPTION,
    OPTION_JSON,
    OPTION_CALLS,
    OPTION_SOURCE,
    OPTION_FULL_PATHS,
    OPTION_EXACT_WEIGHTS,
    OPTION_COLOR,
    OPTION_IGNORED,
};

struct report {
    struct reading reading;
    struct profile_choice choice;
    struct view view;
    bool is_json, wants_call_graph;
    const char *calls_of, *source_of; /* Functions, as the user has typed them. */

    unspool_profile *profile, *lines;
};

/* ---- The command line ---- */

/* perf lets some options take their value from the next word, or do without. */
static const char *take_optional_value(int argc, char **argv)
{
    return optarg ? optarg : optind < argc && *argv[optind] != '-' ? argv[optind++] : "";
}

static void take_option(struct report *report, int option)
{
    if (option == OPTION_EVENT)
        report->choice.options.event = optarg;
    else if (option == OPTION_CALLS)
        report->calls_of = optarg;
    else if (option == OPTION_SOURCE)
        report->source_of = optarg;
    else if (option == 't')
        report->view.separator = optarg;
    report->is_json |= option == OPTION_JSON;
    report->view.shows_paths |= option == OPTION_FULL_PATHS;
    report->view.shows_exact_weights |= option == OPTION_EXACT_WEIGHTS || option == 't';
    report->reading.shared.quiet |= option == 'q';
}

static void read_options(struct report *report, int argc, char **argv)
{
    static const struct option long_options[] = {
        READING_LONG_OPTIONS,
        SHAPING_LONG_OPTIONS,
        VIEW_LONG_OPTIONS,
        {"children", no_argument, NULL, OPTION_SORT_BY_TOTAL},
        {"function", required_argument, NULL, OPTION_CALLS},
        {"source", required_argument, NULL, OPTION_SOURCE},
        {"json", no_argument, NULL, OPTION_JSON},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"guest", required_argument, NULL, OPTION_GUEST},
        {"stitch", no_argument, NULL, OPTION_STITCH},
        {"field-separator", required_argument, NULL, 't'},
        {"full-source-path", no_argument, NULL, OPTION_FULL_PATHS},
        /* More of perf's, which scripts pass. */
        {"fields", required_argument, NULL, 's'},
        {"call-graph", optional_argument, NULL, 'g'},
        {"stdio-color", optional_argument, NULL, OPTION_COLOR},
        {"show-total-period", no_argument, NULL, OPTION_EXACT_WEIGHTS},
        {"header", no_argument, NULL, OPTION_IGNORED},
        {"no-header", no_argument, NULL, OPTION_IGNORED},
        {"demangle", no_argument, NULL, OPTION_IGNORED},
        {0},
    };
    static const char short_options[] = READING_SHORT_OPTIONS VIEW_SHORT_OPTIONS "g::t:qF:d:S:";
    for (int option; (option = next_reading_option(&report->reading, argc, argv, short_options,
                                                   long_options)) != -1;) {
        option = option == 'F'   ? 's'
                 : option == 'd' ? OPTION_MODULES
                 : option == 'S' ? OPTION_FUNCTIONS
                                 : option;
        if (option == 'g')
            report->wants_call_graph =
                strncmp(take_optional_value(argc, argv), "none", strlen("none")) != 0;
        else if (option == OPTION_COLOR)
            take_optional_value(argc, argv);
        else if (!take_view_option(&report->view, &report_command, option) &&
                 !take_profile_option(&report->choice, &report_command, option))
            take_option(report, option);
    }
    const char *name = report->calls_of ? report->calls_of : report->source_of;
    if (report->calls_of && report->source_of)
        exit(usage_error(&report_command, "give --function or --source, not both"));
    if (name && !*name)
        exit(usage_error(&report_command, "the function's name is empty"));
    settle_view(&report->view);
    if (name && report->view.keys != FUNCTION_KEYS)
        exit(usage_error(&report_command, "one function cannot be grouped by --sort"));
    if (report->wants_call_graph && !name)
        warn_user(&report->reading.shared,
                  "-g draws no trees here; --function NAME shows one function's calls");
    report->view.hides_total &= !report->is_json; /* JSON has every row and field. */
}

/* ---- Reading ---- */

/* A writer_fn that writes nothing. Its options point to the report, which gets the profiles. */
static bool add_up(unspool_recording *recording, const void *options, unspool_write_fn *write,
                   void *context, unspool_error *error)
{
    (void)write;
    (void)context;
    struct report *report = *(struct report *const *)options;
    bool needs_lines = report->source_of || (report->view.keys & UNSPOOL_GROUP_BY_FILE);
    unspool_profiler_options wanted = profiler_options_for(
        &report->choice, UNSPOOL_PROFILER_AWAIT_LOGS | (needs_lines ? UNSPOOL_PROFILER_LINES : 0));
    unspool_profiler *profiler = unspool_profiler_new(recording, &wanted, error);
    if (profiler && unspool_profiler_feed(profiler, 0, error) == UNSPOOL_FEEDING_ENDED)
        report->profile = report->calls_of
                              ? unspool_profiler_copy_profile(profiler, error)
                              : unspool_profiler_copy_groups(profiler, report->view.keys, error);
    if (report->profile && report->source_of)
        report->lines = unspool_profiler_copy_groups(profiler, LINE_KEYS, error);
    unspool_profiler_free(profiler);
    return report->source_of ? report->lines != NULL : report->profile != NULL;
}

/* ---- Printing ---- */

static size_t most_rows(const struct report *report, struct terminal_size terminal)
{
    if (report->view.most_rows || !terminal.height)
        return report->view.most_rows;
    size_t room = room_for_rows(terminal);
    return report->calls_of ? room / 2 : room;
}

static int print_report(const struct report *report)
{
    const struct view *view = &report->view;
    const char *name = report->calls_of ? report->calls_of : report->source_of;
    const unspool_function *function = name ? find_function(report->profile, name, view) : NULL;
    if (name && !function)
        return EXIT_FAILED;
    bool is_plain = view->is_plain || view->separator || report->is_json;
    struct terminal_size terminal =
        is_plain ? (struct terminal_size){0} : size_of_terminal(STDOUT_FILENO);
    size_t most = most_rows(report, terminal);
    struct rows rows;
    if (!(report->lines ? choose_lines(&rows, report->lines, function)
          : function    ? choose_calls(&rows, report->profile, function, view, most)
                        : choose_rows(&rows, report->profile, view, most)))
        return fail("out of memory");
    if (!name && !rows.count && report->profile->total && (view->modules || view->functions))
        inform_user(&report->reading.shared,
                    "no row is left; --dsos and --symbols take whole names, as the table has them");

    bool is_printed = true;
    if (report->is_json)
        print_json_report(&rows, report->lines ? LINE_KEYS : view->keys);
    else if (report->lines)
        is_printed = print_source(&rows, function, &report->reading.shared, terminal.width);
    else
        is_printed = print_rows(&rows, view, heading_of(rows.profile).text, stdout, terminal.width);
    if (is_printed && rows.left_out && !view->most_rows)
        print_line(stdout, terminal.width, "%zu more; --limit 0 shows all", rows.left_out);
    free(rows.items);
    return is_printed ? finish_stdout() : EXIT_FAILED;
}

static int run(int argc, char **argv)
{
    struct report report = {.reading = {&report_command, .prints_at_end = true}};
    read_options(&report, argc, argv);
    int status = convert_recording(&report.reading, add_up, &(struct report *){&report}, "-");
    if (!status)
        status = print_report(&report);
    unspool_profile_free(report.profile);
    unspool_profile_free(report.lines);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "show a recording's hottest functions, callers and lines",
    /* clang-format off */
    .help =
        "Usage: unspool report [OPTION...]\n"
        "Shows where a recording's weight is: in each function itself (self), and in it with all\n"
        "that it calls (total). A terminal gets the rows that fit, and a pipe gets all, uncut.\n\n"
        "      --function NAME    show the callers and callees of this function\n"
        "      --source NAME      show its source, with the weight of each line\n"
        "      --json             print JSON, with exact weights\n"
        "      --children         order by total, as does --sort total\n"
        VIEW_OPTIONS_HELP
        "  -t, --field-separator S\n"
        "                         part the columns by S, with no padding and exact weights\n"
        "      --full-source-path\n"
        "                         show the whole paths of sources and modules\n"
        "      --show-total-period\n"
        "                         show exact weights\n"
        "  -d, -S, -q             the same as --dsos, --symbols and --quiet\n"
        "  -F, --fields KEYS      the same as --sort\n"
        "  -g, --call-graph, --header, --no-header, --demangle, --stdio-color\n"
        "                         accepted, as by perf, and ignored\n"
        "      --event NAME       the event to use (the first)\n"
        "      --guest FILE       keep only the frames of this wasm module; may be repeated\n"
        "      --stitch           continue cut stacks from other samples, where they all agree\n"
        SHAPING_OPTIONS_HELP READING_OPTIONS_HELP,
    /* clang-format on */
    .run = run,
};
