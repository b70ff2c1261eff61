/*
 * Object files and kernel modules. All their sections begin at zero, and their debug info has yet
 * to be relocated. We lay the code out in order, and relocate copies, as a linker would. A JIT has
 * given the sections of its objects their addresses already.
 */
#include <inttypes.h>

#include "object/elf/relocations.h"

enum {
    SHT_GROUP = 17,
};

enum effect {
    SETS_ADDRESS,
    SETS_DISTANCE,
    IS_IRRELEVANT, /* It does nothing, or says where a variable lies, which we never ask. */
};

struct relocation_kind {
    unspool_arch arch;
    uint16_t type;
    uint8_t effect, size;
};

/* NULL for one that we cannot apply. The names are those of each architecture's ELF supplement. */
static const struct relocation_kind *kind_of_relocation(unspool_arch arch, uint32_t type)
{
    static const struct relocation_kind none = {.effect = IS_IRRELEVANT};
    static const struct relocation_kind kinds[] = {
        {UNSPOOL_ARCH_X86_64, 10, SETS_ADDRESS, 4},     /* 32 */
        {UNSPOOL_ARCH_X86_64, 1, SETS_ADDRESS, 8},      /* 64 */
        {UNSPOOL_ARCH_X86_64, 11, SETS_ADDRESS, 4},     /* 32S */
        {UNSPOOL_ARCH_X86_64, 2, SETS_DISTANCE, 4},     /* PC32 */
        {UNSPOOL_ARCH_X86_64, 24, SETS_DISTANCE, 8},    /* PC64 */
        {UNSPOOL_ARCH_X86_64, 17, IS_IRRELEVANT, 0},    /* DTPOFF64 */
        {UNSPOOL_ARCH_X86_64, 21, IS_IRRELEVANT, 0},    /* DTPOFF32 */
        {UNSPOOL_ARCH_AARCH64, 258, SETS_ADDRESS, 4},   /* ABS32 */
        {UNSPOOL_ARCH_AARCH64, 257, SETS_ADDRESS, 8},   /* ABS64 */
        {UNSPOOL_ARCH_AARCH64, 260, SETS_DISTANCE, 8},  /* PREL64 */
        {UNSPOOL_ARCH_AARCH64, 261, SETS_DISTANCE, 4},  /* PREL32 */
        {UNSPOOL_ARCH_AARCH64, 256, IS_IRRELEVANT, 0},  /* NONE, as it once was */
        {UNSPOOL_ARCH_AARCH64, 1029, IS_IRRELEVANT, 0}, /* TLS_DTPREL */
        {UNSPOOL_ARCH_X86, 1, SETS_ADDRESS, 4},         /* 32 */
        {UNSPOOL_ARCH_X86, 2, SETS_DISTANCE, 4},        /* PC32 */
        {UNSPOOL_ARCH_X86, 9, IS_IRRELEVANT, 0},        /* GOTOFF */
        {UNSPOOL_ARCH_X86, 10, IS_IRRELEVANT, 0},       /* GOTPC */
        {UNSPOOL_ARCH_X86, 32, IS_IRRELEVANT, 0},       /* TLS_LDO_32 */
        {UNSPOOL_ARCH_ARM, 2, SETS_ADDRESS, 4},         /* ABS32 */
        {UNSPOOL_ARCH_ARM, 3, SETS_DISTANCE, 4},        /* REL32 */
        {UNSPOOL_ARCH_ARM, 9, IS_IRRELEVANT, 0},        /* SBREL32 */
        {UNSPOOL_ARCH_ARM, 106, IS_IRRELEVANT, 0},      /* TLS_LDO32 */
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].arch == arch && kinds[i].type == type)
            return &kinds[i];
    }
    return type ? NULL : &none;
}

struct linker {
    struct object *object;
    struct elf_symbol_table symbols;
    uint64_t allowance; /* Bytes to copy and relocations to apply. Sound sections do not overlap. */
    unspool_error fault;
};

static bool fail_as_damaged(struct linker *linker)
{
    return us_fail(&linker->fault, UNSPOOL_ERROR_FORMAT, "damaged relocations");
}

/* The target's contents must be our own copy. */
static bool apply(struct linker *linker, struct relocation_reader *reader, struct section *target)
{
    const struct object *object = linker->object;
    size_t symbol_count = linker->symbols.entries.size / elf_symbol_size(object);
    for (const struct relocation *next; (next = us_next_relocation(reader));) {
        const struct relocation_kind *kind = kind_of_relocation(object->arch, next->type);
        if (!kind)
            return us_fail(&linker->fault, UNSPOOL_ERROR_UNSUPPORTED,
                           "a relocation of unsupported type %" PRIu32, next->type);
        if (kind->effect == IS_IRRELEVANT)
            continue;
        struct cursor place = cursor_at(target->stored, next->offset);
        uint64_t stored = cursor_uint(&place, kind->size);
        if (place.failed || next->symbol >= symbol_count)
            return fail_as_damaged(linker);
        uint64_t value = us_elf_symbol(object, linker->symbols, next->symbol).value +
                         (reader->has_addends ? next->addend : stored);
        if (kind->effect == SETS_DISTANCE)
            value -= target->link_address + next->offset;
        memcpy((uint8_t *)target->stored.data + next->offset, &value, kind->size);
    }
    return !reader->cursor.failed || fail_as_damaged(linker);
}

static bool spend(struct linker *linker, uint64_t work)
{
    if (work > linker->allowance)
        return fail_as_damaged(linker);
    linker->allowance -= work;
    return true;
}

static bool make_writable(struct linker *linker, struct section *section)
{
    struct object *object = linker->object;
    if ((uintptr_t)section->stored.data - (uintptr_t)object->image.data >= object->image.size)
        return true; /* An earlier section of relocations had it copied. */
    if (!spend(linker, section->stored.size))
        return false;
    struct bytes plain = us_section_bytes(object, section);
    uint8_t *copy = us_arena_copy(&object->arena, plain.data, plain.size);
    section->stored = (struct bytes){copy, copy ? plain.size : 0};
    section->compression = COMPRESSION_NONE;
    return copy || us_fail_memory(&linker->fault);
}

static bool relocate(struct linker *linker, struct section *relocations, struct section *target)
{
    struct relocation_reader reader;
    if (!spend(linker, relocations->stored.size))
        return false;
    if (!us_relocations_open(&reader, linker->object, relocations))
        return us_fail(&linker->fault, UNSPOOL_ERROR_UNSUPPORTED,
                       "relocations of unsupported form %#" PRIx32, relocations->type);
    return spend(linker, reader.count_left) && make_writable(linker, target) &&
           apply(linker, &reader, target);
}

/* The sections that names and lines come from. They refer to each other, so they stand together. */
static bool is_of_names_or_lines(const char *name)
{
    static const char *const names[] = {
        ".debug_info", ".debug_abbrev", ".debug_line",     ".debug_str_offsets",
        ".debug_addr", ".debug_ranges", ".debug_rnglists", ".debug_aranges",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* The section that this one relocates, in a known form or not, if we ever read it; else NULL. */
static struct section *target_of(const struct object *object, const struct section *section)
{
    if (section->type == SHT_GROUP || section->type == SHT_SYMTAB || section->type == SHT_DYNSYM ||
        !section->link || section->info >= object->sections.count)
        return NULL;
    struct section *target = &object->sections.items[section->info];
    bool is_read = is_of_names_or_lines(target->name) ||
                   strcmp(target->name, ".debug_frame") == 0 ||
                   (object->is_generated && strcmp(target->name, ".eh_frame") == 0);
    return is_read && target->stored.size ? target : NULL;
}

/* A section that is not wholly relocated would give false answers, so it loses its contents. */
static void discard(struct linker *linker, struct section *target)
{
    struct object *object = linker->object;
    bool loses_lines = is_of_names_or_lines(target->name);
    us_warn(&object->warner, "%s: %s has %s, so %s not used", object->path, target->name,
            linker->fault.message, loses_lines ? "the debug info is" : "it is");
    for (size_t i = 0; i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (loses_lines ? is_of_names_or_lines(section->name)
                        : strcmp(section->name, target->name) == 0)
            section->stored = (struct bytes){0};
    }
}

bool us_elf_link(struct object *object)
{
    struct section *sections = object->sections.items;
    uint64_t next_address = 0;
    object->is_relocatable = true;
    object->is_generated = object->segments.count > 0;
    for (size_t i = 0; !object->is_generated && i < object->sections.count; i++) {
        sections[i].link_address = sections[i].executable ? next_address : 0;
        next_address += sections[i].executable ? sections[i].size : 0;
    }

    struct linker linker = {.object = object,
                            .symbols = us_elf_symbol_table(object, SHT_SYMTAB),
                            .allowance = 2 * (uint64_t)object->image.size};
    for (size_t i = 0; i < object->sections.count; i++) {
        struct section *target = target_of(object, &sections[i]);
        if (!target || relocate(&linker, &sections[i], target))
            continue;
        if (linker.fault.status == UNSPOOL_ERROR_NO_MEMORY)
            return false;
        discard(&linker, target);
    }
    return true;
}
