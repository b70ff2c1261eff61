#include "perf/reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/words.h"
#include "jit/paths.h"
#include "perf/continuation.h"
#include "perf/fingerprints.h"
#include "perf/notes.h"

enum {
    KSYMBOL_UNREGISTER = 1,
    PROTECTION_EXECUTE = 4,
};

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return start + MIN(size, UINT64_MAX - start);
}

static enum binary_kind kind_of(const struct mapping *mapping, bool is_kernel)
{
    const char *path = mapping->path;
    if (!is_kernel)
        return mapping->is_jitdump || us_names_anonymous_memory(path, mapping->build_id.size)
                   ? BINARY_ANONYMOUS
                   : BINARY_FILE;
    bool is_module =
        path[0] == '[' ? !string_begins_with(path, KERNEL_PATH) : strstr(path, ".ko") != NULL;
    return is_module ? BINARY_KERNEL_MODULE : BINARY_KERNEL;
}

static bool read_mapping(const struct perf_header *header, const struct record *record,
                         struct mapping *mapping)
{
    struct cursor cursor = cursor_over(record->body);
    bool is_kernel = (record->misc & MISC_MODE_MASK) == MISC_MODE_KERNEL;
    *mapping = (struct mapping){.is_code = !(record->misc & MISC_MMAP_DATA)};
    mapping->pid = (int32_t)cursor_u64(&cursor);
    mapping->start = cursor_u64(&cursor);
    mapping->end = end_of(mapping->start, cursor_u64(&cursor));
    mapping->file_offset = cursor_u64(&cursor);
    uint32_t protection = 0;
    if (record->type == RECORD_MMAP2) {
        uint8_t id_size = (uint8_t)cursor_u32(&cursor);
        struct bytes id = cursor_bytes(&cursor, BUILD_ID_FIELD_SIZE);
        struct cursor inode = cursor_at(id, sizeof(uint32_t));
        if (record->misc & MISC_MMAP_BUILD_ID) {
            mapping->build_id = bytes_slice(id, 0, id_size);
        } else {
            mapping->inode = cursor_u64(&inode);
            mapping->inode_generation = (uint32_t)cursor_u64(&inode);
        }
        /* The mappings that perf makes up for the kernel have no protection at all. */
        protection = (uint32_t)cursor_u64(&cursor);
        mapping->is_code &= is_kernel || (protection & PROTECTION_EXECUTE);
    }
    mapping->path = cursor_string(&cursor);
    if (cursor.failed)
        return false;
    mapping->fingerprint = read_fingerprint(cursor, mapping->path);
    mapping->is_jitdump = !is_kernel && us_names_jitdump(mapping->path);
    mapping->kind = kind_of(mapping, is_kernel);
    if (header->simpleperf.files.by_path.newest)
        us_simpleperf_describe_mapping(&header->simpleperf.files, protection, mapping);
    return true;
}

static bool read_kernel_function(const struct record *record, struct mapping *mapping)
{
    struct cursor cursor = cursor_over(record->body);
    *mapping = (struct mapping){.kind = BINARY_KERNEL_FUNCTION};
    mapping->start = cursor_u64(&cursor);
    mapping->end = end_of(mapping->start, cursor_u32(&cursor));
    cursor_skip(&cursor, sizeof(uint16_t));
    mapping->is_code = !(cursor_u16(&cursor) & KSYMBOL_UNREGISTER);
    mapping->path = cursor_string(&cursor);
    return !cursor.failed;
}

static bool read_name(const struct record *record, struct thread_change *thread)
{
    struct cursor cursor = cursor_over(record->body);
    *thread = (struct thread_change){.is_exec = record->misc & MISC_COMM_EXEC};
    thread->id.pid = (int32_t)cursor_u32(&cursor);
    thread->id.tid = (int32_t)cursor_u32(&cursor);
    thread->name = cursor_until(&cursor, 0);
    return !cursor.failed;
}

static bool read_task(const struct record *record, struct thread_change *thread)
{
    struct cursor cursor = cursor_over(record->body);
    *thread = (struct thread_change){0};
    thread->id.pid = (int32_t)cursor_u32(&cursor);
    thread->parent.pid = (int32_t)cursor_u32(&cursor);
    thread->id.tid = (int32_t)cursor_u32(&cursor);
    thread->parent.tid = (int32_t)cursor_u32(&cursor);
    thread->is_synthetic = cursor_u64(&cursor) == 0 || (record->misc & MISC_FORK_SYNTHETIC);
    return !cursor.failed;
}

/* A sample that reads a group's counters gives a sample for each, weighed by its increase. */
static bool next_of_group(struct perf_reader *reader, struct raw_sample *sample)
{
    struct raw_sample *group = &reader->group;
    while (group->counters.size) {
        struct cursor counters = cursor_over(group->counters);
        uint64_t key[2], count;
        us_read_counter(group->event, &counters, &key[0], &count);
        group->counters = cursor_rest(&counters);
        const struct event *member = us_map_get(&reader->input.header.events.by_id, key[0]);
        if (!member)
            continue;
        key[1] = member->flags & ATTR_INHERIT ? (uint32_t)group->tid : 0;
        struct dict_entry *last =
            us_dict_intern(&reader->last_counts, (struct bytes){(uint8_t *)key, sizeof key});
        if (!last)
            return us_fail_memory(&reader->input.failure);
        *sample = *group;
        sample->event = member;
        sample->period = count >= last->value.number ? count - last->value.number : count;
        last->value.number = count;
        if (sample->period && !us_deferrals_hold(&reader->deferrals, sample))
            return true;
    }
    return false;
}

static bool read_sample(struct perf_reader *reader, const struct stored_record *stored,
                        struct raw_sample *sample)
{
    const struct event *event =
        us_event_of_sample(&reader->input.header.events, stored->record.body);
    if (!event || !us_parse_sample(event, &stored->record, sample)) {
        reader->unreadable_count++;
        return false;
    }
    sample->block = stored->block;
    if (!sample->counters.size || !(event->read_format & READ_ID))
        return !us_deferrals_hold(&reader->deferrals, sample);
    reader->group = *sample;
    return false;
}

static bool read_change(const struct perf_header *header, const struct record *record,
                        struct perf_item *item)
{
    switch (record->type) {
    case RECORD_COMM:
        item->kind = ITEM_NAME;
        return read_name(record, &item->thread);
    case RECORD_FORK:
    case RECORD_EXIT:
        item->kind = record->type == RECORD_FORK ? ITEM_FORK : ITEM_EXIT;
        return read_task(record, &item->thread);
    case RECORD_KSYMBOL:
        item->kind = ITEM_MAPPING;
        return read_kernel_function(record, &item->mapping);
    default:
        item->kind = ITEM_MAPPING;
        return read_mapping(header, record, &item->mapping);
    }
}

static void take_note(struct perf_reader *reader, struct note note)
{
    if (note.kind == NOTE_CONTINUATION && !us_gather_part(&reader->continuation, note.data))
        us_fail_memory(&reader->input.failure);
    if (note.kind == NOTE_LANGUAGE_STEPS) {
        reader->language_steps_time = note.time;
        if (!us_gather_part(&reader->language_steps, note.data))
            us_fail_memory(&reader->input.failure);
    }
    if (note.kind == NOTE_NAMES &&
        !us_read_name_entries(&reader->input.header.stored, note.data, false))
        us_fail_memory(&reader->input.failure);
}

/* Returns false if the record leaves nothing to report yet. */
static bool interpret(struct perf_reader *reader, const struct stored_record *stored,
                      struct perf_item *item)
{
    const struct record *record = &stored->record;
    struct perf_header *header = &reader->input.header;
    struct cursor cursor = cursor_over(record->body);
    if (LIKELY(record->type == RECORD_SAMPLE))
        return read_sample(reader, stored, &item->sample);
    item->kind = ITEM_OTHER;
    item->time = us_record_time(&header->events, record);
    item->record = *record;
    switch (record->type) {
    case RECORD_SWITCH:
    case RECORD_SWITCH_CPU_WIDE:
        return true;
    case RECORD_CALLCHAIN_DEFERRED:
        us_deferrals_finish(&reader->deferrals, us_record_origin(&header->events, record).tid,
                            record->body);
        return false;
    case RECORD_EVENT_TYPE:
        take_note(reader, read_note(record->body));
        return false;
    case RECORD_STACK_PIECE:
        if (!us_pieces_add(&reader->pieces, stored))
            us_fail_memory(&reader->input.failure);
        return false;
    case RECORD_THROTTLE:
        reader->throttle_count++;
        return true;
    case RECORD_LOST:
        cursor_skip(&cursor, sizeof(uint64_t));
        uint64_t lost = cursor_u64(&cursor);
        reader->lost_records += lost;
        reader->new_lost_records += record->misc & MISC_LOST_TO_SHEDDING ? 0 : lost;
        return true;
    case RECORD_LOST_SAMPLES:
        reader->lost_samples += record->misc & MISC_LOST_TO_FILTER ? 0 : cursor_u64(&cursor);
        return true;
    case RECORD_BUILD_ID:
        item->kind = ITEM_BUILD_ID;
        item->mapping.path = us_header_add_build_id(header, record);
        return item->mapping.path || us_fail_memory(&reader->input.failure);
    default:
        if ((record->misc & MISC_MODE_MASK) > MISC_MODE_USER)
            return false; /* The record is of a virtual machine's guest. */
        if (!read_change(header, record, item)) {
            reader->unreadable_count++;
            return false;
        }
        if (record->type == RECORD_EXIT)
            us_deferrals_finish(&reader->deferrals, item->thread.id.tid, (struct bytes){0});
        return true;
    }
}

bool us_reader_next(struct perf_reader *reader, struct perf_item *item)
{
    struct perf_input *input = &reader->input;
    struct deferrals *deferrals = &reader->deferrals;
    for (;;) {
        item->kind = ITEM_SAMPLE;
        if (next_of_group(reader, &item->sample) ||
            us_deferrals_next(deferrals, &input->pool, &item->sample))
            return true;
        if (deferrals->is_out_of_memory)
            us_fail_memory(&input->failure);
        if (input->failure.status)
            return false;

        struct stored_record stored;
        if (us_input_next(input, &stored)) {
            if (interpret(reader, &stored, item))
                return true;
        } else if (input->has_ended && deferrals->by_tid.count) {
            us_deferrals_finish_all(deferrals);
        } else {
            return false;
        }
    }
}

void us_reader_warn(struct perf_reader *reader, const struct warner *warner)
{
    if (reader->input.has_ended && !order_has_next(&reader->input.order))
        us_input_warn(&reader->input, warner);
    if (reader->unreadable_count)
        us_warn(warner, "%s: %" PRIu64 " records are damaged or of an unknown event, and left out",
                reader->input.name, reader->unreadable_count);
    if (reader->broken_continuation_count)
        us_warn(warner,
                "%s: the outer frames of %" PRIu64
                " deep stacks are damaged or missing, so those are cut",
                reader->input.name, reader->broken_continuation_count);
    if (reader->broken_steps_count)
        us_warn(warner,
                "%s: the language's frames of %" PRIu64
                " stacks are damaged or missing, so those have only their native ones",
                reader->input.name, reader->broken_steps_count);
    reader->broken_continuation_count = reader->broken_steps_count = 0;
    if (reader->new_lost_records)
        us_warn(warner,
                "%s: the kernel dropped %" PRIu64 " records, and mappings may be among them; "
                "record at a lower rate (-F), or with a larger buffer (-m)",
                reader->input.name, reader->new_lost_records);
    if (reader->throttle_count)
        us_warn(warner,
                "%s: the kernel throttled sampling %" PRIu64 " time%s, each until its next "
                "tick, so the weights are too low; record at a lower rate (-F, -c), or raise "
                "kernel.perf_event_max_sample_rate",
                reader->input.name, reader->throttle_count, reader->throttle_count == 1 ? "" : "s");
    reader->new_lost_records = reader->throttle_count = reader->unreadable_count = 0;
}

void us_reader_close(struct perf_reader *reader)
{
    us_deferrals_free(&reader->deferrals);
    us_pieces_drop(&reader->pieces);
    free(reader->pieces.list.items);
    us_dict_free(&reader->last_counts);
    us_text_free(&reader->continuation);
    us_text_free(&reader->language_steps);
    us_input_close(&reader->input);
}
