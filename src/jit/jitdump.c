#include "jit/jitdump.h"

#include <stdlib.h>

enum {
    MAGIC = 0x4a695444,
    HEADER_SIZE = 40,
    PREFIX_SIZE = 16,
    FLAG_ARCH_TIMESTAMP = 1,
    EM_386 = 3,
    EM_ARM = 40,
    V8_SPOILT_SIZE = 16,

    JIT_CODE_LOAD = 0,
    JIT_CODE_MOVE = 1,
    JIT_CODE_DEBUG_INFO = 2,
    JIT_CODE_UNWINDING_INFO = 4,
};

#define V8_PADDING 0xdeadbeef

static void read_header(struct jitdump *dump, struct cursor *cursor)
{
    uint32_t magic = cursor_u32(cursor);
    cursor_skip(cursor, sizeof(uint32_t));
    uint32_t size = cursor_u32(cursor), machine = cursor_u32(cursor);
    dump->is_from_v8 = cursor_u32(cursor) == V8_PADDING;
    cursor_skip(cursor, sizeof(uint32_t) + sizeof(uint64_t));
    dump->has_processor_clock = cursor_u64(cursor) & FLAG_ARCH_TIMESTAMP;
    dump->address_size = machine == EM_386 || machine == EM_ARM ? 4 : 8;
    dump->is_refused = magic != MAGIC;
    if (dump->is_refused)
        us_warn_of_jit_file(&dump->file, "not a little-endian jitdump");

    /* Some writers state a wrong size, so it is believed only if no record comes first. */
    struct cursor first = *cursor;
    uint32_t kind = cursor_u32(&first);
    bool has_record = kind <= JIT_CODE_UNWINDING_INFO && cursor_u32(&first) >= PREFIX_SIZE;
    if (size > HEADER_SIZE && size - HEADER_SIZE <= cursor_left(cursor) && !has_record)
        cursor_skip(cursor, size - HEADER_SIZE);
}

static bool keep_lines(struct jitdump *dump, struct cursor body)
{
    uint64_t address = cursor_u64(&body);
    struct bytes *kept = malloc(sizeof *kept + cursor_left(&body));
    if (!kept)
        return false;
    *kept = (struct bytes){(uint8_t *)(kept + 1), cursor_left(&body)};
    if (kept->size)
        memcpy(kept + 1, body.at, kept->size);
    free(us_map_remove(&dump->waiting_lines, address));
    if (us_map_put(&dump->waiting_lines, address, kept))
        return true;
    free(kept);
    return false;
}

struct line_list {
    VEC(unspool_code_line) lines;
};

/* V8 moves its lines by the size of the ELF header that perf inject would put first. */
static uint64_t start_of_lines(const struct jitdump *dump, const unspool_code *code)
{
    return code->start + (!dump->is_from_v8 ? 0 : dump->address_size == 8 ? 0x40 : 0x34);
}

/*
 * The V8 of node 20 writes a name that it has freed, in which the allocator's words have NULs. So
 * the name ends only where the next line's address follows, and its end is all that is left of it.
 */
static const char *read_v8_file(struct cursor *cursor, uint64_t start, uint64_t code_size,
                                bool is_last)
{
    struct cursor name = *cursor;
    const char *whole = cursor_string(cursor);
    for (bool is_sound = true; !cursor->failed; is_sound = false, cursor_string(cursor)) {
        struct cursor ahead = *cursor;
        uint64_t next = cursor_uint(&ahead, MIN(cursor_left(&ahead), sizeof next));
        if (is_last ? !next && cursor_left(cursor) < sizeof next : next - start <= code_size) {
            size_t size = cursor_left(&name) - cursor_left(cursor);
            cursor_skip(&name, V8_SPOILT_SIZE);
            return is_sound ? whole : size > V8_SPOILT_SIZE + 1 ? cursor_string(&name) : "";
        }
    }
    return "";
}

static bool read_lines(const struct jitdump *dump, struct bytes record, const unspool_code *code,
                       struct line_list *list)
{
    struct cursor cursor = cursor_over(record);
    const char *file = NULL;
    uint64_t start = start_of_lines(dump, code);
    for (uint64_t count = cursor_u64(&cursor); count--;) {
        uint64_t offset = cursor_u64(&cursor) - start;
        uint32_t line = cursor_u32(&cursor);
        cursor_skip(&cursor, sizeof(uint32_t));
        const char *name = dump->is_from_v8
                               ? read_v8_file(&cursor, start, code->end - code->start, !count)
                               : cursor_string(&cursor);
        if (cursor.failed)
            break;
        if (strcmp(name, "\xff") != 0 && !(file && strcmp(name, file) == 0))
            file = *name ? name : NULL;
        if (offset <= UINT32_MAX &&
            !vec_push(&list->lines, (unspool_code_line){(uint32_t)offset, line, file, NULL}))
            return false;
    }
    return true;
}

/* It is laid out as if it followed the code, and has its .eh_frame_hdr last. */
static void take_table(const struct jitdump *dump, unspool_code *code)
{
    struct cursor cursor = cursor_over(text_bytes(&dump->waiting_table));
    uint64_t size = cursor_u64(&cursor), header_size = cursor_u64(&cursor);
    cursor_skip(&cursor, sizeof(uint64_t));
    struct bytes eh_frame = cursor_bytes(&cursor, size - header_size);
    code->eh_frame = eh_frame.data;
    code->eh_frame_size = eh_frame.size;
    code->eh_frame_address = code->start + ((code->end - code->start + 7) & ~UINT64_C(7));
}

static bool read_load(struct jitdump *dump, uint64_t time, struct cursor body,
                      struct jit_changes *changes)
{
    cursor_skip(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t));
    struct jit_change change = {.time = time, .start = cursor_u64(&body)};
    change.size = cursor_u64(&body);
    uint64_t index = cursor_u64(&body);
    unspool_code code = {
        .start = change.start, .end = change.start + change.size, .name = cursor_string(&body)};
    if (body.failed) {
        us_warn_of_jit_file(&dump->file, "records that are too short are left out");
        return true;
    }
    struct jit_name_room room;
    code.name = (const char *)us_readable_jit_name(bytes_of_string(code.name), &room).data;
    struct bytes *record = us_map_remove(&dump->waiting_lines, change.start);
    struct line_list list = {0};
    if (!record || read_lines(dump, *record, &code, &list)) {
        code.lines = list.lines.items;
        code.line_count = list.lines.count;
        take_table(dump, &code);
        change.code =
            us_code_new(&code, cursor_bytes(&body, change.size), dump->address_size, NULL);
    }
    dump->waiting_table.size = 0;
    free(list.lines.items);
    free(record);
    return us_add_jit_change(changes, change) && us_map_put(&dump->by_index, index, change.code);
}

static bool read_move(struct jitdump *dump, uint64_t time, struct cursor body,
                      struct jit_changes *changes)
{
    cursor_skip(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t));
    struct jit_change change = {.time = time, .old_start = cursor_u64(&body)};
    change.start = cursor_u64(&body);
    change.size = cursor_u64(&body);
    change.code = us_map_get(&dump->by_index, cursor_u64(&body));
    if (body.failed || !change.code) {
        us_warn_of_jit_file(&dump->file, "moves of code that was never loaded are left out");
        return true;
    }
    us_code_hold(change.code);
    return us_add_jit_change(changes, change);
}

static bool read_record(struct jitdump *dump, uint32_t type, struct cursor body,
                        struct jit_changes *changes)
{
    uint64_t time = cursor_u64(&body);
    switch (type) {
    case JIT_CODE_LOAD:
        return read_load(dump, time, body, changes);
    case JIT_CODE_MOVE:
        return read_move(dump, time, body, changes);
    case JIT_CODE_DEBUG_INFO:
        return keep_lines(dump, body);
    case JIT_CODE_UNWINDING_INFO:
        dump->waiting_table.size = 0;
        text_add(&dump->waiting_table, body.at, cursor_left(&body));
        return !dump->waiting_table.failed;
    default:
        return true;
    }
}

bool us_read_jitdump(struct jitdump *dump, bool is_finished, struct jit_changes *changes)
{
    struct text text = {0};
    bool is_whole = dump->is_refused || us_read_jit_file(&dump->file, is_finished, &text);
    struct cursor cursor = cursor_over(text_bytes(&text));
    if (!dump->file.done_size && text.size >= HEADER_SIZE + PREFIX_SIZE)
        read_header(dump, &cursor);
    else if (!dump->file.done_size)
        cursor = cursor_over((struct bytes){0});

    while (is_whole && !dump->is_refused && cursor_left(&cursor) &&
           us_has_room_for_entry(&dump->file, changes)) {
        struct cursor ahead = cursor;
        uint32_t type = cursor_u32(&ahead), size = cursor_u32(&ahead);
        dump->is_refused = !ahead.failed && size < PREFIX_SIZE;
        struct cursor body = cursor_take(&ahead, size - 2 * sizeof(uint32_t));
        if (body.failed || dump->is_refused) {
            if (is_finished || dump->is_refused)
                us_warn_of_jit_file(&dump->file,
                                    "it is cut short or damaged; the records before that are used");
            break;
        }
        is_whole = read_record(dump, type, body, changes);
        cursor = ahead;
    }
    dump->file.done_size += cursor.at ? cursor_offset(&cursor, text_bytes(&text)) : 0;
    us_text_free(&text);
    return is_whole;
}

void us_free_jitdump(struct jitdump *dump)
{
    for (size_t i = 0; i < dump->waiting_lines.capacity; i++)
        free(dump->waiting_lines.slots[i].value);
    us_map_free(&dump->waiting_lines);
    us_map_free(&dump->by_index);
    us_text_free(&dump->waiting_table);
}
