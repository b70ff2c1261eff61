#include "profile/recording.h"

#include <stdlib.h>

#include "profile/stitch.h"

enum {
    DEFAULT_MAX_FRAMES = 16384,
};

static bool take_options(unspool_recording *recording, const unspool_recording_options *given,
                         unspool_error *error)
{
    unspool_recording_options *options = &recording->options;
    if (!us_read_options(options, sizeof *options, given, error))
        return false;
    if (options->inlining > UNSPOOL_INLINE_NEVER)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "no such choice of inlining");
    if (!us_check_flags(options->flags, UNSPOOL_RECORDING_STITCH, error))
        return false;
    if (!us_filter_init(&recording->filter, options, error))
        return false;
    options->jobs = us_count_jobs(options->jobs);
    options->max_frames = options->max_frames ? options->max_frames : DEFAULT_MAX_FRAMES;
    recording->warner = (struct warner){options->warn, options->warn_context};
    if (options->kallsyms) {
        options->kallsyms = recording->kallsyms_path = strdup(options->kallsyms);
        if (!options->kallsyms)
            return us_fail_memory(error);
    }
    if (!options->locator)
        options->locator = recording->own_locator = unspool_locator_new(NULL, error);
    return options->locator != NULL;
}

static bool prepare(unspool_recording *recording, unspool_error *error)
{
    const unspool_recording_options *options = &recording->options;
    const struct events *events = &recording_header(recording)->events;
    for (size_t i = 0; options->cpus && i < events->list.count; i++) {
        if (!(events->list.items[i]->sample_type & SAMPLE_CPU) &&
            !event_is_dummy(events->list.items[i]))
            return us_fail(
                error, UNSPOOL_ERROR_UNSUPPORTED,
                "%s: it does not say which processor took each sample; record with --sample-cpu",
                recording->reader.input.name);
    }
    recording->machine = us_header_arch(recording_header(recording));
    recording->binaries.options = options;
    recording->binaries.input = &recording->reader.input;
    recording->processes.binaries = recording->processes.jit_logs.binaries = &recording->binaries;
    us_names_init(&recording->kernel.names, options->demangle, options->demangle_context,
                  (struct warner){options->warn, options->warn_context});
    for (size_t kind = 0; kind < PLACE_KINDS; kind++)
        recording->unmapped[kind].kind = (uint8_t)kind;

    struct mapping_change kernel = {.path = "[kernel.kallsyms]", .is_kernel = true};
    recording->whole_kernel.tag = us_binary_of_mapping(&recording->binaries, &kernel);
    recording->processes.kernel.space = unspool_space_new(NULL);
    return (recording->whole_kernel.tag && recording->processes.kernel.space) ||
           us_fail_memory(error);
}

static unspool_recording *open_recording(const char *name, int descriptor,
                                         const unspool_recording_options *options,
                                         unspool_error *error);

/* A first reading, of all samples, learns which frames call which. */
static bool learn_links(unspool_recording *recording, const char *name, int descriptor,
                        unspool_error *error)
{
    const struct perf_input *input = &recording->reader.input;
    if (!input->is_rereadable)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: stitching reads a recording twice, so save it to a file first", name);
    const unspool_recording_options *ours = &recording->options;
    unspool_recording_options options = {.size = sizeof options,
                                         .locator = ours->locator,
                                         .jobs = ours->jobs,
                                         .max_frames = ours->max_frames};
    unspool_recording *first = open_recording(name, descriptor, &options, error);
    recording->links = first ? us_learn_links(first, error) : NULL;
    unspool_recording_close(first);
    return recording->links != NULL;
}

static unspool_recording *open_recording(const char *name, int descriptor,
                                         const unspool_recording_options *options,
                                         unspool_error *error)
{
    unspool_recording *recording = calloc(1, sizeof *recording);
    if (!recording) {
        us_fail_memory(error);
        return NULL;
    }
    if (take_options(recording, options, error) &&
        us_input_open(&recording->reader.input, name, descriptor, error) &&
        prepare(recording, error) &&
        (!(recording->options.flags & UNSPOOL_RECORDING_STITCH) ||
         learn_links(recording, name, descriptor, error)))
        return recording;
    unspool_recording_close(recording);
    return NULL;
}

unspool_recording *unspool_recording_open(const char *path,
                                          const unspool_recording_options *options,
                                          unspool_error *error)
{
    return open_recording(path, -1, options, error);
}

unspool_recording *unspool_recording_from_descriptor(const char *name, int descriptor,
                                                     const unspool_recording_options *options,
                                                     unspool_error *error)
{
    if (descriptor >= 0)
        return open_recording(name, descriptor, options, error);
    us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: its descriptor is negative", name);
    return NULL;
}

void unspool_recording_get_summary(const unspool_recording *recording,
                                   unspool_recording_summary *summary)
{
    unspool_recording_summary ours = recording->summary;
    const struct events *events = &recording_header(recording)->events;
    ours.lost = reader_lost_count(&recording->reader);
    for (size_t i = 0; i < events->list.count; i++)
        ours.stack_copy_size = MAX(ours.stack_copy_size, events->list.items[i]->stack_copy_size);
    us_write_sized(summary, &ours, sizeof ours);
}

void unspool_recording_close(unspool_recording *recording)
{
    if (!recording)
        return;
    us_links_free(recording->links);
    us_filter_free(&recording->filter);
    us_processes_free(&recording->processes);
    us_binaries_free(&recording->binaries);
    us_kernel_free(&recording->kernel);
    us_reader_close(&recording->reader);
    unspool_locator_free(recording->own_locator);
    free(recording->kallsyms_path);
    free(recording);
}
