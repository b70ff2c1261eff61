#include <stdlib.h>

#include "reading.h"

enum {
    OPTION_HEADER = FIRST_READER_OPTION,
    OPTION_NANOSECONDS,
};

static bool write_script(unspool_recording *recording, const void *options, unspool_write_fn *write,
                         void *context, unspool_error *error)
{
    return unspool_recording_write_script(recording, options, write, context, error);
}

/* Each -F continues the one before. */
static char *add_fields(char *fields, const char *more)
{
    char *joined;
    if (asprintf(&joined, "%s,%s", fields ? fields : "", more) < 0)
        exit(fail("out of memory"));
    free(fields);
    return joined;
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        READING_LONG_OPTIONS,
        {"fields", required_argument, NULL, 'F'},
        {"hide-call-graph", no_argument, NULL, 'G'},
        {"header", no_argument, NULL, OPTION_HEADER},
        {"ns", no_argument, NULL, OPTION_NANOSECONDS},
        {0},
    };
    struct reading reading = {.command = &script_command};
    unspool_script_options options = {.size = sizeof options};
    char *fields = NULL;
    for (int option;
         (option = next_reading_option(&reading, argc, argv, READING_SHORT_OPTIONS "F:G",
                                       long_options)) != -1;) {
        if (option == 'F')
            options.fields = fields = add_fields(fields, optarg);
        else if (option == 'G')
            options.flags |= UNSPOOL_SCRIPT_NO_STACKS;
        else if (option == OPTION_HEADER)
            options.flags |= UNSPOOL_SCRIPT_HEADER;
        else
            options.flags |= UNSPOOL_SCRIPT_NANOSECONDS;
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
        "                         srcline\n"
        "  -G, --hide-call-graph  show one line a sample\n"
        "      --header           begin with what the recording says of itself\n"
        "      --ns               show times to the nanosecond\n" READING_OPTIONS_HELP,
    .run = run,
};
