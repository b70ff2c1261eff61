/* Reads a section of relocations in any of its forms: REL, RELA, CREL, or Android's packed one. */
#ifndef UNSPOOL_OBJECT_ELF_RELOCATIONS_H
#define UNSPOOL_OBJECT_ELF_RELOCATIONS_H

#include "object/elf/elf.h"

struct relocation {
    uint64_t offset; /* Into the target section; in a linked file, a link-time address. */
    uint64_t addend;
    uint32_t symbol, type;
};

struct relocation_reader {
    struct cursor cursor;   /* Failed, at the end, if the section is damaged. */
    struct relocation last; /* The compact forms store the differences from it. */
    uint32_t section_type;
    uint8_t word;
    bool has_addends; /* Otherwise each addend lies in the place that is to be relocated. */
    uint64_t count_left;

    uint8_t offset_shift;                         /* CREL's. */
    uint64_t group_left, group_flags, group_step; /* Android's. */
};

/* Returns false if the section does not hold relocations in a known form. */
bool us_relocations_open(struct relocation_reader *reader, const struct object *object,
                         struct section *section);

/* Passes over this many, if the form is one in which that saves reading them. */
void us_skip_relocations(struct relocation_reader *reader, uint64_t count);

/* The next one, which lasts until the next call; or NULL. */
const struct relocation *us_next_relocation(struct relocation_reader *reader);

#endif
