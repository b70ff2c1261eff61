#include <string.h>

#include "reading/reading.h"

enum {
    OPTION_EVENT = FIRST_PROFILER_OPTION,
};

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        READING_LONG_OPTIONS,
        PROFILE_LONG_OPTIONS,
        SHAPING_LONG_OPTIONS,
        {"event", required_argument, NULL, OPTION_EVENT},
        {0},
    };
    struct reading reading = {.command = &export_command};
    struct profile_choice choice = {0};
    for (int option; (option = next_reading_option(
                          &reading, argc, argv, READING_SHORT_OPTIONS "o:", long_options)) != -1;) {
        if (!take_profile_option(&choice, &export_command, option))
            choice.options.event = optarg;
    }
    if (!choice.output)
        return usage_error(&export_command, "name the output with -o");
    choose_format(&choice, &export_command, strcmp(choice.output, "-") == 0 ? "folded" : NULL);
    check_shaping(&reading, choice.options.format);
    keep_recordings_private(&choice);
    return convert_recording(&reading, write_profile, &choice.options, choice.output);
}

const struct command export_command = {
    .name = "export",
    .summary = "turn a perf recording into a profile",
    .help = "Usage: unspool export [OPTION...] -o OUT\n"
            "Turns a perf recording into a profile.\n\n" PROFILE_OPTIONS_HELP
            "      --event NAME       the event to use (the first; for .data, "
            "all)\n" SHAPING_OPTIONS_HELP READING_OPTIONS_HELP,
    .run = run,
};
