/* Names for PLT stubs. Layouts vary, so each stub is decoded to find the GOT slot that it uses. */
#include "base/map.h"
#include "object/elf/elf.h"

struct stub_names {
    const struct object *object;
    struct map by_slot;
    struct map resolvers; /* The names of indirect functions, by address. */
    uint64_t got_address;
};

/* Gives the slot that the stub at the cursor jumps through, or 0. */
typedef uint64_t stub_decoder(const struct stub_names *names, struct cursor *code,
                              uint64_t address);

static uint64_t decode_x86(const struct stub_names *names, struct cursor *code, uint64_t address)
{
    enum {
        BND = 0xf2,
        JMP_THROUGH_ADDRESS = 0x25ff,
        JMP_THROUGH_EBX = 0xa3ff
    };
    struct bytes start = cursor_rest(code);
    struct cursor ahead = *code;
    if ((cursor_u32(&ahead) & 0xfeffffff) == 0xfa1e0ff3) /* endbr64 or endbr32 */
        *code = ahead;
    ahead = *code;
    if (cursor_u8(&ahead) == BND)
        *code = ahead;
    uint16_t opcode = cursor_u16(code);
    uint32_t operand = cursor_u32(code);
    if (opcode == JMP_THROUGH_EBX)
        return (uint32_t)(names->got_address + operand);
    if (opcode != JMP_THROUGH_ADDRESS)
        return 0;
    if (names->object->arch == UNSPOOL_ARCH_X86)
        return operand;
    return address + cursor_offset(code, start) + (uint64_t)(int32_t)operand;
}

static uint64_t decode_aarch64(const struct stub_names *names, struct cursor *code,
                               uint64_t address)
{
    (void)names;
    uint32_t adrp = cursor_u32(code);
    if (adrp == 0xd503245f) { /* bti c */
        adrp = cursor_u32(code);
        address += 4;
    }
    uint32_t load = cursor_u32(code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    int64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    return (address & ~UINT64_C(0xfff)) + ((uint64_t)pages << 12) + (load >> 10 & 0xfff) * 8ULL;
}

static uint64_t decode_arm(const struct stub_names *names, struct cursor *code, uint64_t address)
{
    (void)names;
    /* add ip, pc, #a; add ip, ip, #b (once or twice); ldr pc, [ip, #c]! */
    uint32_t slot = (uint32_t)address + 8, word = cursor_u32(code);
    for (int i = 0; i < 3 && (word & 0xfffff000) == (i ? 0xe28cc000 : 0xe28fc000); i++) {
        unsigned rotation = 2 * (word >> 8 & 0xf);
        slot += (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
        word = cursor_u32(code);
        if ((word & 0xfffff000) == 0xe5bcf000)
            return slot + (word & 0xfff);
    }
    return 0;
}

static bool list_resolvers(struct stub_names *names, uint32_t table_type)
{
    struct elf_symbol_table table = us_elf_symbol_table(names->object, table_type);
    for (size_t i = 0; i < table.entries.size / elf_symbol_size(names->object); i++) {
        struct elf_symbol symbol = us_elf_symbol(names->object, table, i);
        if (symbol.type != STT_GNU_IFUNC || !symbol.name)
            continue;
        const char *rival = us_map_get(&names->resolvers, symbol.value);
        if ((!rival || strspn(symbol.name, "_") < strspn(rival, "_")) &&
            !us_map_put(&names->resolvers, symbol.value, (void *)symbol.name))
            return false;
    }
    return true;
}

static bool name_slots(struct stub_names *names, struct section *relocations, uint64_t lowest_slot,
                       uint64_t highest_slot)
{
    const struct object *object = names->object;
    size_t word = object->address_size;
    struct elf_symbol_table symbols = us_elf_symbol_table(object, SHT_DYNSYM);
    for (struct cursor cursor = cursor_over(relocations->stored); cursor_left(&cursor);) {
        uint64_t slot = cursor_uint(&cursor, word);
        uint64_t symbol = cursor_uint(&cursor, word) >> (word == 8 ? 32 : 8);
        uint64_t addend = relocations->type == SHT_RELA ? cursor_uint(&cursor, word) : 0;
        if (slot < lowest_slot || slot > highest_slot)
            continue;
        if (!symbol && relocations->type == SHT_REL) {
            struct cursor in_place = cursor_over(us_object_bytes_at(object, slot));
            addend = cursor_uint(&in_place, word);
        }
        const char *name = symbol ? us_elf_symbol(object, symbols, symbol).name
                                  : us_map_get(&names->resolvers, addend);
        if (name && !us_map_put(&names->by_slot, slot, (void *)name))
            return false;
    }
    return true;
}

static bool read_relocations(struct stub_names *names)
{
    const struct object *object = names->object;
    const struct section *got = us_object_section(object, ".got");
    const struct section *got_plt = us_object_section(object, ".got.plt");
    if (!got && !got_plt)
        return true;
    const struct section *low = got ? got : got_plt, *high = got_plt ? got_plt : got;
    names->got_address = high->link_address;
    uint64_t lowest = MIN(low->link_address, high->link_address);
    uint64_t highest = MAX(low->link_address + low->size, high->link_address + high->size);

    static const char *const sections[] = {".rela.plt", ".rela.dyn", ".rela.iplt",
                                           ".rel.plt",  ".rel.dyn",  ".rel.iplt"};
    bool whole = list_resolvers(names, SHT_DYNSYM) && list_resolvers(names, SHT_SYMTAB);
    for (size_t i = 0; whole && i < COUNT_OF(sections); i++) {
        struct section *section = us_object_section(object, sections[i]);
        whole = !section || name_slots(names, section, lowest, highest);
    }
    return whole;
}

static bool add_stub(struct symbol_list *list, const char *target, uint64_t address, uint64_t size)
{
    enum {
        LONGEST_TARGET = 4096
    };
    size_t length = strnlen(target, LONGEST_TARGET);
    char *name = us_arena_alloc(&list->names, length + sizeof "@plt");
    if (!name)
        return false;
    memcpy(name, target, length);
    memcpy(name + length, "@plt", sizeof "@plt");
    return vec_push(&list->symbols, (struct symbol){.link_address = address,
                                                    .size = size,
                                                    .name = name,
                                                    .is_sized = true,
                                                    .is_function = true,
                                                    .is_stub = true});
}

static bool list_section(const struct stub_names *names, const struct section *section,
                         struct symbol_list *list)
{
    unspool_arch arch = names->object->arch;
    stub_decoder *decode = arch == UNSPOOL_ARCH_AARCH64 ? decode_aarch64
                           : arch == UNSPOOL_ARCH_ARM   ? decode_arm
                                                        : decode_x86;
    uint64_t alignment = decode == decode_x86 ? 8 : 4;
    uint64_t longest_stub = arch == UNSPOOL_ARCH_AARCH64 ? 24 : 16;
    struct symbol *previous = NULL;
    for (uint64_t offset = 0; offset < section->stored.size; offset += alignment) {
        struct cursor code = cursor_at(section->stored, offset);
        uint64_t address = section->link_address + offset;
        uint64_t slot = decode(names, &code, address);
        if (!slot || code.failed)
            continue;
        if (previous)
            previous->size = MIN(previous->size, address - previous->link_address);
        const char *target = us_map_get(&names->by_slot, slot);
        if (target &&
            !add_stub(list, target, address, MIN(longest_stub, section->stored.size - offset)))
            return false;
        previous = target ? &list->symbols.items[list->symbols.count - 1] : NULL;
        offset = (cursor_offset(&code, section->stored) - 1) / alignment * alignment;
    }
    return true;
}

bool us_elf_list_stubs(const struct object *object, struct symbol_list *list)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct stub_names names = {.object = object};
    bool whole = read_relocations(&names);
    for (size_t i = 0; whole && i < COUNT_OF(sections); i++) {
        const struct section *section = us_object_section(object, sections[i]);
        whole = !section || list_section(&names, section, list);
    }
    us_map_free(&names.by_slot);
    us_map_free(&names.resolvers);
    return whole;
}
