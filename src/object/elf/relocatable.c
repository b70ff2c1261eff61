/*
 * Object files and kernel modules. All their sections begin at zero, and their debug info has yet
 * to be relocated. We lay the code out in order, and relocate copies, as a linker would.
 */
#include "object/elf/elf.h"

/* The size of what a relocation of this type sets to an address, or 0 for any other type. */
static size_t size_of_relocation(unspool_arch arch, uint32_t type)
{
    static const struct {
        unspool_arch arch;
        uint32_t type;
        size_t size;
    } types[] = {
        {UNSPOOL_ARCH_X86_64, 1, 8},    {UNSPOOL_ARCH_X86_64, 10, 4},
        {UNSPOOL_ARCH_AARCH64, 257, 8}, {UNSPOOL_ARCH_AARCH64, 258, 4},
        {UNSPOOL_ARCH_X86, 1, 4},       {UNSPOOL_ARCH_ARM, 2, 4},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].arch == arch && types[i].type == type)
            return types[i].size;
    }
    return 0;
}

static void relocate(const struct object *object, struct section *relocations,
                     struct elf_symbol_table symbols, uint8_t *copy, size_t copy_size)
{
    size_t word = object->address_size;
    for (struct cursor cursor = cursor_over(us_section_bytes(object, relocations));
         cursor_left(&cursor);) {
        uint64_t offset = cursor_uint(&cursor, word), info = cursor_uint(&cursor, word);
        size_t size = size_of_relocation(object->arch, (uint32_t)(word == 8 ? info : info & 0xff));
        struct cursor place = cursor_at((struct bytes){copy, copy_size}, offset);
        uint64_t stored = cursor_uint(&place, size);
        uint64_t value = relocations->type == SHT_RELA ? cursor_uint(&cursor, word) : stored;
        value += us_elf_symbol(object, symbols, info >> (word == 8 ? 32 : 8)).value;
        if (!place.failed && !cursor.failed)
            memcpy(copy + offset, &value, size);
    }
}

bool us_elf_link(struct object *object)
{
    struct section *sections = object->sections.items;
    uint64_t next_address = 0;
    object->is_relocatable = true;
    for (size_t i = 0; i < object->sections.count; i++) {
        sections[i].link_address = sections[i].executable ? next_address : 0;
        next_address += sections[i].executable ? sections[i].size : 0;
    }

    struct elf_symbol_table symbols = us_elf_symbol_table(object, SHT_SYMTAB);
    size_t allowance = object->image.size; /* Sound sections do not overlap. */
    for (size_t i = 0, last_target = 0; i < object->sections.count; i++) {
        size_t target = sections[i].info;
        if ((sections[i].type != SHT_RELA && sections[i].type != SHT_REL) ||
            target <= last_target || target >= object->sections.count ||
            strncmp(sections[target].name, ".debug_", strlen(".debug_")) != 0 ||
            __builtin_sub_overflow(allowance, sections[target].stored.size, &allowance))
            continue;
        struct bytes plain = us_section_bytes(object, &sections[target]);
        uint8_t *copy = us_arena_copy(&object->arena, plain.data, plain.size);
        if (!copy)
            return false;
        relocate(object, &sections[i], symbols, copy, plain.size);
        sections[target].stored = (struct bytes){copy, plain.size};
        sections[target].compression = COMPRESSION_NONE;
        last_target = target;
    }
    return true;
}
