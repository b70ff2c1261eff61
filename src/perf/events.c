#include "perf/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "perf/notes.h"

const char *us_counter_name(uint32_t type, uint64_t config)
{
    static const char *const names[][10] = {
        [EVENT_TYPE_HARDWARE] = {"cycles", "instructions", "cache-references", "cache-misses",
                                 "branches", "branch-misses", "bus-cycles",
                                 "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"},
        [EVENT_TYPE_SOFTWARE] = {"cpu-clock", "task-clock", "page-faults", "context-switches",
                                 "cpu-migrations", "minor-faults", "major-faults",
                                 "alignment-faults", "emulation-faults", "dummy"},
    };
    return type < COUNT_OF(names) && config < COUNT_OF(names[0]) ? names[type][config] : NULL;
}

/* The recorder's own names come last in a file, so a cut one has only these. */
static bool name_after_attribute(struct events *events, struct event *event)
{
    const char *modifier = event->flags & ATTR_EXCLUDE_KERNEL ? ":u"
                           : event->flags & ATTR_EXCLUDE_USER ? ":k"
                                                              : "";
    /* A hybrid processor's core type lies in the upper half. */
    const char *counter = us_counter_name(event->type, (uint32_t)event->config);
    char name[64];
    if (counter)
        (void)snprintf(name, sizeof name, "%s%s", counter, modifier);
    else
        (void)snprintf(name, sizeof name, "type%" PRIu32 "/0x%" PRIx64 "/%s", event->type,
                       event->config, modifier);
    return us_events_rename(events, event, bytes_of_string(name));
}

bool us_events_add(struct events *events, struct bytes attribute, struct bytes ids)
{
    struct event *event = us_arena_alloc(&events->arena, sizeof *event);
    attribute.data = us_arena_copy(&events->arena, attribute.data, attribute.size);
    if (!event || !attribute.data)
        return false;
    *event = (struct event){.attribute = attribute};
    /* An old, short attribute reads as zeros, just as the kernel takes it. */
    struct cursor cursor = cursor_over(attribute);
    event->index = events->list.count;
    event->type = cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    event->config = cursor_u64(&cursor);
    event->period = cursor_u64(&cursor);
    event->sample_type = cursor_u64(&cursor);
    event->read_format = cursor_u64(&cursor);
    event->flags = cursor_u64(&cursor);
    cursor_skip(&cursor, 24);
    event->branch_sample_type = cursor_u64(&cursor);
    event->register_mask = cursor_u64(&cursor);
    event->stack_copy_size = cursor_u32(&cursor);
    event->clock = cursor_u32(&cursor);
    cursor_skip(&cursor, 12);
    event->longest_chain = cursor_u16(&cursor);
    event->longest_chain = event->longest_chain ? event->longest_chain : USUAL_LONGEST_CHAIN;
    return name_after_attribute(events, event) && vec_push(&events->list, event) &&
           us_events_add_ids(events, event, ids);
}

bool us_events_add_ids(struct events *events, struct event *event, struct bytes ids)
{
    for (struct cursor cursor = cursor_over(ids); cursor_left(&cursor) >= sizeof(uint64_t);) {
        if (!us_map_put(&events->by_id, cursor_u64(&cursor), event))
            return false;
    }
    return true;
}

bool us_events_rename(struct events *events, struct event *event, struct bytes name)
{
    enum {
        LONGEST_NAME = 1024
    };
    size_t size = MIN(name.size, LONGEST_NAME);
    char *copy = us_arena_string(&events->arena, name.data, size);
    if (!copy)
        return false;
    us_make_printable(copy, size);
    event->name = copy;
    event->is_off_cpu = strcmp(copy, "offcpu-time") == 0;
    return true;
}

void us_events_free(struct events *events)
{
    free(events->list.items);
    us_map_free(&events->by_id);
    us_arena_free(&events->arena);
}

/* Every field that comes before or after an id or a time takes one word. */
static size_t size_of_fields(const struct event *event, uint64_t fields)
{
    size_t size = 0;
    for (uint64_t present = event->sample_type & fields; present; present &= present - 1)
        size += sizeof(uint64_t);
    return size;
}

static uint64_t word_at(struct bytes body, uint64_t offset)
{
    struct cursor cursor = cursor_at(body, offset);
    return cursor_u64(&cursor);
}

/* Events may differ in layout, but the recorder keeps their ids in the same place. */
const struct event *us_event_of_sample(const struct events *events, struct bytes body)
{
    if (events->list.count <= 1)
        return events->list.count ? events->list.items[0] : NULL;
    const struct event *first = events->list.items[0];
    if (first->sample_type & SAMPLE_IDENTIFIER)
        return us_map_get(&events->by_id, word_at(body, 0));
    if (!(first->sample_type & SAMPLE_ID))
        return first;
    size_t offset = size_of_fields(first, SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_ADDR);
    return us_map_get(&events->by_id, word_at(body, offset));
}

static const struct event *event_of_record(const struct events *events, struct bytes body)
{
    const struct event *first = events->list.items[0];
    const struct event *named = first->sample_type & SAMPLE_IDENTIFIER
                                    ? us_map_get(&events->by_id, word_at(body, body.size - 8))
                                    : NULL;
    return named ? named : first;
}

/*
 * Reads a field of a record's sample_id trailer, or gives 0 if it is absent. `later_fields` are
 * those that may follow it.
 */
static uint64_t trailing_field(const struct events *events, struct bytes body, uint64_t field,
                               uint64_t later_fields)
{
    const struct event *event = events->list.count ? event_of_record(events, body) : NULL;
    if (!event || !(event->flags & ATTR_SAMPLE_ID_ALL) || !(event->sample_type & field))
        return 0;
    return word_at(body, (uint64_t)body.size - size_of_fields(event, field | later_fields));
}

enum {
    FIELDS_AFTER_TIME = SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER,
};

uint64_t us_record_time(const struct events *events, const struct record *record)
{
    uint64_t time = 0;
    if (record->type == RECORD_SAMPLE) {
        const struct event *event = us_event_of_sample(events, record->body);
        if (event && (event->sample_type & SAMPLE_TIME))
            time = word_at(record->body,
                           size_of_fields(event, SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID));
    } else if (record->type < RECORD_ATTR) {
        time = trailing_field(events, record->body, SAMPLE_TIME, FIELDS_AFTER_TIME);
    } else if (record->type == RECORD_EVENT_TYPE) {
        time = read_note(record->body).time;
    } else if (record->type == RECORD_STACK_PIECE) {
        time = word_at(record->body, 0);
    }
    return time == UINT64_MAX ? 0 : time;
}

struct origin us_record_origin(const struct events *events, const struct record *record)
{
    struct origin origin = {event_of_record(events, record->body), -1, -1, 0, 0};
    if (!(origin.event->flags & ATTR_SAMPLE_ID_ALL))
        return origin;
    origin.size = MIN(record->body.size,
                      size_of_fields(origin.event, SAMPLE_TID | SAMPLE_TIME | FIELDS_AFTER_TIME));
    origin.cpu = (uint32_t)trailing_field(events, record->body, SAMPLE_CPU, SAMPLE_IDENTIFIER);
    if (origin.event->sample_type & SAMPLE_TID) {
        uint64_t ids = word_at(record->body, record->body.size - origin.size);
        origin.pid = (int32_t)ids;
        origin.tid = (int32_t)(ids >> 32);
    }
    return origin;
}
