/* Opening a recording, which may take a first reading of it, and closing it. */
#include "recording/recording.h"

#include <stdlib.h>

#include "base/words.h"
#include "profile/stitch.h"

static bool set_up_profiler(unspool_recording *recording, const unspool_recording_options *given,
                            unspool_error *error)
{
    unspool_recording_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return false;
    if (options.inlining > UNSPOOL_INLINE_NEVER)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "no such choice of inlining");
    if (!us_check_flags(options.flags, UNSPOOL_RECORDING_MAP_FILE, error))
        return false;
    if (options.kallsyms &&
        !(options.kallsyms = recording->kallsyms_path = strdup(options.kallsyms)))
        return us_fail_memory(error);
    if (!options.locator)
        options.locator = recording->own_locator = unspool_locator_new(NULL, error);
    return options.locator &&
           us_profiler_init(&recording->profiler, &options, &recording->source.base, error);
}

static bool open_source(unspool_recording *recording, const char *name, int descriptor,
                        unspool_error *error)
{
    if (descriptor < 0 && us_is_folder_of_intervals(name))
        return us_open_intervals(recording, name, error);
    unspool_error failure;
    bool may_map = recording->profiler.options.flags & UNSPOOL_RECORDING_MAP_FILE;
    bool is_perf = us_perf_source_open(&recording->source, name, descriptor, may_map, &failure);
    const struct perf_input *input = &recording->source.reader.input;
    if (bytes_begin_with((struct bytes){input->foreign_start, input->foreign_start_size},
                         INTERVAL_MAGIC))
        return us_open_intervals(recording, NULL, error);
    if (recording->profiler.filter.needs_intervals && (is_perf || input->foreign_start_size))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: only the agent's intervals can be read by time of day, program, "
                       "container or unit",
                       name);
    if (!is_perf) {
        bool may_be_folded = failure.status == UNSPOOL_ERROR_FORMAT &&
                             recording->source.reader.input.foreign_start_size;
        return may_be_folded ? us_open_folded(recording, error)
                             : us_fail(error, failure.status, "%s", failure.message);
    }
    recording->profiler.binaries.guard.is_live =
        recording->profiler.binaries.guard.is_on && recording->source.base.origin.is_watched;
    /* Only a pipe gets a memory budget, as it may go on for ever. */
    if (!recording->source.base.total_size)
        us_profiler_set_budget(&recording->profiler, DEFAULT_MEMORY_BUDGET);
    const struct events *events = &perf_source_header(&recording->source)->events;
    for (size_t i = 0; i < events->list.count; i++) {
        const struct neutral_event *neutral = &recording->source.events[i];
        /* perf writes the totals of --off-cpu last, when their processes are long gone. */
        recording->profiler.processes.keeps_exited |= events->list.items[i]->is_off_cpu;
        if (event_is_dummy(events->list.items[i]) || neutral->leader != neutral)
            continue;
        if (recording->profiler.options.cpus && !(events->list.items[i]->sample_type & SAMPLE_CPU))
            return us_fail(
                error, UNSPOOL_ERROR_UNSUPPORTED,
                "%s: it does not say which processor took each sample; record with --sample-cpu",
                name);
        if (!vec_push(&recording->sampled_events, &neutral->shown))
            return us_fail_memory(error);
    }
    return true;
}

/* ---- First readings ---- */

static unspool_recording *open_recording(const char *name, int descriptor,
                                         const unspool_recording_options *options,
                                         unspool_error *error);

/* The first of two readings has no filter, and leaves the warnings to the second. */
static unspool_recording *open_first_reading(const unspool_recording *second, const char *name,
                                             int descriptor, unspool_error *error)
{
    const unspool_recording_options *ours = &second->profiler.options;
    unspool_recording_options options = {.size = sizeof options,
                                         .locator = ours->locator,
                                         .jobs = ours->jobs,
                                         .max_frames = ours->max_frames,
                                         .flags = ours->flags & UNSPOOL_RECORDING_MAP_FILE};
    return open_recording(name, descriptor, &options, error);
}

static bool learn_caller_links(unspool_recording *recording, const char *name, int descriptor,
                               unspool_error *error)
{
    if (!recording->source.reader.input.is_rereadable)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: stitching reads a recording twice, so save it to a file first", name);
    unspool_recording *first = open_first_reading(recording, name, descriptor, error);
    recording->profiler.caller_links = recording->caller_links =
        first ? us_learn_caller_links(&first->profiler, error) : NULL;
    unspool_recording_close(first);
    return recording->caller_links != NULL;
}

/* ---- The public interface ---- */

static bool open_input(unspool_recording *recording, const char *name, int descriptor,
                       unspool_error *error)
{
    return open_source(recording, name, descriptor, error) &&
           (!(recording->profiler.options.flags & UNSPOOL_RECORDING_STITCH) ||
            learn_caller_links(recording, name, descriptor, error));
}

static unspool_recording *open_recording(const char *name, int descriptor,
                                         const unspool_recording_options *options,
                                         unspool_error *error)
{
    unspool_recording *recording = calloc(1, sizeof *recording);
    if (recording ? set_up_profiler(recording, options, error) &&
                        open_input(recording, name, descriptor, error)
                  : us_fail_memory(error))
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

bool us_recording_use(unspool_recording *recording, unspool_error *error)
{
    if (recording->is_used)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: a recording can be written out only once", recording->source.base.name);
    recording->is_used = true;
    return true;
}

bool us_recording_gives_samples(const unspool_recording *recording, const char *use,
                                unspool_error *error)
{
    if (recording->folded)
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s: not a perf recording but folded stacks, from which %s cannot be made",
                       recording->folded->name, use);
    if (recording->intervals)
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s: it holds the agent's intervals, from which %s cannot be made",
                       recording->intervals->name, use);
    return !recording->profiler.options.shape ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s cannot be shaped; only a profile can", use);
}

const unspool_event *unspool_recording_event_at(const unspool_recording *recording, size_t index)
{
    return index < recording->sampled_events.count ? recording->sampled_events.items[index] : NULL;
}

void unspool_recording_get_summary(const unspool_recording *recording,
                                   unspool_recording_summary *summary)
{
    unspool_recording_summary ours = recording->profiler.summary;
    const struct events *events = &perf_source_header(&recording->source)->events;
    ours.samples_read = recording->source.sample_count;
    ours.lost = recording->source.base.lost_count;
    for (size_t i = 0; i < events->list.count; i++)
        ours.stack_copy_size = MAX(ours.stack_copy_size, events->list.items[i]->stack_copy_size);
    const uint64_t *totals = recording->source.heap.history.totals;
    ours.alloc_bytes = totals[HEAP_ALLOC_BYTES];
    ours.alloc_count = totals[HEAP_ALLOC_COUNT];
    ours.live_bytes = totals[HEAP_LIVE_BYTES];
    ours.peak_bytes = totals[HEAP_PEAK_BYTES];
    us_write_sized(summary, &ours, sizeof ours);
}

void unspool_recording_close(unspool_recording *recording)
{
    if (!recording)
        return;
    us_sample_iterator_free(recording->iterator);
    if (recording->folded)
        us_folded_file_free(recording->folded);
    free(recording->folded);
    if (recording->intervals)
        us_catalog_free(recording->intervals);
    free(recording->intervals);
    us_profiler_free(&recording->profiler);
    us_perf_source_close(&recording->source);
    us_caller_links_free(recording->caller_links);
    unspool_locator_free(recording->own_locator);
    free(recording->sampled_events.items);
    free(recording->kallsyms_path);
    free(recording);
}
