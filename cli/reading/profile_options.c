/* The options that `export` and `record` share. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "otlp_environment.h"
#include "reading.h"

/* The modules stay open until the exit. */
static void add_guest(struct profile_choice *choice, const struct command *command,
                      const char *path)
{
    static const unspool_module *guests[MOST_GUESTS];
    unspool_profile_options *options = &choice->options;
    unspool_error error;
    if (options->guest_count == MOST_GUESTS)
        exit(usage_error(command, "--guest can be given at most %d times", MOST_GUESTS));
    choice->guest_paths[options->guest_count] = path;
    const unspool_module *guest = guests[options->guest_count++] =
        unspool_module_open(path, NULL, &error);
    if (!guest)
        exit(fail("%s", error.message));
    if (unspool_module_arch(guest) != UNSPOOL_ARCH_WASM)
        exit(fail("%s: a guest must be a wasm module", path));
    options->guests = guests;
}

bool take_profile_option(struct profile_choice *choice, const struct command *command, int option)
{
    if (option == 'o')
        choice->output = optarg;
    else if (option == OPTION_FORMAT)
        choice->options.format = optarg;
    else if (option == OPTION_GUEST)
        add_guest(choice, command, optarg);
    else if (option != OPTION_WEIGHT)
        return false;
    else if (strcasecmp(optarg, "count") == 0)
        choice->options.flags |= UNSPOOL_PROFILE_BY_COUNT;
    else if (strcasecmp(optarg, "period") != 0)
        exit(usage_error(command, "--weight takes 'period' or 'count', not '%s'", optarg));
    return true;
}

void choose_format(struct profile_choice *choice, const struct command *command,
                   const char *otherwise)
{
    static const struct {
        const char *ending, *format;
    } formats[] = {
        {".folded", "folded"},     {".html", "html"},       {".pb.gz", "pprof"},
        {".json", "firefox"},      {".json.gz", "firefox"}, {".data", "data"},
        {".svg", "svg"},           {".otlp", "otlp"},       {".otlp.gz", "otlp"},
        {".interval", "interval"},
    };
    const char *given = choice->options.format, *format = NULL;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (given ? strcasecmp(given, formats[i].format) == 0
                  : ends_with(choice->output, formats[i].ending))
            format = formats[i].format;
    }
    if (given && !format)
        exit(usage_error(command, "the format '%s' is not supported", given));
    if (!format && !otherwise)
        exit(usage_error(
            command,
            "'%s' does not end in .folded, .html, .svg, .pb.gz, .json, .json.gz, .otlp, "
            ".otlp.gz, .interval or .data, so give --format",
            choice->output));
    choice->options.size = sizeof choice->options;
    choice->options.format = format ? format : otherwise;
    if (choice->options.guest_count && strcmp(choice->options.format, "data") == 0)
        exit(usage_error(command, "--guest needs another format than perf.data"));
    choice->is_by_default = !format;
    bool is_otlp = strcmp(choice->options.format, "otlp") == 0;
    if (is_otlp)
        set_otlp_attributes(&choice->options);
    if ((is_otlp || strcmp(choice->options.format, "firefox") == 0) &&
        ends_with(choice->output, ".gz"))
        choice->options.flags |= UNSPOOL_PROFILE_COMPRESSED;
}

bool write_profile(unspool_recording *recording, const void *options, unspool_write_fn *write,
                   void *context, unspool_error *error)
{
    const struct destination *destination = context;
    const unspool_profile_options *profile = options;
    if (destination->temporary_path && strcmp(profile->format, "data") == 0)
        return unspool_recording_store(recording, options, write_to_destination_at, context, error);
    return unspool_recording_write_profile(recording, options, write, context, error);
}

void keep_recordings_private(const struct profile_choice *choice)
{
    if (strcmp(choice->options.format, "data") == 0)
        umask(S_IRWXG | S_IRWXO);
}
