#include "base/system.h"
#include "object/elf/elf.h"
#include "object/go.h"

enum {
    STB_LOCAL = 0,
    STB_WEAK = 2,
    STT_NOTYPE = 0,
    STT_FUNC = 2,
    SHN_LORESERVE = 0xff00,
    DT_HASH = 4,
    DT_STRTAB = 5,
    DT_SYMTAB = 6,
    DT_GNU_HASH = 0x6ffffef5,
};

static ALWAYS_INLINE struct elf_symbol read_symbol(const struct object *object,
                                                   struct elf_symbol_table table, uint64_t index)
{
    size_t word = object->address_size;
    struct cursor cursor = cursor_over(table.entries);
    cursor_array(&cursor, index, elf_symbol_size(object));
    uint32_t name_offset = cursor_u32(&cursor);
    struct elf_symbol symbol = {.name = bytes_string_at(table.names, name_offset)};
    if (word == 4) {
        symbol.value = cursor_u32(&cursor);
        symbol.size = cursor_u32(&cursor);
    }
    uint8_t info = cursor_u8(&cursor);
    symbol.type = info & 0xf;
    symbol.binding = info >> 4;
    cursor_skip(&cursor, 1);
    symbol.section = cursor_u16(&cursor);
    if (symbol.section >= SHN_LORESERVE) {
        struct cursor number = cursor_at(table.section_numbers, 4 * index);
        bool is_extended = symbol.section == SHN_XINDEX && cursor_left(&number);
        symbol.section = is_extended ? cursor_u32(&number) : UINT32_MAX;
    }
    if (word == 8) {
        symbol.value = cursor_u64(&cursor);
        symbol.size = cursor_u64(&cursor);
    }
    if (object->is_relocatable && symbol.section < object->sections.count)
        symbol.value += object->sections.items[symbol.section].link_address;
    if (cursor.failed || !name_offset)
        symbol.name = NULL;
    return symbol;
}

struct elf_symbol us_elf_symbol(const struct object *object, struct elf_symbol_table table,
                                uint64_t index)
{
    return read_symbol(object, table, index);
}

static struct bytes section_numbers_of(const struct object *object, size_t table_index)
{
    for (size_t i = 0; object->sections.count >= SHN_LORESERVE && i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (section->type == SHT_SYMTAB_SHNDX && section->link == table_index)
            return us_section_bytes(object, section);
    }
    return (struct bytes){0};
}

struct elf_symbol_table us_elf_symbol_table(const struct object *object, uint32_t type)
{
    struct section *sections = object->sections.items;
    for (size_t i = 0; i < object->sections.count; i++) {
        if (sections[i].type == type && sections[i].link < object->sections.count)
            return (struct elf_symbol_table){us_section_bytes(object, &sections[i]),
                                             us_section_bytes(object, &sections[sections[i].link]),
                                             section_numbers_of(object, i)};
    }
    return (struct elf_symbol_table){0};
}

/* The table does not say, but its last chain ends at the last symbol. */
static uint64_t count_by_gnu_hash(struct bytes hash, size_t word)
{
    struct cursor cursor = cursor_over(hash);
    uint32_t bucket_count = cursor_u32(&cursor), first_hashed = cursor_u32(&cursor);
    cursor_skip(&cursor, 4 + (uint64_t)cursor_u32(&cursor) * word);
    uint64_t last = 0;
    for (uint32_t i = 0; i < bucket_count && !cursor.failed; i++) {
        uint32_t chain_start = cursor_u32(&cursor);
        last = MAX(last, chain_start);
    }
    cursor_array(&cursor, last - first_hashed, 4);
    while (!cursor.failed && !(cursor_u32(&cursor) & 1))
        last++;
    return cursor.failed ? 0 : last + 1;
}

static bool list_table(const struct object *object, struct elf_symbol_table table,
                       bool has_sections, struct symbol_list *list)
{
    size_t count = table.entries.size / elf_symbol_size(object);
    if (!vec_reserve(&list->symbols, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct elf_symbol raw = read_symbol(object, table, i);
        bool is_function = raw.type == STT_FUNC || raw.type == STT_GNU_IFUNC;
        const struct section *section = has_sections && raw.section < object->sections.count
                                            ? &object->sections.items[raw.section]
                                            : NULL;
        if (!raw.name || !raw.section || (section ? !section->executable : !is_function))
            continue;
        /* Arm's "$a", "$t", "$x" and "$d" mark kinds of content; they name nothing. */
        if (!is_function && (raw.type != STT_NOTYPE || raw.name[0] == '$'))
            continue;

        bool is_thumb = object->arch == UNSPOOL_ARCH_ARM && (raw.value & 1);
        struct symbol symbol = {
            .link_address = raw.value - is_thumb,
            .size = raw.size,
            .name = raw.name,
            .binding = raw.binding == STB_LOCAL  ? SYMBOL_LOCAL
                       : raw.binding == STB_WEAK ? SYMBOL_WEAK
                                                 : SYMBOL_GLOBAL,
            .is_sized = raw.size != 0,
            .is_function = is_function,
            .is_indirect = raw.type == STT_GNU_IFUNC,
            .is_thumb = is_thumb,
        };
        if (!raw.size && section && raw.value - section->link_address < section->size)
            symbol.size = section->link_address + section->size - symbol.link_address;
        if (symbol.size)
            list->symbols.items[list->symbols.count++] = symbol;
    }
    return true;
}

static struct bytes dynamic_table(const struct object *object, uint64_t tag)
{
    uint64_t link_address = us_elf_dynamic(object, tag);
    return link_address ? us_object_bytes_at(object, link_address) : (struct bytes){0};
}

/* For a file with no section headers, where only the loader's view is left. */
static bool list_loaded_symbols(const struct object *object, struct symbol_list *list)
{
    struct elf_symbol_table table = {.entries = dynamic_table(object, DT_SYMTAB),
                                     .names = dynamic_table(object, DT_STRTAB)};
    struct cursor hash = cursor_at(dynamic_table(object, DT_HASH), 4);
    uint64_t count = cursor_u32(&hash);
    if (!count)
        count = count_by_gnu_hash(dynamic_table(object, DT_GNU_HASH), object->address_size);
    struct elf_symbol_table hashed = table;
    hashed.entries = bytes_slice(table.entries, 0, count * elf_symbol_size(object));
    return list_table(object, hashed, false, list) &&
           us_elf_list_stubs(object, table, us_object_section(object, ".text") != NULL, list);
}

bool us_elf_list_symbols(struct object *object, struct symbol_list *list)
{
    struct elf_symbol_table full = us_elf_symbol_table(object, SHT_SYMTAB);
    struct elf_symbol_table dynamic = us_elf_symbol_table(object, SHT_DYNSYM);
    if (!full.entries.size && !us_go_list_symbols(object, list))
        return false;
    if (!full.entries.size && !dynamic.entries.size)
        return list_loaded_symbols(object, list);
    return list_table(object, full, true, list) && list_table(object, dynamic, true, list) &&
           us_elf_list_stubs(object, dynamic, true, list);
}

uint64_t us_elf_find_symbol(const struct object *object, const char *name)
{
    static const uint32_t types[] = {SHT_DYNSYM, SHT_SYMTAB};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct elf_symbol_table table = us_elf_symbol_table(object, types[i]);
        /* Few files have the name at all. */
        if (!us_bytes_contain(table.names, bytes_of_string(name)))
            continue;
        for (size_t index = 0; index < table.entries.size / elf_symbol_size(object); index++) {
            struct elf_symbol symbol = us_elf_symbol(object, table, index);
            if (symbol.name && symbol.section && strcmp(symbol.name, name) == 0)
                return symbol.value;
        }
    }
    return 0;
}
