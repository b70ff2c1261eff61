#include "perf/name_entries.h"

#include <stdlib.h>

enum entry_kind {
    ENTRY_SYMBOL = 1,
    ENTRY_KERNEL,
    ENTRY_LOG,
    ENTRY_CODE,
    ENTRY_MOVE,
    ENTRY_LANGUAGE_FRAME,
};

enum {
    LOG_IS_DUMP = 1 << 0,
    LOG_IS_CLOSED = 1 << 1,
    LOG_IS_SNAPSHOT = 1 << 2,

    MOST_LOGS_OF_PROCESS = 64,
    COST_OF_ENTRY = 256,
    COST_OF_BYTE = 8,
    MOST_COST = 1 << 30,
};

/* ---- Writing ---- */

/* Returns where its body starts, for end_entry(). */
static size_t begin_entry(struct text *out, enum entry_kind kind)
{
    text_add_char(out, (char)kind);
    text_add_u32(out, 0);
    return out->size;
}

static void end_entry(struct text *out, size_t start)
{
    text_patch(out, start - sizeof(uint32_t), &(uint32_t){(uint32_t)(out->size - start)},
               sizeof(uint32_t));
}

static void add_string(struct text *out, const char *string)
{
    text_add(out, string, strlen(string) + 1);
}

void us_add_symbol_entry(struct text *out, struct code_place place, uint64_t offset,
                         const char *name)
{
    size_t start = begin_entry(out, ENTRY_SYMBOL);
    add_string(out, place.path);
    us_text_add_uleb(out, place.file_offset);
    us_text_add_uleb(out, place.is_return);
    us_text_add_uleb(out, offset);
    add_string(out, name);
    end_entry(out, start);
}

void us_add_kernel_entry(struct text *out)
{
    end_entry(out, begin_entry(out, ENTRY_KERNEL));
}

void us_add_language_entry(struct text *out, uint64_t id, const char *language, struct bytes levels)
{
    size_t start = begin_entry(out, ENTRY_LANGUAGE_FRAME);
    text_add_u64(out, id);
    add_string(out, language);
    us_text_add_uleb(out, levels.size);
    text_add(out, levels.data, levels.size);
    end_entry(out, start);
}

void us_add_log_entry(struct text *out, const struct stored_log *log)
{
    size_t start = begin_entry(out, ENTRY_LOG);
    us_text_add_uleb(out, (uint32_t)log->pid);
    us_text_add_uleb(out, (log->is_dump ? LOG_IS_DUMP : 0U) |
                              (log->is_closed ? LOG_IS_CLOSED : 0U) |
                              (log->is_snapshot ? LOG_IS_SNAPSHOT : 0U));
    add_string(out, log->path);
    end_entry(out, start);
}

static void add_range(struct text *out, const struct jit_change *change)
{
    us_text_add_uleb(out, change->time);
    us_text_add_uleb(out, change->start);
    us_text_add_uleb(out, change->size);
}

void us_add_code_entry(struct text *out, const struct jit_change *change, bool has_lines)
{
    const struct generated_code *code = change->code;
    size_t start = begin_entry(out, ENTRY_CODE);
    add_range(out, change);
    add_string(out, code->name);
    unspool_code_line before = {0};
    for (size_t i = 0; has_lines && i < code->line_count; before = code->lines[i++]) {
        const unspool_code_line *line = &code->lines[i];
        bool has_new_file = line->file != before.file;
        us_text_add_uleb(out, line->offset - before.offset);
        us_text_add_uleb(out, (uint64_t)line->line << 1 | has_new_file);
        if (has_new_file)
            add_string(out, line->file ? line->file : "");
    }
    end_entry(out, start);
}

void us_add_move_entry(struct text *out, const struct jit_change *change, size_t code_index)
{
    size_t start = begin_entry(out, ENTRY_MOVE);
    add_range(out, change);
    us_text_add_uleb(out, change->old_start);
    us_text_add_uleb(out, code_index);
    end_entry(out, start);
}

/* ---- Reading. Each of these fails its cursor at damage, and returns false if memory ran out. */

struct reading {
    struct stored_names *names;
    struct stored_log *log;             /* The log that the latest ENTRY_LOG began. */
    VEC(struct generated_code *) codes; /* Its code entries so far. The log holds them. */
    VEC(unspool_code_line) lines;
};

static bool read_symbol(struct stored_names *names, struct cursor *body)
{
    struct code_place place = {.path = cursor_string(body)};
    place.file_offset = cursor_uleb(body);
    place.is_return = cursor_uleb(body) != 0;
    uint64_t offset = cursor_uleb(body);
    const char *name = cursor_string(body);
    return body->failed || us_store_symbol(names, place, offset, name);
}

static bool read_language_frame(struct stored_names *names, struct cursor *body)
{
    uint64_t id = cursor_u64(body);
    const char *language = cursor_string(body);
    struct bytes levels = cursor_bytes(body, cursor_uleb(body));
    if (!levels.size)
        cursor_fail(body);
    return body->failed || us_store_language_frame(names, id, language, levels);
}

static bool read_log(struct reading *reading, struct cursor *body)
{
    int32_t pid = (int32_t)cursor_uleb(body);
    uint64_t flags = cursor_uleb(body);
    const char *path = cursor_string(body);
    const struct stored_log *newest = stored_logs_of(reading->names, pid);
    struct stored_log *log = us_find_stored_log(reading->names, pid, path);
    if (!log && newest && newest->number == MOST_LOGS_OF_PROCESS)
        cursor_fail(body);
    if (body->failed)
        return true;
    if (!log && !(log = us_add_stored_log(reading->names, pid, path)))
        return false;
    log->is_dump = flags & LOG_IS_DUMP;
    log->is_closed = flags & LOG_IS_CLOSED;
    log->is_snapshot = flags & LOG_IS_SNAPSHOT;
    reading->log = log;
    reading->codes.count = 0;
    return true;
}

static struct jit_change read_range(const struct reading *reading, struct cursor *body)
{
    if (!reading->log)
        cursor_fail(body);
    struct jit_change change = {.time = cursor_uleb(body)};
    change.start = cursor_uleb(body);
    change.size = cursor_uleb(body);
    return change;
}

static bool read_code(struct reading *reading, struct cursor *body)
{
    struct jit_change change = read_range(reading, body);
    unspool_code code = {.start = change.start, .name = cursor_string(body)};
    reading->lines.count = 0;
    for (unspool_code_line line = {0}; cursor_left(body);) {
        line.offset += (uint32_t)cursor_uleb(body);
        uint64_t number = cursor_uleb(body);
        line.line = (uint32_t)(number >> 1);
        if (number & 1) {
            const char *file = cursor_string(body);
            line.file = *file ? file : NULL;
        }
        if (!vec_push(&reading->lines, line))
            return false;
    }
    if (body->failed)
        return true;
    code.lines = reading->lines.items;
    code.line_count = reading->lines.count;
    change.code = us_code_new(&code, (struct bytes){0}, sizeof(uint64_t), NULL);
    return us_add_jit_change(&reading->log->changes, change) &&
           vec_push(&reading->codes, change.code);
}

static bool read_move(struct reading *reading, struct cursor *body)
{
    struct jit_change change = read_range(reading, body);
    change.old_start = cursor_uleb(body);
    uint64_t index = cursor_uleb(body);
    if (body->failed || !reading->codes.items || index >= reading->codes.count) {
        cursor_fail(body);
        return true;
    }
    change.code = reading->codes.items[index];
    us_code_hold(change.code);
    return us_add_jit_change(&reading->log->changes, change);
}

static bool read_entry(struct reading *reading, uint8_t kind, struct cursor *body)
{
    switch (kind) {
    case ENTRY_SYMBOL:
        return read_symbol(reading->names, body);
    case ENTRY_KERNEL:
        reading->names->has_kernel = true;
        return true;
    case ENTRY_LOG:
        return read_log(reading, body);
    case ENTRY_CODE:
        return read_code(reading, body);
    case ENTRY_MOVE:
        return read_move(reading, body);
    case ENTRY_LANGUAGE_FRAME:
        return read_language_frame(reading->names, body);
    default:
        return true;
    }
}

/* An entry that is missing may have replaced an earlier one, whose name would now be false. */
static void drop_damaged_log(struct stored_log *log)
{
    us_free_jit_changes(&log->changes);
    log->changes = (struct jit_changes){0};
    log->is_closed = false;
}

bool us_read_name_entries(struct name_reader *reader, struct bytes entries, bool is_feature)
{
    struct reading reading = {.names = &reader->names};
    bool has_memory = true, is_sound = true;
    for (struct cursor rest = cursor_over(entries); has_memory && is_sound && cursor_left(&rest);) {
        uint8_t kind = cursor_u8(&rest);
        struct cursor body = cursor_take(&rest, cursor_u32(&rest));
        bool is_of_log = kind >= ENTRY_LOG && kind <= ENTRY_MOVE;
        if (is_of_log && reader->names.has_final_logs && !body.failed)
            continue;
        reader->cost += COST_OF_ENTRY + COST_OF_BYTE * (uint64_t)cursor_left(&body);
        if (reader->cost > MOST_COST)
            cursor_fail(&body);
        has_memory = body.failed || read_entry(&reading, kind, &body);
        is_sound = !body.failed;
    }
    if (!is_sound && is_feature && reading.log)
        drop_damaged_log(reading.log);
    reader->has_damage |= !is_sound;
    reader->names.has_final_logs |= is_feature && entries.size;
    free(reading.codes.items);
    free(reading.lines.items);
    return has_memory;
}
