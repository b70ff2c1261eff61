/* Names for code: COFF symbols, which MinGW and Go leave in, and exports. Neither have sizes. */
#include "object/go.h"
#include "object/pe/functions.h"
#include "object/pe/pe.h"

enum {
    CLASS_EXTERNAL = 2,
    CLASS_STATIC = 3,
    TYPE_FUNCTION = 0x20,
    EXPORTER_NAME = 12, /* Offsets in the directory. */
    EXPORT_COUNTS = 20,
    MOST_FRAGMENTS = 256,
    LONGEST_EXPORT = 4096,
    MOST_EXPORTS = 1 << 16, /* As many as there are ordinals. */
    FUNCTION_ALIGNMENT = 16,
    FURTHEST_PADDING = 16 << 10,
};

/* Either eight bytes, or four zeros and an offset among the strings. Gives false without memory. */
static bool read_coff_name(struct bytes field, struct bytes strings, struct symbol_list *list,
                           const char **name)
{
    struct cursor cursor = cursor_over(field);
    if (!cursor_u32(&cursor)) {
        *name = bytes_string_at(strings, cursor_u32(&cursor));
        return true;
    }
    cursor = cursor_over(field);
    struct bytes text = cursor_until(&cursor, 0);
    *name = us_arena_string(&list->names, text.data, text.size);
    return *name != NULL;
}

static bool list_coff_symbols(const struct object *object, const struct section *table,
                              struct symbol_list *list)
{
    const struct section *sections = object->sections.items;
    for (struct cursor cursor = cursor_over(table->stored); cursor_left(&cursor);) {
        struct bytes name_field = cursor_bytes(&cursor, 8);
        uint32_t offset = cursor_u32(&cursor);
        size_t index = (size_t)cursor_u16(&cursor) - 1;
        bool is_function = cursor_u16(&cursor) == TYPE_FUNCTION;
        uint8_t class = cursor_u8(&cursor);
        cursor_array(&cursor, cursor_u8(&cursor), COFF_SYMBOL_SIZE);
        if (cursor.failed || index >= object->sections.count || !sections[index].executable ||
            offset >= sections[index].size || (class != CLASS_EXTERNAL && class != CLASS_STATIC))
            continue;
        const char *name;
        if (!read_coff_name(name_field, table[1].stored, list, &name))
            return false;
        /* Each input section has a symbol too. */
        if (!name || !*name || (!is_function && *name == '.'))
            continue;
        struct symbol symbol = {
            .link_address = sections[index].link_address + offset,
            .size = sections[index].size - offset,
            .name = name + (object->arch == UNSPOOL_ARCH_X86 && name[0] == '_' && name[1]),
            .binding = class == CLASS_EXTERNAL && is_function   ? SYMBOL_GLOBAL
                       : is_function || class == CLASS_EXTERNAL ? SYMBOL_LOCAL
                                                                : SYMBOL_WEAK,
            .is_function = is_function,
        };
        if (!vec_push(&list->symbols, symbol))
            return false;
    }
    return true;
}

static bool continues_function(const struct pe_image *image, struct pe_function fragment)
{
    struct unwind_info info;
    if (image->arch == UNSPOOL_ARCH_AARCH64)
        return (fragment.unwind & 3) == 2;
    return us_pe_read_unwind_info(image, fragment, &info) && info.is_chained;
}

/* A lone 0xcc is a common operand, so the byte before must be another int3, or a return. */
static bool ends_with_padding(unspool_arch arch, struct cursor last_word)
{
    uint32_t word = cursor_u32(&last_word);
    return arch == UNSPOOL_ARCH_AARCH64 ? !word : word >> 16 == 0xcccc || word >> 16 == 0xccc3;
}

/* Code with no entry ends, at the latest, where the linker has padded it. */
static uint32_t end_of_padding(const struct pe_image *image, uint32_t rva, uint32_t limit)
{
    struct bytes code = bytes_surviving(image->bytes_at(image->context, rva), 0,
                                        MIN(limit - rva, FURTHEST_PADDING));
    for (uint32_t size = FUNCTION_ALIGNMENT - rva % FUNCTION_ALIGNMENT; size < code.size;
         size += FUNCTION_ALIGNMENT) {
        if (size >= 4 && ends_with_padding(image->arch, cursor_at(code, size - 4)))
            return rva + size;
    }
    return limit;
}

/* Most functions are not exported, so a name must end where the table shows another function. */
static uint32_t end_of_export(const struct pe_image *image, uint32_t rva)
{
    struct pe_function function;
    size_t next = us_pe_functions_up_to(image, rva);
    if (!us_pe_function_at(image, rva, &function))
        return end_of_padding(image, rva, us_pe_function(image, next).start);
    for (size_t i = 0; i < MOST_FRAGMENTS; i++) {
        struct pe_function fragment = us_pe_function(image, next + i);
        if (fragment.start > function.end || !continues_function(image, fragment))
            break;
        function.end = MAX(function.end, fragment.end);
    }
    return function.end;
}

static bool list_exports(const struct object *object, struct symbol_list *list)
{
    struct bytes directory = us_pe_directory(object, PE_EXPORTS);
    struct cursor header = cursor_at(directory, EXPORT_COUNTS);
    uint64_t address_count = cursor_u32(&header);
    uint32_t name_count = cursor_u32(&header);
    struct bytes addresses =
        bytes_surviving(pe_bytes_at(object, cursor_u32(&header)), 0, 4 * address_count);
    struct cursor names = cursor_over(pe_bytes_at(object, cursor_u32(&header)));
    struct cursor ordinals = cursor_over(pe_bytes_at(object, cursor_u32(&header)));
    struct pe_image image = us_pe_image_of(object);
    for (uint32_t i = 0; i < MIN(name_count, MOST_EXPORTS) && !names.failed && !ordinals.failed;
         i++) {
        struct bytes text =
            bytes_surviving(pe_bytes_at(object, cursor_u32(&names)), 0, LONGEST_EXPORT);
        struct cursor slot = cursor_at(addresses, 4 * (uint64_t)cursor_u16(&ordinals));
        uint32_t rva = cursor_u32(&slot);
        uint64_t address = object->link_base + rva;
        const struct segment *segment = us_object_segment_at(object, address);
        const char *name = bytes_string_at(text, 0);
        /* One that points into the directory is forwarded to another library. */
        if (!name || !*name || !segment || !segment->executable ||
            (uintptr_t)pe_bytes_at(object, rva).data - (uintptr_t)directory.data < directory.size)
            continue;
        uint64_t size = MIN(end_of_export(&image, rva) - rva,
                            segment->link_address + segment->memory_size - address);
        if (!vec_push(&list->symbols, (struct symbol){address, size, name, .binding = SYMBOL_LOCAL,
                                                      .is_function = true}))
            return false;
    }
    return true;
}

const char *const us_ntdll_roots[NTDLL_ROOT_COUNT] = {"RtlUserThreadStart", "RtlUserFiberStart",
                                                      "LdrInitializeThunk"};

bool us_pe_is_ntdll(const struct object *object)
{
    static const char name[] = "ntdll.dll";
    struct cursor header = cursor_at(us_pe_directory(object, PE_EXPORTS), EXPORTER_NAME);
    uint32_t rva = cursor_u32(&header);
    return rva && bytes_equal(bytes_slice(pe_bytes_at(object, rva), 0, sizeof name),
                              (struct bytes){(const uint8_t *)name, sizeof name});
}

bool us_pe_list_symbols(struct object *object, struct symbol_list *list)
{
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        if (section->type == COFF_SYMBOLS && !list_coff_symbols(object, section, list))
            return false;
    }
    return us_go_list_symbols(object, list) && list_exports(object, list);
}
