#include "perf/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/posix/clock.h"
#include "perf/keeping.h"
#include "perf/origin.h"
#include "perf/retelling.h"
#include "perf/side_band.h"
#include "perf/unpack.h"
#include "perf/wall_events.h"

enum {
    LINUX_CLOCK_MONOTONIC = 1,
};

/* `perf record --off-cpu` adds its totals at the end, with times from here on. */
#define LAST_REAL_TIME (UINT64_MAX << 32)

/* ---- Samples ---- */

static void make_neutral(const struct perf_source *source, const struct raw_sample *raw,
                         struct sample *sample)
{
    const struct neutral_event *event = &source->events[raw->event->index];
    *sample = (struct sample){
        .time = raw->time,
        .weights = {[WEIGHT_OWN] = raw->period, [WEIGHT_COUNT] = 1},
        .event = &event->leader->shown,
        .pid = raw->pid,
        .tid = raw->tid,
        .cpu = raw->leader->sample_type & SAMPLE_CPU ? (int32_t)raw->cpu : -1,
        .state = event->state,
        .pc = raw->ip,
    };
    if (UNLIKELY(event->role != ROLE_PLAIN) &&
        !(event->role == ROLE_SWITCH && source->has_perf_sink)) {
        sample->is_span = event->role != ROLE_WAKER;
        sample->is_waker = event->role == ROLE_WAKER && !source->has_perf_sink;
        sample->follows_waker = source->is_after_waker && event->has_lag;
        sample->time = raw->time < LAST_REAL_TIME ? raw->time : source->last_time;
        if (event->has_lag)
            sample->time -= MIN(sample->time, read_blocked_payload(raw->payload).lag);
    }
    /* In a record, the stack's copy follows the registers. */
    if (raw->registers.size && raw->stack.size)
        sample->walk_input = (struct bytes){
            raw->registers.data, (size_t)(raw->stack.data - raw->registers.data) + raw->stack.size};
}

/* Returns false if memory ran out. */
static bool add_sample(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                       struct raw_sample *raw, const struct sample *sample)
{
    const struct perf_batch *records = batch->source_data;
    source->is_after_waker = sample->is_waker && !source->is_after_waker;
    if (!us_batch_add(batch, profiler, sample))
        return false;
    bool is_left_out = batch->samples.count == records->samples.count;
    return is_left_out || us_keep_raw_sample(source, profiler, batch, raw);
}

/* Returns false if memory ran out. */
static bool take_sample(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                        struct raw_sample *raw)
{
    const struct neutral_event *event = &source->events[raw->event->index];
    source->sample_count++;
    if (raw->time < LAST_REAL_TIME)
        source->last_time = MAX(source->last_time, raw->time);
    if (!event->is_wanted) {
        source->unwanted_count += event->role != ROLE_WAKER;
        source->is_after_waker = false;
        return true;
    }
    if (UNLIKELY(event->role == ROLE_WAKER)) {
        source->base.has_wakers = true;
        if (!source->has_perf_sink && !profiler->wakers)
            return true;
    }
    if (UNLIKELY(event->role == ROLE_SWITCH) && !source->has_perf_sink) {
        /* The idle task waits for nothing, and a thread's last switch has no return. */
        const struct thread *thread = us_processes_thread(&profiler->processes, raw->pid, raw->tid);
        if (thread && raw->tid > 0 && !thread->exit_number)
            us_begin_switch_wait(&source->switch_waits, raw);
        return thread && !source->switch_waits.is_out_of_memory;
    }
    if (UNLIKELY(event->has_lag) && !source->has_perf_sink && profiler->wakers) {
        uint32_t flags = read_blocked_payload(raw->payload).flags;
        if (!us_join_wait_part(&source->wait_parts, raw->tid, flags, &raw->period))
            return false;
        if (flags & WAIT_HAS_LATER_PART)
            return true;
    }
    struct sample sample;
    make_neutral(source, raw, &sample);
    return add_sample(source, profiler, batch, raw, &sample);
}

static bool add_wait(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                     struct ended_wait *wait)
{
    struct sample sample;
    make_neutral(source, &wait->sample, &sample);
    sample.state = wait->state;
    return add_sample(source, profiler, batch, &wait->sample, &sample);
}

static bool take_switch(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                        const struct perf_item *item)
{
    int32_t tid = us_record_origin(&perf_source_header(source)->events, &item->record).tid;
    struct ended_wait wait;
    return us_take_switch(&source->switch_waits, &source->reader.input.pool, tid, item->record.misc,
                          item->time, &wait)
               ? add_wait(source, profiler, batch, &wait)
               : !source->switch_waits.is_out_of_memory;
}

static bool add_item(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                     struct perf_item *item)
{
    if (LIKELY(item->kind == ITEM_SAMPLE)) {
        bool is_added = take_sample(source, profiler, batch, &item->sample);
        if (source->heap.due_events) /* The same stack serves more events. */
            return is_added;
        if (source->reader.pieces.list.count)
            us_pieces_drop(&source->reader.pieces);
        source->reader.language_steps.size = source->reader.continuation.size = 0;
        return is_added;
    }
    source->is_after_waker = false;
    if (item->kind != ITEM_BUILD_ID)
        source->last_time = MAX(source->last_time, item->time);
    if (source->switch_waits.by_tid.count && item->kind == ITEM_OTHER &&
        (item->record.type == RECORD_SWITCH || item->record.type == RECORD_SWITCH_CPU_WIDE))
        return take_switch(source, profiler, batch, item);
    return us_take_side_band(source, profiler, batch, item);
}

/* ---- Batches ---- */

static bool next_item(struct perf_source *source, struct perf_item *item)
{
    return UNLIKELY(is_heap_log(&source->heap)) ? us_heap_next(&source->heap, &source->reader, item)
                                                : us_reader_next(&source->reader, item);
}

static bool fill(struct sample_source *base, struct profiler *profiler, struct batch *batch,
                 unspool_error *error)
{
    struct perf_source *source = (struct perf_source *)base;
    const struct perf_input *input = &source->reader.input;
    if (!batch->source_data && !(batch->source_data = calloc(1, sizeof(struct perf_batch))))
        return us_fail_memory(error);
    struct perf_batch *records = batch->source_data;
    records->samples.count = records->side_band.count = records->pieces.count = 0;
    records->is_needed_by_sink = source->has_perf_sink;
    us_arena_free(&records->payloads);
    if (!vec_reserve(&records->samples, MOST_RECORDS_IN_BATCH))
        return us_fail_memory(error);

    us_input_forget_samples(&source->reader.input);
    while (source->is_after_waker || !us_batch_is_full(batch, profiler)) {
        /* The recorded program may go idle, and what is in hand must not wait for it. */
        source->reader.input.must_not_wait =
            (!batch_is_empty(batch) || profiler->processes.new_programs.count) &&
            !source->is_after_waker;
        struct perf_item item;
        struct ended_wait wait;
        bool has_memory;
        if (next_item(source, &item)) {
            has_memory = add_item(source, profiler, batch, &item);
        } else if (input->has_ended &&
                   us_end_open_wait(&source->switch_waits, &source->reader.input.pool,
                                    source->last_time, &wait)) {
            has_memory = add_wait(source, profiler, batch, &wait);
        } else {
            base->has_ended = input->has_ended;
            break;
        }
        if (!has_memory)
            return us_fail_memory(error);
    }
    source->is_after_waker = false;
    us_input_check_mappings(&source->reader.input);
    if (source->switch_waits.is_out_of_memory)
        return us_fail_memory(error);
    struct bytes kernel_id = us_header_build_id(&input->header, KERNEL_PATH);
    if (kernel_id.size)
        set_kernel_build_id(&source->kernel, kernel_id);
    batch->kernel = source->kernel;
    batch->progress = input->done_size;
    base->lost_count = reader_lost_count(&source->reader);
    return !input->failure.status ||
           us_fail(error, input->failure.status, "%s", input->failure.message);
}

static bool unpack(const struct sample_source *base, struct batch *batch, size_t index,
                   size_t max_frames, struct capture *capture)
{
    const struct perf_batch *records = batch->source_data;
    return us_unpack_stack(&records->samples.items[index],
                           ((const struct perf_source *)base)->machine, max_frames, batch, capture);
}

static bool read_ahead(struct sample_source *base)
{
    return us_input_read_ahead(&((struct perf_source *)base)->reader.input);
}

static void release_captures(void *source_data)
{
    struct perf_batch *records = source_data;
    while (records->blocks.count)
        us_block_release(records->blocks.items[--records->blocks.count]);
    /* Hundreds of batches may wait for the kernel's symbols. */
    if (!records->is_needed_by_sink) {
        free(records->samples.items);
        memset(&records->samples, 0, sizeof records->samples);
    }
}

static void free_data(void *source_data)
{
    struct perf_batch *records = source_data;
    free(records->samples.items);
    free(records->side_band.items);
    free(records->pieces.items);
    free(records->blocks.items);
    us_arena_free(&records->payloads);
    free(records);
}

static void warn(struct sample_source *base, const struct warner *warner)
{
    struct perf_source *source = (struct perf_source *)base;
    us_reader_warn(&source->reader, warner);
    if (base->has_ended && source->wait_parts.held_length) {
        us_warn(warner,
                "%s: %" PRIu64 " ms of long waits are left out, as their ends are missing; "
                "they show without --wakers",
                base->name, source->wait_parts.held_length / MILLISECOND);
        source->wait_parts.held_length = 0;
    }
}

/* ---- Opening ---- */

static enum recorded_kernel recorded_kernel_of(const struct perf_header *header)
{
    struct utsname system;
    if (!header->features[FEATURE_OS_RELEASE].size)
        return RECORDED_KERNEL_UNKNOWN;
    return uname(&system) == 0 && bytes_equal(us_header_string(header, FEATURE_OS_RELEASE),
                                              bytes_of_string(system.release))
               ? RECORDED_KERNEL_OURS
               : RECORDED_KERNEL_OTHER;
}

bool us_perf_source_open(struct perf_source *source, const char *name, int descriptor, bool may_map,
                         unspool_error *error)
{
    const struct perf_input *input = &source->reader.input;
    if (!us_input_open(&source->reader.input, name, descriptor, may_map, error) ||
        !us_heap_open(&source->heap, input, descriptor, error))
        return false;
    const struct events *events = &input->header.events;
    if (!(source->events = us_neutral_events(events)))
        return us_fail_memory(error);

    const struct event *first = events->list.items[0];
    source->machine = us_header_arch(&input->header);
    source->base = (struct sample_source){
        .name = input->name,
        .total_size = input->total_size,
        .host = us_header_string(&input->header, FEATURE_HOSTNAME),
        .kernel_arch = source->machine,
        .kernel = recorded_kernel_of(&input->header),
        .kernel_symbols = input->header.simpleperf.files.kernel,
        .stored_names = &source->reader.input.header.stored.names,
        .is_of_command = first->flags & ATTR_ENABLE_ON_EXEC,
        .has_monotonic_clock = (first->flags & ATTR_USE_CLOCK) &&
                               first->clock == LINUX_CLOCK_MONOTONIC &&
                               (first->sample_type & SAMPLE_TIME),
        .heap_levels = source->heap.history.levels.items,
        .heap_level_count = source->heap.history.levels.count,
        .fill = fill,
        .read_ahead = read_ahead,
        .unpack = unpack,
        .release_captures = release_captures,
        .free_data = free_data,
        .warn = warn,
    };
    source->base.stored_names->is_unfinished = input->header.has_early_features;
    us_find_origin(source);
    return true;
}

void us_perf_source_close(struct perf_source *source)
{
    us_switch_waits_free(&source->switch_waits);
    us_wait_parts_free(&source->wait_parts);
    us_reader_close(&source->reader);
    us_heap_close(&source->heap);
    free(source->events);
}
