/*
 * A note is data of our own among a file's records. It uses a type of record that perf no longer
 * writes, and skips when it reads. docs/stored-format.md defines the layout, which must not change.
 */
#ifndef UNSPOOL_PERF_NOTES_H
#define UNSPOOL_PERF_NOTES_H

#include "perf/writing.h"

enum note_kind {
    NOTE_NONE,
    NOTE_CONTINUATION,
    NOTE_NAMES,
    NOTE_LANGUAGE_STEPS,
};

enum {
    NOTE_MARK = 0x50534e55,    /* "UNSP" */
    SMALLEST_NOTE_RECORD = 80, /* perf warns of a shorter record of this type. */
    LARGEST_NOTE = 65000,
};

struct note {
    uint16_t kind;
    uint64_t time;
    struct bytes data;
};

/* Takes the body of a RECORD_EVENT_TYPE. One that is not ours gives NOTE_NONE. */
static inline struct note read_note(struct bytes body)
{
    struct cursor cursor = cursor_over(body);
    bool is_ours = cursor_u32(&cursor) == NOTE_MARK;
    struct note note = {.kind = cursor_u16(&cursor)};
    uint16_t size = cursor_u16(&cursor);
    note.time = cursor_u64(&cursor);
    note.data = cursor_bytes(&cursor, size);
    return is_ours && !cursor.failed ? note : (struct note){.kind = NOTE_NONE};
}

/* Adds the note's whole record. Its data must not be over LARGEST_NOTE. */
static inline void add_note(struct text *out, struct note note)
{
    size_t start = begin_record(out, RECORD_EVENT_TYPE, 0);
    text_add_u32(out, NOTE_MARK);
    text_add_u32(out, note.kind | (uint32_t)note.data.size << 16);
    text_add_u64(out, note.time);
    text_add(out, note.data.data, note.data.size);
    size_t size = out->size - start;
    text_add_zeros(out, size < SMALLEST_NOTE_RECORD ? SMALLEST_NOTE_RECORD - size
                                                    : -size % sizeof(uint64_t));
    end_record(out, start);
}

#endif
