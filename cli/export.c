#include <string.h>
#include <strings.h>

#include "reading.h"

enum {
    OPTION_FORMAT = FIRST_READER_OPTION,
    OPTION_EVENT,
    OPTION_WEIGHT,
};

static const char *format_of_path(const char *path)
{
    static const struct {
        const char *ending, *format;
    } formats[] = {
        {".folded", "folded"},
    };
    size_t size = strlen(path);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        size_t ending_size = strlen(formats[i].ending);
        if (size >= ending_size && strcasecmp(path + size - ending_size, formats[i].ending) == 0)
            return formats[i].format;
    }
    return strcmp(path, "-") == 0 ? "folded" : NULL;
}

static bool write_profile(unspool_recording *recording, const void *options,
                          unspool_write_fn *write, void *context, unspool_error *error)
{
    return unspool_recording_write_profile(recording, options, write, context, error);
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        READING_LONG_OPTIONS,
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"weight", required_argument, NULL, OPTION_WEIGHT},
        {0},
    };
    struct reading reading = {.command = &export_command};
    unspool_profile_options options = {.size = sizeof options};
    const char *output = NULL, *weight = "period";
    for (int option; (option = next_reading_option(
                          &reading, argc, argv, READING_SHORT_OPTIONS "o:", long_options)) != -1;) {
        if (option == 'o')
            output = optarg;
        else if (option == OPTION_FORMAT)
            options.format = optarg;
        else if (option == OPTION_EVENT)
            options.event = optarg;
        else
            weight = optarg;
    }
    if (strcasecmp(weight, "count") == 0)
        options.flags |= UNSPOOL_PROFILE_BY_COUNT;
    else if (strcasecmp(weight, "period") != 0)
        return usage_error(&export_command, "--weight takes 'period' or 'count', not '%s'", weight);
    if (!output)
        return usage_error(&export_command, "name the output with -o");
    if (!options.format && !(options.format = format_of_path(output)))
        return usage_error(&export_command, "'%s' does not end in .folded, so give --format",
                           output);
    return convert_recording(&reading, write_profile, &options, output);
}

const struct command export_command = {
    .name = "export",
    .summary = "turn a perf recording into a profile",
    .help = "Usage: unspool export [OPTION...] -o OUT\n"
            "Turns a perf recording into a profile. The ending of OUT picks the format:\n"
            "  .folded                folded stacks, for flame graphs\n\n"
            "  -o, --output OUT       the file to write; '-' is standard output\n"
            "      --format F         the format, whatever the ending: folded\n"
            "      --event NAME       the event to use (the first)\n"
            "      --weight W         'period' (the event's own unit) or 'count' "
            "(samples)\n" READING_OPTIONS_HELP,
    .run = run,
};
