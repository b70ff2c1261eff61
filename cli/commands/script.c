#include <stdlib.h>

#include "reading/reading.h"

enum {
    FLAG_OPTION = 1 << 10, /* Plus the flag that it sets. */
};

static bool write_script(unspool_recording *recording, const void *options, unspool_write_fn *write,
                         void *context, unspool_error *error)
{
    return unspool_recording_write_script(recording, options, write, context, error);
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        READING_LONG_OPTIONS,
        {"fields", required_argument, NULL, 'F'},
        {"hide-call-graph", no_argument, NULL, 'G'},
        {"header", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_HEADER},
        {"ns", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_NANOSECONDS},
        {"show-task-events", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_TASK_EVENTS},
        {"show-mmap-events", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_MMAP_EVENTS},
        {"show-switch-events", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_SWITCH_EVENTS},
        {"show-lost-events", no_argument, NULL, FLAG_OPTION + UNSPOOL_SCRIPT_LOST_EVENTS},
        {0},
    };
    struct reading reading = {.command = &script_command};
    unspool_script_options options = {.size = sizeof options};
    char *fields = NULL;
    for (int option;
         (option = next_reading_option(&reading, argc, argv, READING_SHORT_OPTIONS "F:G",
                                       long_options)) != -1;) {
        if (option == 'F')
            options.fields = fields = extend_list(fields, optarg);
        else if (option == 'G')
            options.flags |= UNSPOOL_SCRIPT_NO_STACKS;
        else
            options.flags |= (unsigned)option - FLAG_OPTION;
    }
    int status = convert_recording(&reading, write_script, &options, "-");
    free(fields);
    return status;
}

const struct command script_command = {
    .name = "script",
    .summary = "print a perf recording's samples and stacks, as 'perf script' does",
    .help =
        "Usage: unspool script [OPTION...]\n"
        "Prints each sample of a perf recording with its stack, as 'perf script' does.\n\n"
        "  -F, --fields LIST      the fields to show, or +FIELD and -FIELD to change the usual:\n"
        "                         comm pid tid cpu time period event ip sym symoff dso dsoff\n"
        "                         srcline trace\n"
        "  -G, --hide-call-graph  show one line a sample\n"
        "      --header           begin with what the recording says of itself\n"
        "      --ns               show times to the nanosecond\n"
        "      --show-task-events, --show-mmap-events, --show-switch-events, --show-lost-events\n"
        "                         also show these records\n" READING_OPTIONS_HELP,
    .run = run,
};
