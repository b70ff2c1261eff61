/* Go's linker gives its tables no sections in a PE, and stripping takes their symbols. */
#include "object/go.h"
#include "object/pe/pe.h"

enum {
    MARK_ALIGNMENT = 16,
    FURTHEST_MARK = 64 << 10, /* As far as Go's own debug/buildinfo looks. */
};

static bool has_build_info(struct bytes data)
{
    struct bytes mark = bytes_of_string("\xff Go buildinf:");
    for (size_t offset = 0; offset < MIN(data.size, FURTHEST_MARK); offset += MARK_ALIGNMENT) {
        if (bytes_equal(bytes_slice(data, offset, mark.size), mark))
            return true;
    }
    return false;
}

static bool add_rest_as_section(struct object *object, const char *name, uint64_t link_address)
{
    struct bytes rest = us_object_bytes_at(object, link_address);
    return vec_push(&object->sections,
                    (struct section){name, link_address, rest.size, .stored = rest});
}

bool us_pe_add_go_sections(struct object *object)
{
    const struct section *data = us_object_section(object, ".data");
    if (!data || !has_build_info(data->stored))
        return true;
    size_t word = object->address_size;
    struct cursor cursor = cursor_over(data->stored);
    for (uint64_t table = 0, names; cursor_left(&cursor); table = names) {
        uint64_t module = data->link_address + cursor_offset(&cursor, data->stored) - word;
        names = cursor_uint(&cursor, word);
        if (us_go_begins_module(object, table, names))
            return add_rest_as_section(object, ".gopclntab", table) &&
                   add_rest_as_section(object, ".go.module", module);
    }
    return true;
}
