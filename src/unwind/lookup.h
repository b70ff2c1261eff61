/* Which rule holds at an address of a module. The source is chosen for each address. */
#ifndef UNSPOOL_UNWIND_LOOKUP_H
#define UNSPOOL_UNWIND_LOOKUP_H

#include "unwind/analysis/analysis.h"
#include "unwind/tables/table.h"

enum {
    TABLE_FORMAT_COUNT = 12, /* At most: a build may lack some. */
};

/* A module's `unwind_tables`. One that may not allocate is given these beforehand, zeroed. */
struct tables {
    struct once opened[TABLE_FORMAT_COUNT];
    bool exists[TABLE_FORMAT_COUNT];
    struct table_room rooms[TABLE_FORMAT_COUNT];
};

/* What a lookup needs beyond the stack that a signal handler can spare. */
struct lookup_room {
    struct analysis_room analysis;
    struct row row;
};

/* For a return address, pass the address itself. Thread-safe. */
enum lookup us_find_row(unspool_module *module, uint64_t link_address, unspool_address_kind kind,
                        struct lookup_room *room, struct row *row);

/* The same, from tables alone, for the address of an instruction. */
enum lookup us_find_table_row(unspool_module *module, uint64_t link_address, struct row *row);

/* Where the function at an instruction's address begins, if a table knows. Thread-safe. */
bool us_find_table_function(unspool_module *module, uint64_t link_address, uint64_t *start);

/* Whether a return from a signal handler lies at `offset` in this code. `row` changes anyway. */
bool us_find_trampoline_row(const struct arch *arch, struct bytes code, size_t offset,
                            unspool_address_kind kind, struct row *row);

/* Whether a return from a signal handler covers this address. Thread-safe. */
bool us_is_in_signal_trampoline(const unspool_module *module, uint64_t link_address);

/* Every row of every table. Thread-safe. */
void us_each_row(unspool_module *module, row_fn *visit, void *context);

/* ---- For platforms whose code needs more care than Linux's ---- */

struct platform {
    bool (*owns)(const struct object *binary);
    /* us_find_row(), for a binary of an architecture that this build has. */
    enum lookup (*find_row)(unspool_module *module, const struct arch *arch, uint64_t link_address,
                            unspool_address_kind kind, struct lookup_room *room, struct row *row);
};

extern const struct platform us_apple_platform, us_breakpad_platform, us_windows_platform;

/*
 * Reads the instructions where the tables gave no row or a rough one. `result` and `row` are the
 * tables' answer, and `room->row` is ready for us_analyse(). Leaves the better answer in `row`.
 */
typedef enum lookup analyse_fn(unspool_module *module, const struct arch *arch,
                               uint64_t link_address, unspool_address_kind kind,
                               struct lookup_room *room, enum lookup result, struct row *row);

analyse_fn us_prefer_analysis;

/* The steps that platforms share: tables, roots, signal trampolines and then `analyse`. */
enum lookup us_find_usual_row(unspool_module *module, const struct arch *arch,
                              uint64_t link_address, unspool_address_kind kind, analyse_fn *analyse,
                              struct lookup_room *room, struct row *row);

#endif
