/* A format of unwind table. To add one, write a `struct table_format` and list it in lookup.c. */
#ifndef UNSPOOL_UNWIND_TABLES_TABLE_H
#define UNSPOOL_UNWIND_TABLES_TABLE_H

#include "object/module.h"
#include "unwind/row.h"

enum lookup {
    LOOKUP_FOUND,
    LOOKUP_NOT_COVERED,
    LOOKUP_DAMAGED,
};

/* Each format's state fits in this, so that a signal handler can open a table that has no index. */
struct table_room {
    uint64_t words[16];
};

struct table_format {
    /* Returns false if the module has no such table. The rest neither allocate nor lock. */
    bool (*open)(unspool_module *module, void *table);
    enum lookup (*find)(const void *table, uint64_t link_address, struct row *row);
    /* Warns of damage, and goes on. Returns false if `visit` did. */
    bool (*each_row)(const void *table, row_fn *visit, void *context);
    void (*close)(void *table); /* Optional. */
    /* Optional. In place of `find`, where the address is known to begin an instruction. */
    enum lookup (*find_at_pc)(const void *table, uint64_t link_address, struct row *row);
    /* Optional. Where the function at this address begins, if the table is sure of that. */
    bool (*find_function)(const void *table, uint64_t link_address, uint64_t *start);
};

extern const struct table_format us_eh_frame_format;
extern const struct table_format us_debug_frame_format;
extern const struct table_format us_separate_debug_frame_format;
extern const struct table_format us_go_format;
extern const struct table_format us_sframe_format;
extern const struct table_format us_exidx_format;
extern const struct table_format us_frame_data_format;
extern const struct table_format us_compact_format;
extern const struct table_format us_apple_eh_frame_format;
extern const struct table_format us_pdata_format;
extern const struct table_format us_stack_cfi_format;
extern const struct table_format us_stack_win_format;

#endif
