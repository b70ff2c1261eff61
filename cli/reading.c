#include "reading.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int next_reading_option(struct reading *reading, int argc, char **argv, const char *short_options,
                        const struct option *long_options)
{
    const struct command *command = reading->command;
    unspool_recording_options *options = &reading->options;
    for (;;) {
        int option =
            next_option(command, argc, argv, short_options, long_options, &reading->shared);
        if (option == 'i')
            reading->input = optarg;
        else if (option == OPTION_KALLSYMS)
            options->kallsyms = optarg;
        else if (option == OPTION_MAX_STACK)
            options->max_stack = number_argument(command, "--max-stack", optarg, 1, INT32_MAX);
        else if (option == OPTION_JOBS)
            options->jobs = number_argument(command, "--jobs", optarg, 1, INT32_MAX);
        else if (option == OPTION_INLINE || option == OPTION_NO_INLINE)
            options->inlining =
                option == OPTION_INLINE ? UNSPOOL_INLINE_ALWAYS : UNSPOOL_INLINE_NEVER;
        else if (option == -1 && optind < argc)
            exit(usage_error(command, "unexpected '%s'; a recording follows -i", argv[optind]));
        else if (option != 'f')
            return option;
    }
}

static void warn_above_progress(void *context, const char *message)
{
    clear_progress();
    print_warning(context, message);
}

static const char *input_path(const struct reading *reading)
{
    struct stat status;
    if (reading->input)
        return reading->input;
    return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) ? "-" : "perf.data";
}

static bool is_same_file(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && S_ISREG(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static unspool_recording *open_recording(struct reading *reading, const char *output_path)
{
    unspool_recording_options *options = &reading->options;
    bool prints_to_terminal = strcmp(output_path, "-") == 0 && isatty(STDOUT_FILENO);
    options->size = sizeof *options;
    options->demangle = demangle_for_profile;
    options->warn = warn_above_progress;
    options->warn_context = &reading->shared;
    if (!reading->shared.quiet && !prints_to_terminal && isatty(STDERR_FILENO))
        options->progress = show_progress;

    const char *path = input_path(reading);
    bool is_standard_input = strcmp(path, "-") == 0;
    if (options->kallsyms && access(options->kallsyms, R_OK) != 0) {
        fail("%s: %s", options->kallsyms, strerror(errno));
        return NULL;
    }
    if (strcmp(output_path, "-") != 0 &&
        is_same_file(is_standard_input ? "/dev/stdin" : path, output_path)) {
        fail("%s: the output would replace the recording", output_path);
        return NULL;
    }
    unspool_error error;
    unspool_recording *recording =
        is_standard_input
            ? unspool_recording_from_descriptor("standard input", STDIN_FILENO, options, &error)
            : unspool_recording_open(path, options, &error);
    if (!recording)
        fail("%s", error.message);
    return recording;
}

static int write_out(const struct reading *reading, unspool_recording *recording, writer_fn *writer,
                     const void *options, const char *output_path)
{
    struct destination destination;
    if (!open_destination(&destination, output_path))
        return EXIT_FAILED;
    unspool_error error;
    bool is_whole = writer(recording, options, write_to_destination, &destination, &error);
    close_destination(&destination, is_whole);
    clear_progress();

    if (destination.failure == EPIPE)
        return EXIT_DONE; /* A reader such as `head` may leave once it has seen enough. */
    if (destination.failure)
        return fail("%s: %s", destination.name, strerror(destination.failure));
    if (!is_whole && error.status == UNSPOOL_ERROR_ARGUMENT)
        return usage_error(reading->command, "%s", error.message);
    if (!is_whole)
        return fail("%s", error.message);
    if (!reading->shared.quiet)
        print_summary(recording);
    return EXIT_DONE;
}

int convert_recording(struct reading *reading, writer_fn *writer, const void *options,
                      const char *output_path)
{
    unspool_locator *locator = reading->options.locator = make_locator(&reading->shared);
    unspool_recording *recording = locator ? open_recording(reading, output_path) : NULL;
    int status =
        recording ? write_out(reading, recording, writer, options, output_path) : EXIT_FAILED;
    unspool_recording_close(recording);
    unspool_locator_free(locator);
    return status;
}
