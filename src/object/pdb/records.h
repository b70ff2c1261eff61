/* CodeView's records: a size, a kind and a body. Symbols and types both come as such. */
#ifndef UNSPOOL_OBJECT_PDB_RECORDS_H
#define UNSPOOL_OBJECT_PDB_RECORDS_H

#include "object/pdb/pdb.h"

enum {
    FIRST_RECORD = 4, /* Its offset in a unit's stream. */
    S_THUNK32 = 0x1102,
    S_PUB32 = 0x110e,
    S_LPROC32 = 0x110f,
    S_GPROC32 = 0x1110,
    S_SEPCODE = 0x1132,
    S_LPROC32_ID = 0x1146,
    S_GPROC32_ID = 0x1147,
    S_INLINESITE = 0x114d,
    S_INLINESITE_END = 0x114e,
    S_INLINESITE2 = 0x115d,
};

struct record {
    uint16_t kind;
    struct cursor body;
};

static inline struct record read_record(struct cursor *records)
{
    struct record record = {.body = cursor_take(records, cursor_u16(records))};
    record.kind = cursor_u16(&record.body);
    return record;
}

/* A function, a thunk, or a part of a function that the compiler has moved away. */
struct pdb_function {
    const char *name;
    uint32_t rva, size;
    bool is_global, is_part;
    struct bytes inner_records;
};

/* Goes through a unit's functions. */
struct function_reader {
    const struct pdb *pdb;
    struct bytes records;
    struct cursor cursor; /* It fails if the records are damaged. */
    struct pdb_function latest_whole;
};

struct function_reader us_read_pdb_functions(struct pdb *pdb, const struct pdb_unit *unit);
bool us_next_pdb_function(struct function_reader *reader, struct pdb_function *function);

/*
 * The name, with each anonymous namespace as "`anonymous namespace'". If that changes it, the
 * result lies in `copies`. NULL if memory ran out.
 */
const char *us_pdb_plain_name(const char *name, struct arena *copies);

#endif
