/* What a PDB says of one object file's code, decoded on first use. All addresses are RVAs. */
#ifndef UNSPOOL_SYMBOLS_PDB_UNIT_H
#define UNSPOOL_SYMBOLS_PDB_UNIT_H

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
    _Atomic(const char *) name; /* An inlined one's is looked up when it is first needed. */
    uint32_t inlinee;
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
    struct bytes checksums;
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

/* These keep what they could read. The lines must be read first. */
unspool_miss us_read_pdb_lines(struct pdb *pdb, const struct pdb_unit *unit,
                               struct decoded_unit *decoded);
unspool_miss us_read_pdb_scopes(struct pdb *pdb, const struct pdb_unit *unit,
                                struct decoded_unit *decoded);

/* Appends the qualified name of an inlined function. Returns false if it cannot be read. */
bool us_add_inlinee_name(struct pdb *pdb, uint32_t inlinee, struct text *name);

#endif
