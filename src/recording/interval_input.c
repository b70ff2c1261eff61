/* The agent's intervals in the place of a recording: a model, with no source of samples. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/posix/clock.h"
#include "base/sort.h"
#include "export/interval_format.h"
#include "intervals/merger.h"
#include "recording/recording.h"

enum {
    READ_SIZE = 256 << 10,
    LARGEST_INPUT = 1 << 30, /* Of one file or pipe, which is held whole. */
    MOST_NODES_A_BYTE = 64,  /* Real intervals have about one for each stored byte. */
    SHORTEST_GAP = SECOND / 10,
};

/* ---- Times ---- */

struct local_time {
    char text[40];
};

static struct local_time local_time(uint64_t time)
{
    struct local_time local = {"?"};
    struct tm fields;
    if (localtime_r(&(time_t){(time_t)(time / SECOND)}, &fields))
        (void)strftime(local.text, sizeof local.text, "%Y-%m-%d %H:%M:%S", &fields);
    return local;
}

static bool is_in_chosen_time(const unspool_recording *recording, const struct catalog_entry *entry)
{
    struct number_range chosen = us_filter_time_bounds(&recording->profiler.filter);
    return entry->header.latest >= chosen.first && entry->header.earliest <= chosen.last;
}

/* ---- Opening ---- */

static bool check_options(const unspool_recording *recording, unspool_error *error)
{
    const unspool_recording_options *options = &recording->profiler.options;
    if (options->max_frames < DEFAULT_MAX_FRAMES)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: --max-stack cannot cut the stacks of the agent's intervals",
                       recording->intervals->name);
    const char *lack = options->cpus                                       ? "processors"
                       : options->flags & UNSPOOL_RECORDING_STITCH         ? "stacks to stitch"
                       : options->flags & UNSPOOL_RECORDING_WAKERS         ? "wakers"
                       : options->flags & UNSPOOL_RECORDING_RUNTIME_FRAMES ? "frames of runtimes"
                                                                           : NULL;
    return !lack || us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: the agent's intervals keep no %s",
                            recording->intervals->name, lack);
}

/* The event of the latest chosen interval goes first. */
static bool list_events(unspool_recording *recording, unspool_error *error)
{
    const struct catalog *catalog = recording->intervals;
    struct map listed = {0};
    uint64_t latest = 0;
    bool has_memory = true;
    for (size_t i = catalog->entries.count; has_memory && i--;) {
        const struct catalog_entry *entry = &catalog->entries.items[i];
        latest = MAX(latest, entry->header.latest);
        if (is_in_chosen_time(recording, entry) && !us_map_get(&listed, (uintptr_t)entry->event))
            has_memory = us_map_put(&listed, (uintptr_t)entry->event, recording) &&
                         vec_push(&recording->sampled_events, entry->event);
    }
    us_map_free(&listed);
    if (!has_memory)
        return us_fail_memory(error);
    return recording->sampled_events.count ||
           us_fail(error, UNSPOOL_ERROR_NO_FILE,
                   "%s: it has nothing of that time; its intervals are from %s to %s",
                   catalog->name, local_time(catalog->entries.items->header.earliest).text,
                   local_time(latest).text);
}

static bool read_rest(struct text *contents, struct perf_input *input, unspool_error *error)
{
    struct stream *stream = us_input_stream(input);
    text_add(contents, input->foreign_start, input->foreign_start_size);
    for (size_t size = 1; size; contents->size += size) {
        if (contents->size > LARGEST_INPUT)
            return us_fail(error, UNSPOOL_ERROR_LIMIT,
                           "%s: over %d MB of intervals; put them in a folder", stream->name,
                           LARGEST_INPUT >> 20);
        if (!text_reserve(contents, READ_SIZE) || contents->failed)
            return us_fail_memory(error);
        if (!us_stream_read(stream, contents->size, contents->data + contents->size, READ_SIZE,
                            &size))
            return us_fail(error, stream->trouble.status, "%s", stream->trouble.message);
    }
    return true;
}

bool us_open_intervals(unspool_recording *recording, const char *folder, unspool_error *error)
{
    struct catalog *catalog = recording->intervals = calloc(1, sizeof *catalog);
    if (!catalog)
        return us_fail_memory(error);
    catalog->warner = &recording->profiler.warner;
    struct perf_input *input = &recording->source.reader.input;
    if (folder ? !us_catalog_folder(catalog, folder, error)
               : !read_rest(&catalog->contents, input, error) ||
                     !us_catalog_contents(catalog, us_input_stream(input)->name, error))
        return false;
    recording->source.base.name = catalog->name;
    return check_options(recording, error) && list_events(recording, error);
}

/* ---- Reading ---- */

struct covered_times {
    VEC(struct number_range) ranges;
};

/* The chosen time that no interval covers, as when the agent was not running or was killed. */
struct gaps {
    uint64_t covered_until; /* 0 before the first interval, unless a start was chosen. */
    uint64_t count, total;
    struct number_range first;
};

static void cover(struct gaps *gaps, uint64_t start, uint64_t end)
{
    if (gaps->covered_until && start > gaps->covered_until + SHORTEST_GAP) {
        if (!gaps->count++)
            gaps->first = (struct number_range){gaps->covered_until, start};
        gaps->total += start - gaps->covered_until;
    }
    gaps->covered_until = MAX(gaps->covered_until, end);
}

/* A long wait puts its interval early in the catalog, so the covered times need sorting. */
static bool find_gaps(struct covered_times *covered, struct number_range chosen, struct gaps *gaps)
{
    *gaps = (struct gaps){.covered_until = chosen.first};
    if (!us_sort_by_key(covered->ranges.items, covered->ranges.count,
                        sizeof *covered->ranges.items))
        return false;
    for (size_t i = 0; i < covered->ranges.count; i++)
        cover(gaps, covered->ranges.items[i].first, covered->ranges.items[i].last);
    if (chosen.last != UINT64_MAX)
        cover(gaps, MIN(chosen.last, time_by_clock(CLOCK_REALTIME)), 0);
    return true;
}

static void warn_of_gaps(const struct catalog *catalog, const struct gaps *gaps)
{
    struct text more = {0};
    if (gaps->count > 1)
        us_text_format(&more, ", nor %" PRIu64 " later gap%s; %" PRIu64 " s are missing in all",
                       gaps->count - 1, gaps->count > 2 ? "s" : "", gaps->total / SECOND);
    if (gaps->count)
        us_warn(catalog->warner, "%s: no interval covers %s to %s%s", catalog->name,
                local_time(gaps->first.first).text, local_time(gaps->first.last).text,
                us_text_string(&more));
    us_text_free(&more);
}

static void add_interval(unspool_recording *recording, struct merger *merger,
                         struct covered_times *covered, const struct interval *interval)
{
    struct number_range chosen = us_filter_time_bounds(merger->filter);
    const struct model *tables = &interval->tables;
    struct model *model = merger->model;
    uint64_t start = MIN(MAX(tables->start_time, chosen.first), chosen.last);
    uint64_t end = MAX(MIN(tables->end_time, chosen.last), start);
    model->start_time = model->end_time ? MIN(model->start_time, start) : start;
    model->end_time = MAX(model->end_time, end);
    model->is_out_of_memory |= !vec_push(&covered->ranges, (struct number_range){start, end});
    us_model_add_lost(model, tables->lost_count, lost_host_of(tables));
    recording->source.base.lost_count = model->lost_count;
    recording->source.sample_count += tables->samples.count;
    us_merge_interval(merger, interval);
}

/* Each of many tiny intervals could add the largest tree that one may have. */
static bool check_growth(const struct catalog *catalog, const struct model *model,
                         uint64_t stored_size, unspool_error *error)
{
    if (model->is_out_of_memory)
        return us_fail_memory(error);
    return model->nodes.count <= MOST_INTERVAL_ROWS + stored_size * MOST_NODES_A_BYTE ||
           us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: its call tree has over %d nodes", catalog->name,
                   MOST_INTERVAL_ROWS);
}

/* Fails if none of them can be read. */
static bool add_intervals(unspool_recording *recording, struct merger *merger,
                          struct covered_times *covered, unspool_error *error)
{
    struct catalog *catalog = recording->intervals;
    const unspool_recording_options *options = &recording->profiler.options;
    struct text buffer = {0};
    unspool_error fault = {0};
    uint64_t stored_size = 0;
    bool goes_on = true, has_any = false;
    for (size_t i = 0; goes_on && i < catalog->entries.count; i++) {
        const struct catalog_entry *entry = &catalog->entries.items[i];
        if (entry->event != merger->model->event || !is_in_chosen_time(recording, entry))
            continue;
        struct interval interval;
        if (us_load_interval(catalog, entry, &buffer, &interval, &fault)) {
            add_interval(recording, merger, covered, &interval);
            has_any = true;
            stored_size += entry->header.stored_size;
            goes_on = check_growth(catalog, merger->model, stored_size, error);
        } else {
            goes_on = us_catalog_fault(catalog, &fault, error);
        }
        us_interval_free(&interval);
        if (options->progress)
            options->progress(options->progress_context, i + 1, catalog->entries.count);
    }
    us_text_free(&buffer);
    return goes_on && (has_any || us_fail(error, fault.status, "%s", fault.message));
}

static void warn_of_unmatched_labels(const unspool_recording *recording)
{
    const struct filter *filter = &recording->profiler.filter;
    bool has_labels = filter->programs.newest || filter->containers.newest || filter->units.newest;
    if (has_labels && recording->source.sample_count && !recording->profiler.summary.samples)
        us_warn(recording->intervals->warner,
                "%s: no sample is of the chosen program, container or unit",
                recording->intervals->name);
}

bool us_take_interval_model(void *context, struct model *model, unspool_error *error)
{
    unspool_recording *recording = context;
    struct profiler *profiler = &recording->profiler;
    const struct catalog *catalog = recording->intervals;
    if (profiler->processes.jit_logs.guests.count)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: intervals cannot be narrowed to guests",
                       catalog->name);
    if (profiler->has_finished)
        return true;
    struct merger merger = {model, &profiler->filter, &profiler->summary,
                            .skips_inlined = profiler->options.inlining == UNSPOOL_INLINE_NEVER};
    struct covered_times covered = {0};
    struct gaps gaps;
    bool is_read = add_intervals(recording, &merger, &covered, error) &&
                   (find_gaps(&covered, us_filter_time_bounds(&profiler->filter), &gaps) ||
                    us_fail_memory(error));
    free(covered.ranges.items);
    us_merger_free(&merger);
    if (!is_read)
        return false;
    if (merger.has_overflowed)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: its weights add up to over 64 bits",
                       catalog->name);
    /* Intervals from several machines overlap. */
    if (model->has_timeline &&
        !us_sort_by_key(model->samples.items, model->samples.count, sizeof *model->samples.items))
        return us_fail_memory(error);
    profiler->has_finished = true;

    us_catalog_warn(catalog);
    warn_of_gaps(catalog, &gaps);
    warn_of_unmatched_labels(recording);
    return true;
}

/* ---- Events ---- */

const unspool_event *us_find_interval_event(const unspool_recording *recording, const char *name)
{
    const unspool_event *found = NULL;
    size_t size = name ? strlen(name) : 0;
    for (size_t i = recording->sampled_events.count; i--;) {
        const unspool_event *event = recording->sampled_events.items[i];
        if (name && strcasecmp(event->name, name) == 0)
            return event;
        if (!name || (strncasecmp(event->name, name, size) == 0 && event->name[size] == ':'))
            found = event;
    }
    return found;
}

void us_warn_of_other_intervals(const unspool_recording *recording, const unspool_event *chosen)
{
    if (recording->sampled_events.count > 1)
        us_warn(&recording->profiler.warner,
                "the profile is of %s; it leaves out the intervals of %s", chosen->name,
                recording->sampled_events.items[1]->name);
}
