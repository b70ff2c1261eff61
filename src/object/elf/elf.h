/* ELF, 32- and 64-bit, as the System V gABI defines it. */
#ifndef UNSPOOL_OBJECT_ELF_ELF_H
#define UNSPOOL_OBJECT_ELF_ELF_H

#include "object/object.h"

/* Values of section.type. An object's sections keep their ELF indices. */
enum {
    SHT_PROGBITS = 1,
    SHT_SYMTAB = 2,
    SHT_STRTAB = 3,
    SHT_RELA = 4,
    SHT_NOTE = 7,
    SHT_NOBITS = 8,
    SHT_REL = 9,
    SHT_DYNSYM = 11,
};

extern const struct object_format us_elf_format;

/* The GNU build id among these notes, or nothing. */
struct bytes us_elf_build_id_in(struct bytes notes);

bool us_elf_list_symbols(struct object *object, struct symbol_list *list);

#endif
