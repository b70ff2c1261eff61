/* The kernel's symbols, from the text of /proc/kallsyms. */
#ifndef UNSPOOL_SYMBOLS_KALLSYMS_H
#define UNSPOOL_SYMBOLS_KALLSYMS_H

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

struct kernel_symbol {
    uint64_t address;
    uint32_t name;   /* Offsets into the text. */
    uint32_t module; /* 0 in the kernel itself. */
};

/* A zeroed one is empty. */
struct kallsyms {
    struct text text;
    VEC(struct kernel_symbol) symbols; /* Those of code, by address. */
    uint64_t anchor_address;           /* 0 if the anchor is not listed. */
    uint64_t last_core_address;        /* The kernel's own code ends with a marker here. */
};

/* Refuses a table whose addresses are hidden. On failure, free it all the same. */
bool us_kallsyms_read(struct kallsyms *table, const char *path, const char *anchor,
                      unspool_error *error);

/* The same for text in memory. Hidden addresses give no symbols. False if memory ran out. */
bool us_kallsyms_parse(struct kallsyms *table, struct bytes text);

/* The last symbol at or below an address, or NULL. Symbols have no sizes. */
const struct kernel_symbol *us_kallsyms_before(const struct kallsyms *table, uint64_t address);

static inline const char *kallsyms_string(const struct kallsyms *table, uint32_t offset)
{
    return table->text.data + offset;
}

void us_kallsyms_free(struct kallsyms *table);

#endif
