/* The lines of `--show-task-events` and its kin, as perf lays them out. */
#include <inttypes.h>

#include "perf/script/script.h"

uint32_t us_side_band_types(uint64_t flags)
{
    return (flags & UNSPOOL_SCRIPT_TASK_EVENTS
                ? 1U << RECORD_COMM | 1U << RECORD_FORK | 1U << RECORD_EXIT
                : 0) |
           (flags & UNSPOOL_SCRIPT_MMAP_EVENTS ? 1U << RECORD_MMAP | 1U << RECORD_MMAP2 : 0) |
           (flags & UNSPOOL_SCRIPT_SWITCH_EVENTS
                ? 1U << RECORD_SWITCH | 1U << RECORD_SWITCH_CPU_WIDE
                : 0) |
           (flags & UNSPOOL_SCRIPT_LOST_EVENTS ? 1U << RECORD_LOST : 0);
}

static void add_file_identity(const struct side_band_record *record, struct cursor *body,
                              struct text *out)
{
    if (record->misc & MISC_MMAP_BUILD_ID) {
        uint8_t size = (uint8_t)cursor_u32(body);
        text_add_string(out, " <");
        us_text_add_hex_bytes(out, bytes_slice(cursor_bytes(body, BUILD_ID_FIELD_SIZE), 0, size));
        text_add_char(out, '>');
        return;
    }
    uint32_t major = cursor_u32(body), minor = cursor_u32(body);
    uint64_t inode = cursor_u64(body), generation = cursor_u64(body);
    us_text_format(out, " %02" PRIx32 ":%02" PRIx32 " %" PRIu64 " %" PRIu64, major, minor, inode,
                   generation);
}

static void add_mapping(const struct side_band_record *record, int pid, int tid, struct cursor body,
                        struct text *out)
{
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body), offset = cursor_u64(&body);
    us_text_format(out, "MMAP%s %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64,
                   record->type == RECORD_MMAP2 ? "2" : "", pid, tid, start, size, offset);
    if (record->type == RECORD_MMAP2) {
        add_file_identity(record, &body, out);
        uint32_t protection = cursor_u32(&body), is_shared = cursor_u32(&body) & 1;
        us_text_format(out, "]: %c%c%c%c ", protection & 1 ? 'r' : '-', protection & 2 ? 'w' : '-',
                       protection & 4 ? 'x' : '-', is_shared ? 's' : 'p');
    } else {
        text_add_string(out, record->misc & MISC_MMAP_DATA ? "]: r " : "]: x ");
    }
    us_text_add_printable(out, cursor_string(&body));
}

static const char *direction_of(const struct side_band_record *record)
{
    return !(record->misc & MISC_SWITCH_OUT)      ? "IN"
           : record->misc & MISC_SWITCH_PREEMPTED ? "OUT preempt"
                                                  : "OUT";
}

void us_add_side_band(const struct side_band_record *record, struct text *out)
{
    struct cursor body = cursor_over(record->origin.payload);
    int first = (int)cursor_u32(&body), second = (int)cursor_u32(&body);
    text_add_string(out, "PERF_RECORD_");
    if (record->type == RECORD_COMM) {
        text_add_string(out, record->misc & MISC_COMM_EXEC ? "COMM exec: " : "COMM: ");
        us_text_add_printable(out, cursor_string(&body));
        us_text_format(out, ":%d/%d", first, second);
    } else if (record->type == RECORD_FORK || record->type == RECORD_EXIT) {
        int tid = (int)cursor_u32(&body), parent_tid = (int)cursor_u32(&body);
        us_text_format(out, "%s(%d:%d):(%d:%d)", record->type == RECORD_FORK ? "FORK" : "EXIT",
                       first, tid, second, parent_tid);
    } else if (record->type == RECORD_SWITCH) {
        us_text_format(out, "SWITCH %-11s", direction_of(record));
    } else if (record->type == RECORD_SWITCH_CPU_WIDE) {
        us_text_format(out, "SWITCH_CPU_WIDE %-11s  %s pid/tid: %5d/%-5d", direction_of(record),
                       record->misc & MISC_SWITCH_OUT ? "next" : "prev", first, second);
    } else if (record->type == RECORD_LOST) {
        us_text_format(out, "LOST lost %" PRIu64, cursor_u64(&body));
    } else {
        add_mapping(record, first, second, body, out);
    }
    text_add_char(out, '\n');
}
