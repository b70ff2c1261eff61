/*
 * Windows' debug files, as LLVM's "The PDB File Format" and Microsoft's cvinfo.h describe them. The
 * build id is the GUID and the age, as in a PE. A PDB knows only RVAs, so whoever finds it for a PE
 * sets its `link_base`. Thread-safe.
 */
#ifndef UNSPOOL_OBJECT_PDB_PDB_H
#define UNSPOOL_OBJECT_PDB_PDB_H

#include "base/spans.h"
#include "object/module.h"
#include "object/pdb/msf.h"

extern const struct object_format us_pdb_format;

enum {
    PDB_INFO_STREAM = 1,
    PDB_TYPE_STREAM = 2,
    PDB_DBI_STREAM = 3,
    PDB_ID_STREAM = 4,
};

/* What came from one object file. The format calls it a module. */
struct pdb_unit {
    const char *name;
    uint16_t stream;
    uint32_t records_size, old_lines_size, subsections_size;
};

struct pdb_units {
    VEC(struct pdb_unit) list;
    /* Twice a unit's index. Every other section adds one, so that no two neighbours merge. */
    struct span_map by_rva;
};

struct pdb {
    struct msf msf;
    const struct object *object;
    uint32_t unit_list_size, contributions_size;
    uint16_t symbol_stream, string_stream, fpo_stream, frame_data_stream;

    struct once units_listed;
    struct pdb_units units;
};

/* The module's PDB, which may be the module's own file, or NULL. */
struct pdb *us_module_pdb(unspool_module *module);

const struct pdb_units *us_pdb_units(struct pdb *pdb);

/* A unit's symbol records, from the start of its stream, which their offsets count from. */
struct bytes us_pdb_records(struct pdb *pdb, const struct pdb_unit *unit);
struct bytes us_pdb_subsections(struct pdb *pdb, const struct pdb_unit *unit);

/* The names of files, and the programs of frame data. */
struct bytes us_pdb_strings(struct pdb *pdb);

/* The RVA of a place in a section, or 0 if that is not code, as after the linker dropped it. */
uint32_t us_pdb_code_rva(const struct pdb *pdb, uint16_t section, uint32_t offset);

/* ---- Within this folder ---- */

bool us_pdb_list_symbols(struct object *object, struct symbol_list *list);

#endif
