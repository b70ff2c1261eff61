#include "object/elf/elf.h"

enum {
    STB_LOCAL = 0,
    STB_WEAK = 2,
    STT_NOTYPE = 0,
    STT_FUNC = 2,
    STT_GNU_IFUNC = 10,
};

struct elf_symbol {
    uint32_t name;
    uint8_t type, binding;
    uint16_t section;
    uint64_t value, size;
};

static struct elf_symbol read_symbol(struct cursor *cursor, size_t word)
{
    struct elf_symbol symbol = {.name = cursor_u32(cursor)};
    if (word == 4) {
        symbol.value = cursor_u32(cursor);
        symbol.size = cursor_u32(cursor);
    }
    uint8_t info = cursor_u8(cursor);
    symbol.type = info & 0xf;
    symbol.binding = info >> 4;
    cursor_skip(cursor, 1);
    symbol.section = cursor_u16(cursor);
    if (word == 8) {
        symbol.value = cursor_u64(cursor);
        symbol.size = cursor_u64(cursor);
    }
    return symbol;
}

static bool list_table(struct object *object, struct section *table, struct symbol_list *list)
{
    if (table->link >= object->sections.count)
        return true;
    struct bytes names = us_section_bytes(object, &object->sections.items[table->link]);
    struct cursor cursor = cursor_over(us_section_bytes(object, table));
    while (cursor_left(&cursor)) {
        struct elf_symbol raw = read_symbol(&cursor, object->address_size);
        bool is_function = raw.type == STT_FUNC || raw.type == STT_GNU_IFUNC;
        if (cursor.failed || (!is_function && raw.type != STT_NOTYPE) ||
            raw.section >= object->sections.count ||
            !object->sections.items[raw.section].executable)
            continue;
        struct symbol symbol = {
            .size = raw.size,
            .name = bytes_string_at(names, raw.name),
            .binding = raw.binding == STB_LOCAL  ? SYMBOL_LOCAL
                       : raw.binding == STB_WEAK ? SYMBOL_WEAK
                                                 : SYMBOL_GLOBAL,
            .is_function = is_function,
            .is_thumb = object->arch == UNSPOOL_ARCH_ARM && (raw.value & 1),
        };
        symbol.link_address = raw.value - symbol.is_thumb;
        /* Arm's "$a", "$t", "$x" and "$d" mark kinds of content; they name nothing. */
        if (!symbol.name || !symbol.name[0] || (!is_function && symbol.name[0] == '$'))
            continue;
        if (!vec_push(&list->symbols, symbol))
            return false;
    }
    return true;
}

bool us_elf_list_symbols(struct object *object, struct symbol_list *list)
{
    for (size_t i = 0; i < object->sections.count; i++) {
        struct section *table = &object->sections.items[i];
        if ((table->type == SHT_SYMTAB || table->type == SHT_DYNSYM) &&
            !list_table(object, table, list))
            return false;
    }
    return true;
}
