/* Go's table of functions, .gopclntab, from Go 1.18 on. It outlasts strip, as Go needs it. */
#ifndef UNSPOOL_OBJECT_GO_H
#define UNSPOOL_OBJECT_GO_H

#include "object/object.h"

struct go_table {
    struct bytes names, unit_files, files, values, functions;
    uint64_t function_count;
    uint64_t text;          /* The link-time address that functions count from. */
    uint64_t function_data; /* And the one that inline trees do; 0 if it is unknown. */
    uint8_t instruction_size;
    bool is_before_1_20;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint32_t sp_values, file_values, line_values, inline_values; /* Offsets; 0 for none. */
    uint32_t first_unit_file;
    uint64_t inline_tree; /* A link-time address, or 0. */
    uint8_t id;           /* Marks functions that the runtime treats specially. */
    bool is_outermost, switches_stacks;
};

/* A value that holds over a range of addresses. */
struct go_value {
    uint64_t start, end;
    int32_t value;
};

/* A function that is running at some address, which may have been inlined. */
struct go_call {
    const char *name, *file; /* The file is NULL if it is unknown. */
    uint32_t line;
    uint8_t id;
};

/* Link-time addresses. */
struct go_section {
    uint64_t start, end;
};

struct go_sections {
    struct go_section data, bss; /* The variables that hold pointers. */
    struct go_section types;
    uint64_t first_variable;
};

/* These return false if there is none. They allocate nothing. */
bool us_go_table_open(const struct object *object, struct go_table *table);
bool us_go_function(const struct go_table *table, uint64_t index, struct go_function *function);
bool us_go_function_at(const struct go_table *table, uint64_t link_address,
                       struct go_function *function);
bool us_go_value_at(const struct go_table *table, const struct go_function *function,
                    uint32_t values, uint64_t link_address, struct go_value *found);
bool us_go_sections(const struct object *object, struct go_sections *sections);

/* Gives the innermost call. If that was inlined, it returns true and moves to its call site. */
bool us_go_call_at(const struct object *object, const struct go_table *table,
                   const struct go_function *function, uint64_t *link_address,
                   struct go_call *call);

/* Whether two words begin the runtime's moduledata: the addresses of a table and of its names. */
bool us_go_begins_module(const struct object *object, uint64_t table, uint64_t names);

/* Adds a symbol for each function. Returns false if memory ran out. */
bool us_go_list_symbols(const struct object *object, struct symbol_list *list);

#endif
