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
    SHT_SYMTAB_SHNDX = 18,
};

extern const struct object_format us_elf_format;

static inline bool is_elf(const struct object *object)
{
#if UNSPOOL_WITH_ELF
    return object->format == &us_elf_format;
#else
    (void)object;
    return false;
#endif
}

enum {
    PT_LOAD = 1,
    PT_DYNAMIC = 2,
    PT_NOTE = 4,
};

struct program_header {
    uint32_t type;
    bool is_readable;
    uint64_t file_size;
    struct segment segment;
};

typedef bool program_header_fn(void *context, const struct program_header *header);

/* Visits those that can be read. Stops, and returns false, as soon as `visit` does. */
bool us_elf_visit_program_headers(struct bytes image, program_header_fn *visit, void *context);

struct elf_note {
    uint32_t type;
    const char *owner;
    struct bytes value;
};

/* Returns false at the end, or if the note is cut short. */
bool us_elf_next_note(struct cursor *notes, struct elf_note *note);

/* The GNU build id among these notes, or nothing. */
struct bytes us_elf_build_id_in(struct bytes notes);

/* The value of an entry of the dynamic section, or 0. */
uint64_t us_elf_dynamic(const struct object *object, uint64_t tag);

typedef void pointer_fn(void *context, uint64_t link_address, uint64_t value);

/*
 * Visits the pointers in a range whose link-time values are given by the loader's relocations, as
 * lld leaves zeros in their places. Allocates nothing.
 */
void us_elf_visit_pointers(const struct object *object, uint64_t link_address, uint64_t size,
                           pointer_fn *visit, void *context);

/* ---- A binary that is loaded in this process. Neither function allocates. ---- */

/* Given the page of its ELF header. */
bool us_elf_find_loaded(struct bytes page, struct bytes *program_headers, uint64_t *load_bias);

/* Fills in a new object, which must have room for MOST_LOADED_ segments and sections. */
void us_elf_view_loaded(struct object *object, struct bytes program_headers, uint64_t load_bias);

/* ---- Symbols ---- */

enum {
    STT_GNU_IFUNC = 10,
    SHN_XINDEX = 0xffff, /* The section's number is too large, and is stored elsewhere. */
};

struct elf_symbol_table {
    struct bytes entries, names;
    struct bytes section_numbers; /* For those that do not fit in a symbol's 16 bits. */
};

struct elf_symbol {
    const char *name; /* NULL if it has none, or is not there. */
    uint8_t type, binding;
    uint32_t section; /* 0 if it is undefined; UINT32_MAX if it lies in none, being absolute. */
    uint64_t value, size;
};

static inline size_t elf_symbol_size(const struct object *object)
{
    return object->address_size == 8 ? 24 : 16;
}

/* The table of type SHT_SYMTAB or SHT_DYNSYM. Empty if there is none. */
struct elf_symbol_table us_elf_symbol_table(const struct object *object, uint32_t type);
struct elf_symbol us_elf_symbol(const struct object *object, struct elf_symbol_table table,
                                uint64_t index);

/* The link-time address of a symbol that this file defines, of any type; or else 0. */
uint64_t us_elf_find_symbol(const struct object *object, const char *name);

/* These return false if memory ran out. */
bool us_elf_link(struct object *object);
bool us_elf_list_stubs(const struct object *object, struct elf_symbol_table dynamic,
                       bool has_sections, struct symbol_list *list);
bool us_elf_list_symbols(struct object *object, struct symbol_list *list);

#endif
