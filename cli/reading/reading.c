#include "reading.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* "running,blocked" */
const char *const thread_state_names[] = {"running", "runnable", "blocked"};

static uint64_t states_of(const struct command *command, const char *list)
{
    const size_t count = sizeof thread_state_names / sizeof *thread_state_names;
    uint64_t states = 0;
    const char *word = list;
    do {
        word += strspn(word, " ");
        size_t size = strcspn(word, ", "), state = 0;
        while (state < count && !spells_word(word, size, thread_state_names[state]))
            state++;
        if (state == count)
            exit(usage_error(
                command, "'%s' is not a list of the states running, runnable and blocked", list));
        states |= UINT64_C(1) << state;
        word += size + strspn(word + size, ", ");
    } while (*word);
    return states;
}

bool take_reading_option(struct reading *reading, int option)
{
    unspool_recording_options *options = &reading->options;
    const char **lists[] = {&options->pids,       &options->tids,  &options->comms,
                            &options->cpus,       &options->times, &options->programs,
                            &options->containers, &options->units, &reading->since,
                            &reading->until};
    if (option == OPTION_KALLSYMS && access(optarg, R_OK) != 0)
        exit(fail("%s: %s", optarg, strerror(errno)));
    if (option == OPTION_KALLSYMS)
        options->kallsyms = optarg;
    else if (option == OPTION_MAX_STACK)
        options->max_frames =
            number_argument(reading->command, "--max-stack", optarg, 1, INT32_MAX);
    else if (option == OPTION_JOBS)
        options->jobs = number_argument(reading->command, "--jobs", optarg, 1, INT32_MAX);
    else if (option == OPTION_INLINE || option == OPTION_NO_INLINE)
        options->inlining = option == OPTION_INLINE ? UNSPOOL_INLINE_ALWAYS : UNSPOOL_INLINE_NEVER;
    else if (option == OPTION_STITCH)
        options->flags |= UNSPOOL_RECORDING_STITCH;
    else if (option == OPTION_STATES)
        options->states = states_of(reading->command, reading->states = optarg);
    else if (option == OPTION_WAKERS)
        options->flags |= UNSPOOL_RECORDING_WAKERS;
    else if (option == OPTION_RUNTIME_FRAMES)
        options->flags |= UNSPOOL_RECORDING_RUNTIME_FRAMES;
    else if (option >= OPTION_PIDS && option <= OPTION_UNTIL)
        *lists[option - OPTION_PIDS] = optarg;
    else
        return take_shaping_option(reading, option);
    return true;
}

int next_reading_option(struct reading *reading, int argc, char **argv, const char *short_options,
                        const struct option *long_options)
{
    const struct command *command = reading->command;
    for (;;) {
        int option =
            next_option(command, argc, argv, short_options, long_options, &reading->shared);
        option = option == 'c' ? OPTION_COMMS : option == 'C' ? OPTION_CPUS : option;
        if (option == 'i')
            reading->input = optarg;
        else if (option == -1 && optind < argc)
            exit(usage_error(command, "unexpected '%s'; a recording follows -i", argv[optind]));
        else if (option != 'f' && !take_reading_option(reading, option))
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

int report_failure(const struct reading *reading, const unspool_error *error)
{
    return error->status == UNSPOOL_ERROR_ARGUMENT
               ? usage_error(reading->command, "%s", error->message)
               : fail("%s", error->message);
}

int write_recording(const struct reading *reading, unspool_recording *recording, writer_fn *writer,
                    const void *options, struct destination *destination)
{
    unspool_error error;
    bool is_whole = writer(recording, options, write_to_destination, destination, &error);
    clear_progress();
    if (destination->failure)
        return report_failed_write(destination);
    if (!is_whole)
        return report_failure(reading, &error);
    if (!reading->shared.quiet)
        print_summary(reading, recording);
    return EXIT_DONE;
}

int open_recording(struct reading *reading, const char *name, int descriptor,
                   const struct destination *destination, unspool_recording **recording)
{
    unspool_recording_options *opening = &reading->options;
    opening->size = sizeof *opening;
    opening->flags |= UNSPOOL_RECORDING_MAP_FILE;
    opening->demangle = demangle_for_profile;
    opening->warn = warn_above_progress;
    opening->warn_context = &reading->shared;
    if (!reading->shared.quiet && !reading->is_live &&
        (reading->prints_at_end || !isatty(destination->descriptor)) && isatty(STDERR_FILENO))
        opening->progress = show_progress;

    unspool_error error;
    *recording = descriptor < 0
                     ? unspool_recording_open(name, opening, &error)
                     : unspool_recording_from_descriptor(name, descriptor, opening, &error);
    return *recording ? EXIT_DONE : report_failure(reading, &error);
}

/*
 * Faults of small pages would take an eighth of the time. So all threads share one heap, whose
 * start gets huge pages where the system gives those on request.
 */
static void use_huge_pages(void)
{
#if defined(M_ARENA_MAX) && defined(MADV_HUGEPAGE)
    enum {
        HUGE_HEAP_SIZE = 64 << 20,
        USUAL_MOST_MAPPINGS = 65536,
    };
    if (mallopt(M_ARENA_MAX, 1) != 1)
        return;
    /* A block that is neither mapped apart nor given back leaves the heap that large. */
    mallopt(M_TRIM_THRESHOLD, 2 * HUGE_HEAP_SIZE);
    mallopt(M_MMAP_MAX, 0);
    char *block = malloc(HUGE_HEAP_SIZE);
    mallopt(M_MMAP_MAX, USUAL_MOST_MAPPINGS);
    if (block)
        madvise(block - (uintptr_t)block % (size_t)getpagesize(), HUGE_HEAP_SIZE, MADV_HUGEPAGE);
    free(block);
#endif
}

int convert_recording(struct reading *reading, writer_fn *writer, const void *options,
                      const char *output_path)
{
    const char *path = input_path(reading);
    bool is_standard_input = strcmp(path, "-") == 0;
    if (strcmp(output_path, "-") != 0 && is_same_file(path_of_input(path), output_path))
        return fail("%s: the output would replace the recording", output_path);
    settle_times(reading); /* A mistake exits, so this comes before any file is made. */
    use_huge_pages();
    struct destination destination;
    int status = EXIT_FAILED;
    unspool_recording *recording = NULL;
    if (open_destination(&destination, output_path) &&
        (reading->options.locator = make_locator(&reading->shared)))
        status = open_recording(reading, is_standard_input ? "standard input" : path,
                                is_standard_input ? STDIN_FILENO : -1, &destination, &recording);
    if (recording)
        status = write_recording(reading, recording, writer, options, &destination);
    unspool_recording_close(recording);
    unspool_locator_free(reading->options.locator);
    return finish_destination(&destination, status);
}
