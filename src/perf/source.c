#include "perf/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/sort.h"
#include "perf/fingerprints.h"
#include "perf/labels.h"
#include "perf/origin.h"
#include "perf/retelling.h"
#include "perf/unpack.h"
#include "perf/writing.h"

enum {
    LINUX_CLOCK_MONOTONIC = 1,
};

/* ---- Samples ---- */

static bool keep_payload(struct perf_batch *records, struct bytes *payload)
{
    payload->data = us_arena_copy(&records->payloads, payload->data, payload->size);
    return payload->data != NULL;
}

static bool hold_block(struct perf_batch *records, struct block *block, uint64_t batch_number)
{
    if (block->last_batch == batch_number)
        return true;
    if (!vec_push(&records->blocks, block))
        return false;
    us_block_hold(block)->last_batch = batch_number;
    return true;
}

/* Adds a sample's pieces of stack to its batch. Returns false if memory ran out. */
static bool attach_pieces(const struct waiting_pieces *waiting, struct batch *batch,
                          struct raw_sample *raw)
{
    struct perf_batch *records = batch->source_data;
    raw->first_piece = (uint32_t)records->pieces.count;
    raw->piece_count = (uint32_t)waiting->list.count;
    raw->stack_is_full = waiting->is_cut;
    size_t size = 0;
    for (size_t i = 0; i < raw->piece_count; i++) {
        const struct waiting_piece *next = &waiting->list.items[i];
        if (!hold_block(records, next->block, batch->number) ||
            !vec_push(&records->pieces, next->piece))
            return false;
        size += sizeof next->piece + next->piece.bytes.size;
    }
    /* The first and last blocks are shared with other samples, but those between are not. */
    batch->captured_size += MAX(size, (MAX(waiting->block_count, 2) - 2) * BLOCK_SIZE);
    return raw->piece_count < 2 || us_sort_by_key(records->pieces.items + raw->first_piece,
                                                  raw->piece_count, sizeof *records->pieces.items);
}

static struct sample neutral_sample(const struct perf_source *source, const struct raw_sample *raw)
{
    const struct neutral_event *event = &source->events[raw->event->index];
    struct sample sample = {
        .time = raw->time,
        .weights = {[WEIGHT_OWN] = raw->period, [WEIGHT_COUNT] = 1},
        .event = &event->shown,
        .pid = raw->pid,
        .tid = raw->tid,
        .cpu = raw->leader->sample_type & SAMPLE_CPU ? (int32_t)raw->cpu : -1,
        .state = event->state,
        .pc = raw->ip,
    };
    /* In a record, the stack's copy follows the registers. */
    if (raw->registers.size && raw->stack.size)
        sample.walk_input = (struct bytes){
            raw->registers.data, (size_t)(raw->stack.data - raw->registers.data) + raw->stack.size};
    return sample;
}

/*
 * Makes a stored sample's labels end with its continuation, if it has one, and counts that towards
 * the batch's size. Returns false if memory ran out.
 */
static bool take_continuation(struct perf_reader *reader, struct batch *batch,
                              struct raw_sample *raw)
{
    struct cursor labels = cursor_over(raw->labels);
    struct stack_labels stack = us_read_stack_labels(&labels);
    if (LIKELY(!stack.is_continued))
        return true;
    size_t depth = us_user_chain(raw).size / sizeof(uint64_t);
    if (stack.is_continuation_in_notes) {
        struct text whole = {0};
        us_add_labels_with_continuation(&whole, raw->labels, depth,
                                        text_bytes(&reader->continuation));
        reader->continuation.size = 0;
        raw->labels = text_bytes(&whole);
        bool is_kept = !whole.failed && keep_payload(batch->source_data, &raw->labels);
        us_text_free(&whole);
        if (!is_kept)
            return false;
    }
    size_t count = us_find_continuation(raw->labels, depth, &(struct bytes){0});
    reader->broken_continuation_count += !count;
    batch->captured_size += count * sizeof(uint64_t) + raw->labels.size;
    return true;
}

/* Returns false if memory ran out. */
static bool add_sample(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                       struct raw_sample *raw)
{
    source->sample_count++;
    if (!source->events[raw->event->index].is_wanted) {
        source->unwanted_count++;
        return true;
    }
    struct perf_batch *records = batch->source_data;
    struct sample sample = neutral_sample(source, raw);
    if (!us_batch_add(batch, profiler, &sample))
        return false;
    if (batch->samples.count == records->samples.count)
        return true; /* The filter has left it out. */

    if (raw->labels.size && !take_continuation(&source->reader, batch, raw))
        return false;
    if (!source->reader.pieces.list.count || source->reader.pieces.time != raw->time)
        batch->captured_size +=
            (raw->register_abi ? raw->leader->stack_copy_size : 0) + raw->chain.size;
    else if (!attach_pieces(&source->reader.pieces, batch, raw))
        return false;
    if (!source->keeps_payloads) {
        raw->payload = (struct bytes){0};
    } else if (raw->payload.size) {
        batch->needs_kernel_names = true; /* A payload may name the kernel's functions. */
        if (!keep_payload(records, &raw->payload))
            return false;
    }
    return hold_block(records, raw->block, batch->number) && vec_push(&records->samples, *raw);
}

/* ---- Other records. Each of these returns false if memory ran out. ---- */

/*
 * Adds a mapping's record with what identifies its file, where the kernel gave no build id: the
 * file's own, or else its fingerprint. Adds nothing if neither is needed.
 */
static void add_identified(const struct profiler *profiler, const struct mapping *mapping,
                           struct side_band_record *record, struct bytes body, struct text *out)
{
    const struct process *process = us_map_get(&profiler->processes.by_pid, (uint32_t)mapping->pid);
    const struct region *region =
        process ? us_space_overlap(process->space, LAYER_MAPPINGS, mapping->start, mapping->start)
                : NULL;
    const struct binary *binary = region ? region->tag : NULL;
    size_t path_start = (uintptr_t)mapping->path - (uintptr_t)body.data;
    if (binary && binary->fingerprint.is_known && path_start < body.size) {
        add_with_fingerprint(out, bytes_slice(body, 0, path_start + strlen(mapping->path)),
                             &binary->fingerprint);
    } else if (binary && binary->build_id.size && record->type == RECORD_MMAP2 &&
               !(record->misc & MISC_MMAP_BUILD_ID)) {
        /* The header lists build ids too, but only if the recorder lives to write them. */
        add_mapping_with_build_id(out, record->origin.payload, binary->build_id);
        record->misc |= MISC_MMAP_BUILD_ID;
    }
}

static bool keep_side_band(const struct perf_source *source, struct profiler *profiler,
                           struct batch *batch, const struct perf_item *item)
{
    const struct record *record = &item->record;
    struct origin origin = us_record_origin(&perf_source_header(source)->events, record);
    struct cursor subject = cursor_over(record->body);
    int32_t pid = (int32_t)cursor_u32(&subject), tid = (int32_t)cursor_u32(&subject);
    /* A record that the recorder made up has no origin, and goes under the thread it is about. */
    bool is_made_up = !origin.tid && pid > 0 &&
                      (item->kind == ITEM_NAME || item->kind == ITEM_MAPPING) &&
                      record->type != RECORD_KSYMBOL;
    const struct thread *thread = us_processes_thread(
        &profiler->processes, is_made_up ? pid : origin.pid, is_made_up ? tid : origin.tid);
    if (!thread)
        return false;
    struct sample moment = {item->time, .pid = origin.pid, .tid = origin.tid,
                            .cpu = (int32_t)origin.cpu};
    struct side_band_record kept = {
        .position = batch->samples.count,
        .type = record->type,
        .misc = record->misc,
        .origin = {origin.event, origin.event, item->time, .pid = origin.pid, .tid = origin.tid,
                   .cpu = origin.cpu,
                   .payload = bytes_slice(record->body, 0, record->body.size - origin.size)},
        .thread_name = thread->name,
        .passes_filter = us_filter_passes(&profiler->filter, &moment, thread->name),
    };
    struct perf_batch *records = batch->source_data;
    batch->other_count++;
    struct text extended = {0};
    if (item->kind == ITEM_MAPPING && item->mapping.kind == BINARY_FILE && item->mapping.is_code &&
        source->base.origin.is_watched)
        add_identified(profiler, &item->mapping, &kept, record->body, &extended);
    if (extended.size)
        kept.origin.payload = text_bytes(&extended);
    bool is_kept = !extended.failed && keep_payload(records, &kept.origin.payload) &&
                   vec_push(&records->side_band, kept);
    us_text_free(&extended);
    return is_kept;
}

static void set_kernel_build_id(struct kernel_identity *kernel, struct bytes id)
{
    kernel->build_id_size = MIN(id.size, sizeof kernel->build_id);
    if (id.size)
        memcpy(kernel->build_id, id.data, kernel->build_id_size);
}

/* The kernel's own mapping is named as in "[kernel.kallsyms]_text", with that symbol's address. */
static void identify_kernel(struct kernel_identity *kernel, const struct mapping *mapping,
                            bool is_simpleperf)
{
    if (strncmp(mapping->path, KERNEL_PATH, strlen(KERNEL_PATH)) != 0)
        return;
    (void)snprintf(kernel->anchor, sizeof kernel->anchor, "%s",
                   mapping->path + strlen(KERNEL_PATH));
    /* simpleperf gives no offset, and starts the mapping at that symbol. */
    kernel->anchor_address = is_simpleperf ? mapping->start : mapping->file_offset;
    set_kernel_build_id(kernel, mapping->build_id);
}

static bool report_mapping(struct perf_source *source, struct processes *processes,
                           struct mapping *mapping, uint64_t time)
{
    if (is_kernel_kind(mapping->kind))
        identify_kernel(&source->kernel, mapping,
                        perf_source_header(source)->simpleperf.meta_info.size > 0);
    /* A 32-bit process has another vdso, which the recorder may take for the 64-bit one. */
    if (mapping->start <= UINT32_MAX && strcmp(mapping->path, "[vdso]") == 0) {
        mapping->path = "[vdso32]";
        mapping->build_id.size = 0;
    }
    bool needs_file = mapping->kind == BINARY_FILE && mapping->is_code;
    if (needs_file && !mapping->build_id.size && !mapping->fingerprint.is_known)
        mapping->build_id = us_header_build_id(perf_source_header(source), mapping->path);
    if (needs_file && !mapping->build_id.size)
        mapping->mapped_at = us_time_of_day(source, time);
    return us_processes_map(processes, mapping, time);
}

static bool report_change(struct perf_source *source, struct processes *processes,
                          struct perf_item *item)
{
    const struct thread_change *change = &item->thread;
    switch (item->kind) {
    case ITEM_MAPPING:
        return report_mapping(source, processes, &item->mapping, item->time);
    case ITEM_NAME:
        return us_processes_rename(processes, change->id, change->name, change->is_exec);
    case ITEM_FORK:
        return change->is_synthetic
                   ? us_processes_thread(processes, change->id.pid, change->id.tid) != NULL
                   : us_processes_fork(processes, change->id, change->parent, item->time);
    case ITEM_EXIT:
        us_processes_exit(processes, change->id.tid);
        return true;
    case ITEM_BUILD_ID: /* A pipe gives it only just before the file's first sample. */
        return us_processes_correct(
            processes, item->mapping.path,
            us_header_build_id(perf_source_header(source), item->mapping.path));
    default:
        return true;
    }
}

static bool add_item(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                     struct perf_item *item)
{
    if (LIKELY(item->kind == ITEM_SAMPLE)) {
        bool is_added = add_sample(source, profiler, batch, &item->sample);
        if (source->reader.pieces.list.count)
            us_pieces_drop(&source->reader.pieces);
        return is_added;
    }
    bool is_kept =
        item->kind != ITEM_BUILD_ID && (source->side_band_types >> item->record.type & 1);
    return report_change(source, &profiler->processes, item) &&
           (!is_kept || keep_side_band(source, profiler, batch, item));
}

/* ---- Batches ---- */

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
    while (!us_batch_is_full(batch, profiler)) {
        /* The recorded program may go idle, and what is in hand must not wait for it. */
        source->reader.input.must_not_wait = !batch_is_empty(batch);
        struct perf_item item;
        if (!us_reader_next(&source->reader, &item)) {
            base->has_ended = input->has_ended;
            break;
        }
        if (!add_item(source, profiler, batch, &item))
            return us_fail_memory(error);
    }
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
    us_reader_warn(&((struct perf_source *)base)->reader, warner);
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

static void describe_event(const struct event *event, struct neutral_event *neutral)
{
    *neutral = (struct neutral_event){
        .shown = {event->name, neutral->weight_types, MOST_WEIGHTS},
        .weight_types = {[WEIGHT_OWN] = {event->name,
                                         event_counts_time(event) ? UNIT_NANOSECONDS : UNIT_COUNT},
                         [WEIGHT_COUNT] = {"samples", UNIT_COUNT}},
        /* This is the event of `perf record --off-cpu`. */
        .state = strcmp(event->name, "offcpu-time") == 0 ? UNSPOOL_THREAD_BLOCKED
                                                         : UNSPOOL_THREAD_RUNNING,
        .is_wanted = true,
    };
}

bool us_perf_source_open(struct perf_source *source, const char *name, int descriptor,
                         unspool_error *error)
{
    const struct perf_input *input = &source->reader.input;
    if (!us_input_open(&source->reader.input, name, descriptor, error))
        return false;
    const struct events *events = &input->header.events;
    if (!(source->events = calloc(events->list.count, sizeof *source->events)))
        return us_fail_memory(error);
    for (size_t i = 0; i < events->list.count; i++)
        describe_event(events->list.items[i], &source->events[i]);

    const struct event *first = events->list.items[0];
    source->machine = us_header_arch(&input->header);
    source->base = (struct sample_source){
        .name = input->name,
        .total_size = input->total_size,
        .kernel_arch = source->machine,
        .kernel = recorded_kernel_of(&input->header),
        .kernel_symbols = input->header.simpleperf.files.kernel,
        .stored_names = &source->reader.input.header.stored.names,
        .has_monotonic_clock = (first->flags & ATTR_USE_CLOCK) &&
                               first->clock == LINUX_CLOCK_MONOTONIC &&
                               (first->sample_type & SAMPLE_TIME),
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
    us_reader_close(&source->reader);
    free(source->events);
}
