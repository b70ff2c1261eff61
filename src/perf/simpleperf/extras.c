#include "perf/simpleperf/extras.h"

#include "base/words.h"
#include "perf/header.h"

enum {
    LARGEST_SPLIT_RECORD = 64 << 20,
    MOST_NAMED_EVENTS = 1024, /* Each is compared with every event. */
};

/* ---- Features ---- */

/* Each line is "NAME,TYPE,CONFIG". Counters keep the names that perf gives them. */
static bool name_events(struct events *events, struct cursor lines)
{
    for (size_t count = 0; cursor_left(&lines) && count < MOST_NAMED_EVENTS; count++) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        struct bytes name = cursor_until(&line, ',');
        uint64_t type = cursor_decimal(&line);

        uint64_t config = cursor_decimal(&line);
        for (size_t i = 0; i < events->list.count && name.size; i++) {
            struct event *event = events->list.items[i];
            if (event->type == type && event->config == config &&
                !us_counter_name(event->type, (uint32_t)config) &&
                !us_events_rename(events, event, name))
                return false;
        }
    }
    return true;
}

/* The value that follows a key in a list, where each is followed by its own delimiter. */
static struct cursor find_value(struct bytes list, const char *key, char key_end, char value_end)
{
    for (struct cursor cursor = cursor_over(list); cursor_left(&cursor);) {
        bool is_wanted = bytes_equal(cursor_until(&cursor, (uint8_t)key_end), bytes_of_string(key));
        struct bytes value = cursor_until(&cursor, (uint8_t)value_end);
        if (is_wanted)
            return cursor_over(value);
    }
    return (struct cursor){0};
}

static bool read_meta_info(struct perf_header *header, struct bytes info)
{
    header->simpleperf.meta_info = info;
    struct cursor counts = find_value(info, "record_stat", '\0', '\0');
    struct cursor lost = find_value(cursor_rest(&counts), "userspace_lost_samples", '=', ',');
    header->simpleperf.lost_samples = cursor_decimal(&lost);
    /* The versions that write this feature move each return address back into its call. */
    for (size_t i = 0; i < header->events.list.count; i++)
        header->events.list.items[i]->chain_has_calls = info.size > 0;
    return name_events(&header->events, find_value(info, "event_type_info", '\0', '\0'));
}

bool us_simpleperf_add_feature(struct perf_header *header, unsigned feature, struct bytes contents)
{
    return feature == FEATURE_SIMPLEPERF_META_INFO
               ? read_meta_info(header, contents)
               : us_simpleperf_read_files(&header->simpleperf.files, contents,
                                          feature == FEATURE_SIMPLEPERF_FILES_2);
}

/* ---- Records ---- */

static bool add_whole_record(struct perf_header *header, uint32_t type, struct bytes body)
{
    struct cursor cursor = cursor_over(body);
    struct bytes payload = cursor_bytes(&cursor, cursor_u32(&cursor));
    if (type == RECORD_SIMPLEPERF_KALLSYMS) {
        header->simpleperf.files.is_damaged |= cursor.failed;
        return us_simpleperf_read_kallsyms(&header->simpleperf.files, payload);
    }
    return type != RECORD_SIMPLEPERF_TRACING_DATA ||
           us_header_add_record(header, &(struct record){RECORD_TRACING_DATA, .body = payload});
}

/* A record of over 64 KB is stored, with its header, in the bodies of a run of split records. */
bool us_simpleperf_add_record(struct perf_header *header, const struct record *record)
{
    struct text *pieces = &header->simpleperf.pieces;
    if (record->type == RECORD_SIMPLEPERF_SPLIT) {
        if (pieces->size + record->body.size <= LARGEST_SPLIT_RECORD)
            text_add(pieces, record->body.data, record->body.size);
        return !pieces->failed;
    }
    if (record->type != RECORD_SIMPLEPERF_SPLIT_END)
        return add_whole_record(header, record->type, record->body);
    struct cursor joined = cursor_over(text_bytes(pieces));
    uint32_t type = cursor_u32(&joined);
    cursor_skip(&joined, sizeof(uint32_t));
    bool is_done = add_whole_record(header, type, cursor_rest(&joined));
    us_text_free(pieces);
    return is_done;
}

void us_simpleperf_free(struct simpleperf_extras *extras)
{
    us_simpleperf_files_free(&extras->files);
    us_text_free(&extras->pieces);
}
