/* The kernel's symbols, from the text of /proc/kallsyms. */
#ifndef UNSPOOL_SYMBOLS_KALLSYMS_H
#define UNSPOOL_SYMBOLS_KALLSYMS_H

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

/* One line. Symbols have no sizes. */
struct kernel_symbol {
    uint64_t address;
    struct bytes name;
    struct bytes module; /* Empty in the kernel itself. */
    bool is_code;
};

/* Lines in the order of their addresses, of which the first is a symbol of code. */
struct kallsyms_run {
    uint64_t address;
    uint32_t offset, size;
};

/* A zeroed one is empty. */
struct kallsyms {
    struct bytes text; /* One of the next two holds it. */
    struct bytes mapped_file;
    struct text copy;
    VEC(struct kallsyms_run) runs; /* By address. */
    uint64_t anchor_address;       /* 0 if the anchor is not listed. */
    uint64_t last_core_address;    /* The kernel's own code ends with a marker here. */
};

/* The kernel lists its own symbols in order, so most of what it wrote need never be parsed. */
enum kallsyms_author {
    KALLSYMS_BY_ANYONE,
    KALLSYMS_BY_KERNEL,
};

/* Refuses a table whose addresses are hidden. On failure, free it all the same. */
bool us_kallsyms_read(struct kallsyms *table, const char *path, enum kallsyms_author author,
                      const char *anchor, unspool_error *error);

/*
 * The same for text in memory, with a run for each symbol of code. Hidden addresses give none.
 * False if memory ran out.
 */
bool us_kallsyms_parse(struct kallsyms *table, struct bytes text);

/* Finds the last symbol of code at or below an address. */
bool us_kallsyms_before(const struct kallsyms *table, uint64_t address,
                        struct kernel_symbol *symbol);

/* Whether a symbol names the bytes that the compiler puts before each function of the kernel. */
bool us_is_kernel_padding(struct bytes name);

/* The symbol with which a run begins. */
struct kernel_symbol us_kallsyms_first_of_run(const struct kallsyms *table, size_t run);

void us_kallsyms_free(struct kallsyms *table);

#endif
