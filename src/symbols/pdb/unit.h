/* What a PDB says of one object file's code, decoded on first use. All addresses are RVAs. */
#ifndef UNSPOOL_SYMBOLS_PDB_UNIT_H
#define UNSPOOL_SYMBOLS_PDB_UNIT_H

#include "base/map.h"
#include "object/pdb/records.h"
#include "symbols/source.h"

#define NO_FILE UINT32_MAX

/* A place in the source, which holds up to the next row. */
struct pdb_row {
    uint64_t order; /* Twice the RVA, and one more unless it only ends the row before it. */
    uint32_t file;  /* An offset among the unit's checksums, or NO_FILE. */
    uint32_t line;
    uint16_t column;
    bool begins_function;
};

/* A function, or a place where one was inlined. */
struct pdb_scope {
    _Atomic(const char *) name; /* NULL until it is needed. */
    union {
        const char *stored_name; /* Of a function. */
        uint32_t inlinee;        /* Of an inline site. */
    };
    uint32_t parent; /* NO_SPAN for a function. */
    uint32_t depth;
    uint32_t first_row, row_count;
};

/* Where an inlined function begins in the source. */
struct inlinee_origin {
    uint64_t inlinee;
    uint32_t file, line;
};

struct decoded_unit {
    struct once made;
    unspool_miss miss;
    struct bytes checksums, imports;
    VEC(struct pdb_row) rows;            /* Sorted. They give the line in the outermost function. */
    VEC(struct inlinee_origin) inlinees; /* Sorted. */
    VEC(struct pdb_scope) scopes;
    VEC(struct pdb_row) scope_rows; /* Each inlined scope has a sorted run of them. */
    struct span_map innermost_scopes;
};

static inline struct pdb_row make_pdb_row(uint64_t rva, uint32_t file, uint32_t line)
{
    return (struct pdb_row){2 * rva + (file != NO_FILE), file, line, 0, false};
}

/* A part of what follows a unit's symbol records. */
struct subsection {
    uint32_t kind;
    struct cursor body;
};

static inline struct subsection read_subsection(struct cursor *cursor)
{
    uint32_t kind = cursor_u32(cursor), size = cursor_u32(cursor);
    struct subsection subsection = {kind, cursor_take(cursor, size)};
    cursor_skip(cursor, MIN(-size & 3, cursor_left(cursor)));
    return subsection;
}

/* These keep what they could read. The lines must be read first. */
unspool_miss us_read_pdb_lines(struct pdb *pdb, const struct pdb_unit *unit,
                               struct decoded_unit *decoded);
unspool_miss us_read_pdb_scopes(struct pdb *pdb, const struct pdb_unit *unit,
                                struct decoded_unit *decoded);

/* The units that others import from. A zeroed one is empty; free `by_name` when done. */
struct pdb_exporters {
    struct dict by_name; /* In lower case, to a struct exporter. */
    size_t listed_count;
};

struct exporter {
    const struct pdb_unit *unread; /* NULL once `exports` is known. */
    struct bytes exports;
};

static inline bool is_imported(uint32_t inlinee)
{
    return inlinee >> 31;
}

/*
 * Finds the id that an imported inlinee stands for, or else 0. Returns false if memory ran out. Not
 * thread-safe.
 */
bool us_resolve_import(struct pdb *pdb, struct pdb_exporters *exporters, struct bytes imports,
                       uint32_t inlinee, uint32_t *id);

/* Appends the qualified name of an inlined function. Returns false if it cannot be read. */
bool us_add_inlinee_name(struct pdb *pdb, uint32_t inlinee, struct text *name);

#endif
