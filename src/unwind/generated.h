/* A range of code that was made at run time. It never changes, so threads and spaces share it. */
#ifndef UNSPOOL_UNWIND_GENERATED_H
#define UNSPOOL_UNWIND_GENERATED_H

#include <unspool/code.h>

#include "unwind/arch/arch.h"
#include "unwind/tables/pdata/pdata.h"

typedef enum lookup find_row_fn(void *context, uint64_t link_address, unspool_address_kind kind,
                                struct row *row);

/* One allocation, which all that it points to follows. */
struct generated_code {
    atomic_size_t holders;
    uint64_t stamp; /* From us_new_stamp(). */
    uint64_t start; /* Where it was made. If it moves, such addresses serve as link-time ones. */
    uint64_t logged_size; /* 0 unless it is from a perf map or a jitdump. */
    const char *name;
    const unspool_code_line *lines; /* Sorted. */
    size_t line_count;
    struct bytes instructions;   /* Empty unless they were recorded. */
    atomic_bool is_chosen_guest; /* A profile is narrowed to its module. */

    struct table_room *eh_frame;     /* NULL if it has none. */
    struct dynamic_table *functions; /* The same. */
    unspool_code_rule_fn *find_rule;
    find_row_fn *find_row; /* In place of all those, for the library's own views. */
    void (*release)(void *context);
    void *context;
};

/* Both accept NULL. */
void us_code_hold(struct generated_code *code);
void us_code_release(struct generated_code *code);

/* As us_find_row() does for a module. */
enum lookup us_find_generated_row(const struct generated_code *code, const struct arch *arch,
                                  uint64_t link_address, unspool_address_kind kind,
                                  struct row *row);

#endif
