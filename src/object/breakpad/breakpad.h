/*
 * Breakpad's symbol files: text that gives a binary's names, lines and unwind rules, but no code.
 * One may stand in for a binary that is missing, or be its debug file. Its addresses count from the
 * binary's header, so in the second case its finder sets its `link_base`. Thread-safe.
 */
#ifndef UNSPOOL_OBJECT_BREAKPAD_BREAKPAD_H
#define UNSPOOL_OBJECT_BREAKPAD_BREAKPAD_H

#include "base/text.h"
#include "object/debug_id.h"
#include "object/module.h"

/* The records that are indexed. Others are read with the FUNC or STACK CFI INIT before them. */
enum record_kind {
    RECORD_FILE,
    RECORD_ORIGIN,
    RECORD_FUNCTION,
    RECORD_PUBLIC,
    RECORD_CFI,
    RECORD_FRAME_DATA, /* STACK WIN 4 */
    RECORD_FPO,        /* STACK WIN 0 */
    RECORD_KIND_COUNT,
};

struct index_entry {
    uint64_t key;    /* The record's number, or its address as it is written. */
    uint64_t offset; /* Of the fields after its keywords. */
};

struct breakpad_index {
    VEC(struct index_entry) records[RECORD_KIND_COUNT]; /* Sorted. */
    uint64_t code_start, code_end;                      /* Of all that is described, as written. */
    bool marks_sections;                                /* So no code lies before `code_start`. */
};

struct breakpad_file {
    struct object *object;
    struct bytes text;
    struct text own_text; /* If the image had to be unpacked or converted. */
    size_t body_offset;   /* Past the MODULE line. */

    enum dumped_format format;
    struct bytes name;
    char debug_id[DEBUG_ID_ROOM];
    struct bytes code_id; /* In hexadecimal; may be empty. */

    struct once indexed;
    struct breakpad_index index;
    struct heap_count index_size;
};

struct record {
    size_t index;            /* Among those of its kind. */
    uint64_t start, end;     /* Link-time addresses. A PUBLIC has no size. */
    uint64_t parameter_size; /* Of a FUNC or a PUBLIC. */
    struct cursor rest;      /* Of the line: a name, or rules. */
    struct cursor following; /* The text after the line. */
};

extern const struct object_format us_breakpad_format;

/* The module's symbol file, or NULL. */
static inline struct breakpad_file *us_module_breakpad(unspool_module *module)
{
    const struct object *file =
        module->binary->breakpad ? module->binary : us_module_debug_file(module);
    return file ? file->breakpad : NULL;
}

/* ---- index.c ---- */

/* Built on first use. It is empty if memory ran out. */
const struct breakpad_index *us_breakpad_index(struct breakpad_file *file);

/* ---- records.c ---- */

/* The next line, without the blanks at its ends. */
struct cursor us_next_line(struct cursor *text);

/* Skips the next word if it is this one. */
bool us_skip_word(struct cursor *line, const char *word);

/* The next word as a decimal number, which may be negative. Any other word fails. */
int64_t us_read_integer(struct cursor *line);

/* Reads what follows a record's keywords. The addresses are as written. */
bool us_parse_record(enum record_kind kind, struct cursor fields, struct record *record);

/* `index` must be less than the number of such records. */
struct record us_record_at(struct breakpad_file *file, enum record_kind kind, size_t index);

/* How many records of a kind begin at or before a link-time address. */
size_t us_count_records_up_to(struct breakpad_file *file, enum record_kind kind, uint64_t address);

/* The innermost record of a kind that covers a link-time address. */
bool us_find_record(struct breakpad_file *file, enum record_kind kind, uint64_t address,
                    struct record *record);

/* The FUNC at a link-time address, or else the PUBLIC that may reach it. */
bool us_find_symbol_record(struct breakpad_file *file, uint64_t address, struct record *record);

/* Whether this is what dump_syms writes where it knows of no name. */
bool us_is_placeholder(struct bytes name);

/* Whether a call may end at this link-time address, as far as the records show. */
bool us_breakpad_may_return_to(struct breakpad_file *file, uint64_t address);

#endif
