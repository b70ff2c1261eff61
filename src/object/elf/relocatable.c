/*
 * Object files and kernel modules. All their sections begin at zero, and their debug info has yet
 * to be relocated. We lay the code out in order, and relocate copies, as a linker would. A JIT has
 * given the sections of its objects their addresses already.
 */
#include "object/elf/elf.h"

struct relocation_kind {
    unspool_arch arch;
    uint32_t type;
    uint8_t size;
    bool is_relative;
};

/* Only those that set a word to an address. Any other has no size. */
static struct relocation_kind kind_of_relocation(unspool_arch arch, uint32_t type)
{
    static const struct relocation_kind kinds[] = {
        {UNSPOOL_ARCH_X86_64, 1, 8, false},    {UNSPOOL_ARCH_X86_64, 10, 4, false},
        {UNSPOOL_ARCH_X86_64, 24, 8, true},    {UNSPOOL_ARCH_X86_64, 2, 4, true},
        {UNSPOOL_ARCH_AARCH64, 257, 8, false}, {UNSPOOL_ARCH_AARCH64, 258, 4, false},
        {UNSPOOL_ARCH_AARCH64, 260, 8, true},  {UNSPOOL_ARCH_AARCH64, 261, 4, true},
        {UNSPOOL_ARCH_X86, 1, 4, false},       {UNSPOOL_ARCH_X86, 2, 4, true},
        {UNSPOOL_ARCH_ARM, 2, 4, false},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].arch == arch && kinds[i].type == type)
            return kinds[i];
    }
    return (struct relocation_kind){0};
}

static void relocate(const struct object *object, struct section *relocations,
                     struct elf_symbol_table symbols, uint8_t *copy, size_t copy_size)
{
    size_t word = object->address_size;
    for (struct cursor cursor = cursor_over(us_section_bytes(object, relocations));
         cursor_left(&cursor);) {
        uint64_t offset = cursor_uint(&cursor, word), info = cursor_uint(&cursor, word);
        struct relocation_kind kind =
            kind_of_relocation(object->arch, (uint32_t)(word == 8 ? info : info & 0xff));
        struct cursor place = cursor_at((struct bytes){copy, copy_size}, offset);
        uint64_t stored = cursor_uint(&place, kind.size);
        uint64_t value = relocations->type == SHT_RELA ? cursor_uint(&cursor, word) : stored;
        value += us_elf_symbol(object, symbols, info >> (word == 8 ? 32 : 8)).value;
        if (kind.is_relative)
            value -= object->sections.items[relocations->info].link_address + offset;
        if (!place.failed && !cursor.failed)
            memcpy(copy + offset, &value, kind.size);
    }
}

static bool needs_relocation(const struct object *object, const char *section)
{
    return strncmp(section, ".debug_", strlen(".debug_")) == 0 ||
           (object->is_generated && strcmp(section, ".eh_frame") == 0);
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

    struct elf_symbol_table symbols = us_elf_symbol_table(object, SHT_SYMTAB);
    size_t allowance = object->image.size; /* Sound sections do not overlap. */
    for (size_t i = 0, last_target = 0; i < object->sections.count; i++) {
        size_t target = sections[i].info;
        if ((sections[i].type != SHT_RELA && sections[i].type != SHT_REL) ||
            target <= last_target || target >= object->sections.count ||
            !needs_relocation(object, sections[target].name) ||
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
