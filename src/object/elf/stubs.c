/* Names for PLT stubs. Each is named after the symbol that its GOT slot is relocated to. */
#include "base/map.h"
#include "object/elf/relocations.h"
#include "object/elf/stub_layouts.h"

enum {
    DT_PLTRELSZ = 2,
    DT_PLTGOT = 3,
    DT_RELA = 7,
    DT_REL = 17,
    DT_PLTREL = 20,
    DT_JMPREL = 23,
    DT_RELACOUNT = 0x6ffffff9,
    DT_RELCOUNT = 0x6ffffffa,
    LONGEST_TARGET = 64 << 10,
    MOST_NAME_BYTES = 1 << 28, /* Stubs may share a name, so their names can outgrow the file. */
};

struct stub_names {
    const struct object *object;
    struct elf_symbol_table symbols;
    struct got_addresses tables;
    uint64_t lowest_slot, highest_slot;
    bool has_lazy_halves; /* See struct stub. */
    struct map by_slot;
    struct map resolvers; /* The symbols of ifuncs, by address. They move once a stub is added. */
};

static uint64_t word_at(const struct object *object, uint64_t link_address)
{
    struct cursor cursor = cursor_over(us_object_bytes_at(object, link_address));
    return cursor_uint(&cursor, object->address_size);
}

/* Of an ifunc's aliases: fewer leading underscores, then not weak. */
static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    return a_underscores != b_underscores ? a_underscores < b_underscores : a->binding > b->binding;
}

/* Indexes the ifuncs by address. `list` has the symbols of the debug file too. */
static bool list_resolvers(struct stub_names *names, const struct symbol_list *list)
{
    for (size_t i = 0; i < list->symbols.count; i++) {
        const struct symbol *symbol = &list->symbols.items[i];
        if (!symbol->is_indirect)
            continue;
        uint64_t address = symbol->link_address | symbol->is_thumb;
        const struct symbol *rival = us_map_get(&names->resolvers, address);
        if ((!rival || is_better_alias(symbol, rival)) &&
            !us_map_put(&names->resolvers, address, (void *)symbol))
            return false;
    }
    return true;
}

static const char *name_of_ifunc(const struct stub_names *names, uint64_t link_address)
{
    const struct symbol *symbol = us_map_get(&names->resolvers, link_address);
    return symbol ? symbol->name : NULL;
}

static bool name_slots(struct stub_names *names, struct section *section)
{
    const struct object *object = names->object;
    struct relocation_reader reader;
    if (!section->link_address || !us_relocations_open(&reader, object, section))
        return true;
    /* Most relocations are relative ones, which name nothing. They come first, and are counted. */
    if (section->link_address == us_elf_dynamic(object, reader.has_addends ? DT_RELA : DT_REL))
        us_skip_relocations(
            &reader, us_elf_dynamic(object, reader.has_addends ? DT_RELACOUNT : DT_RELCOUNT));
    for (const struct relocation *next; (next = us_next_relocation(&reader));) {
        uint64_t slot = next->offset;
        if (slot < names->lowest_slot || slot > names->highest_slot)
            continue;
        const char *name =
            next->symbol
                ? us_elf_symbol(object, names->symbols, next->symbol).name
                : name_of_ifunc(names, reader.has_addends ? next->addend : word_at(object, slot));
        if (name && !us_map_put(&names->by_slot, slot, (void *)name))
            return false;
        if (name && names->has_lazy_halves &&
            !us_map_put(&names->by_slot, word_at(object, slot), (void *)name))
            return false;
    }
    return true;
}

static bool add_stub(struct symbol_list *list, const char *target, struct symbol symbol)
{
    /* In a symbol table, a name may end in its version. */
    struct cursor versioned =
        cursor_over((struct bytes){(const uint8_t *)target, strnlen(target, LONGEST_TARGET)});
    size_t length = cursor_until(&versioned, '@').size;
    char *name = arena_size(&list->names) < MOST_NAME_BYTES
                     ? us_arena_alloc(&list->names, length + sizeof "@plt")
                     : NULL;
    if (!name)
        return false;
    memcpy(name, target, length);
    memcpy(name + length, "@plt", sizeof "@plt");
    symbol.name = name;
    symbol.is_sized = symbol.is_function = symbol.is_stub = true;
    return vec_push(&list->symbols, symbol);
}

static bool list_stubs_in(const struct stub_names *names, struct bytes code, uint64_t link_address,
                          struct symbol_list *list)
{
    unspool_arch arch = names->object->arch;
    unsigned alignment = stub_alignment(arch);
    struct symbol *previous = NULL;
    for (size_t offset = 0; offset < code.size; offset += alignment) {
        uint64_t address = link_address + offset;
        struct bytes rest = bytes_slice(code, offset, code.size - offset);
        struct stub stub = us_decode_stub(arch, names->tables, rest, address);
        if (!stub.slot)
            continue;
        if (previous)
            previous->size = MIN(previous->size, address - previous->link_address);
        const char *target = us_map_get(&names->by_slot, stub.slot);
        struct symbol symbol = {address, MIN(stub.most_size, rest.size), .is_thumb = stub.is_thumb};
        if (target && !add_stub(list, target, symbol))
            return false;
        previous = target ? &list->symbols.items[list->symbols.count - 1] : NULL;
        offset += (stub.decoded_size - 1U) / alignment * (size_t)alignment;
    }
    return true;
}

static bool list_by_sections(struct stub_names *names, struct symbol_list *list)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    const struct object *object = names->object;
    const struct section *got = us_object_section(object, ".got");
    const struct section *got_plt = us_object_section(object, ".got.plt");
    if (!got && !got_plt)
        return true;
    got = got ? got : got_plt;
    got_plt = got_plt ? got_plt : got;
    names->tables = (struct got_addresses){got->link_address, got_plt->link_address};
    names->lowest_slot = MIN(got->link_address, got_plt->link_address);
    names->highest_slot = MAX(got->link_address + got->size, got_plt->link_address + got_plt->size);
    names->has_lazy_halves = us_object_section(object, ".plt.sec") != NULL;

    static const char *const relocations[] = {".rela.plt", ".rela.dyn", ".rela.iplt", ".rel.plt",
                                              ".rel.dyn",  ".rel.iplt", ".crel.dyn"};
    bool whole = list_resolvers(names, list);
    for (size_t i = 0; whole && i < COUNT_OF(relocations); i++) {
        struct section *section = us_object_section(object, relocations[i]);
        whole = !section || name_slots(names, section);
    }
    for (size_t i = 0; whole && i < COUNT_OF(sections); i++) {
        const struct section *section = us_object_section(object, sections[i]);
        whole = !section || list_stubs_in(names, section->stored, section->link_address, list);
    }
    return whole;
}

/*
 * With no section headers, nothing says where the stubs are. But the first slot for lazy binding
 * points into the head of the PLT, and only stubs jump through such slots.
 */
static bool list_by_dynamic_section(struct stub_names *names, struct symbol_list *list)
{
    enum {
        RESERVED_SLOTS = 3,
        MOST_BYTES_A_SLOT = 64, /* With its share of the header. */
    };
    const struct object *object = names->object;
    struct section relocations = {
        .link_address = us_elf_dynamic(object, DT_JMPREL),
        .type = us_elf_dynamic(object, DT_PLTREL) == DT_RELA ? SHT_RELA : SHT_REL,
    };
    relocations.stored = bytes_slice(us_object_bytes_at(object, relocations.link_address), 0,
                                     us_elf_dynamic(object, DT_PLTRELSZ));
    names->tables.got_plt = us_elf_dynamic(object, DT_PLTGOT);
    names->highest_slot = UINT64_MAX;
    names->has_lazy_halves = true;
    if (!list_resolvers(names, list) || !name_slots(names, &relocations))
        return false;
    uint64_t start =
        word_at(object, names->tables.got_plt + RESERVED_SLOTS * (uint64_t)object->address_size);
    if (stub_alignment(object->arch) == 8) /* It points into the middle of x86's first entry. */
        start = start / 32 * 32;
    struct bytes code = bytes_surviving(us_object_bytes_at(object, start), 0,
                                        (uint64_t)names->by_slot.count * MOST_BYTES_A_SLOT);
    return list_stubs_in(names, code, start, list);
}

bool us_elf_list_stubs(const struct object *object, struct elf_symbol_table dynamic,
                       bool has_sections, struct symbol_list *list)
{
    struct stub_names names = {.object = object, .symbols = dynamic};
    bool whole = (has_sections ? list_by_sections : list_by_dynamic_section)(&names, list);
    us_map_free(&names.by_slot);
    us_map_free(&names.resolvers);
    return whole;
}
