/* The layouts are those of pcHeader, moduledata and _func in Go's package runtime. */
#include "object/go.h"

#define MAGIC_OF_1_18 0xfffffff0
#define MAGIC_OF_1_20 0xfffffff1

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    INLINE_VALUES = 2, /* Which of a function's further tables, */
    INLINE_TREE = 3,   /* and which of its data. */
    /* Words of moduledata. */
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA = 40,
    MODULE_WORDS_SINCE_1_20 = 2,
};

static uint64_t item_at(struct bytes bytes, uint64_t index, size_t size)
{
    struct cursor cursor = cursor_over(bytes);
    cursor_array(&cursor, index, size);
    return cursor_uint(&cursor, size);
}

/* It has no symbol in a stripped file, but begins with the addresses of the table and its names. */
static struct bytes find_module_data(const struct object *object, uint64_t table, uint64_t names)
{
    struct bytes data = object_section_bytes(object, ".go.module");
    struct cursor cursor =
        cursor_over(data.size ? data : object_section_bytes(object, ".noptrdata"));
    while (cursor_left(&cursor)) {
        struct bytes rest = cursor_rest(&cursor);
        if (cursor_uint(&cursor, object->address_size) == table &&
            item_at(rest, 1, object->address_size) == names)
            return rest;
    }
    return (struct bytes){0};
}

bool us_go_table_open(const struct object *object, struct go_table *table)
{
    struct section *section = us_object_section(object, ".gopclntab");
    section = section ? section : us_object_section(object, ".data.rel.ro.gopclntab");
    struct bytes whole = us_section_bytes(object, section);
    struct cursor header = cursor_over(whole);
    uint32_t magic = cursor_u32(&header);
    cursor_skip(&header, 2);
    *table = (struct go_table){.instruction_size = cursor_u8(&header),
                               .is_before_1_20 = magic == MAGIC_OF_1_18};
    size_t word = cursor_u8(&header);
    if (!section || (magic != MAGIC_OF_1_18 && magic != MAGIC_OF_1_20) ||
        word != object->address_size)
        return false;
    table->function_count = cursor_uint(&header, word);
    cursor_skip(&header, word);
    table->text = cursor_uint(&header, word);
    struct bytes *parts[] = {&table->names, &table->unit_files, &table->files, &table->values,
                             &table->functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct cursor part = cursor_at(whole, cursor_uint(&header, word));
        *parts[i] = cursor_rest(&part);
    }

    struct bytes module = find_module_data(object, section->link_address,
                                           section->link_address + whole.size - table->names.size);
    if (!table->text) /* Go 1.26 leaves it out. */
        table->text = item_at(module, MODULE_TEXT, word);
    table->function_data = item_at(
        module, MODULE_FUNCTION_DATA - (table->is_before_1_20 ? MODULE_WORDS_SINCE_1_20 : 0U),
        word);
    return !header.failed && table->text && table->function_count < table->functions.size / 8;
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text + item_at(table->functions, 2 * index, 4);
}

bool us_go_function(const struct go_table *table, uint64_t index, struct go_function *function)
{
    struct cursor cursor =
        cursor_at(table->functions, item_at(table->functions, 2 * index + 1, 4) + 4);
    *function =
        (struct go_function){.start = start_of(table, index), .end = start_of(table, index + 1)};
    function->name = bytes_string_at(table->names, cursor_u32(&cursor));
    cursor_skip(&cursor, 8);
    function->sp_values = cursor_u32(&cursor);
    function->file_values = cursor_u32(&cursor);
    function->line_values = cursor_u32(&cursor);
    uint32_t table_count = cursor_u32(&cursor);
    function->first_unit_file = cursor_u32(&cursor);
    cursor_skip(&cursor, table->is_before_1_20 ? 1 : 5);
    uint8_t flags = (uint8_t)cursor_u16(&cursor), data_count = cursor_u8(&cursor);
    function->is_outermost = flags & FLAG_TOP_FRAME;
    function->switches_stacks = flags & FLAG_WRITES_SP;

    function->inline_values =
        (uint32_t)item_at(cursor_array(&cursor, table_count, 4), INLINE_VALUES, 4);
    uint64_t tree = item_at(cursor_array(&cursor, data_count, 4), INLINE_TREE, 4);
    if (data_count > INLINE_TREE && tree != UINT32_MAX && table->function_data)
        function->inline_tree = table->function_data + tree;
    return !cursor.failed && function->name && function->start < function->end;
}

bool us_go_function_at(const struct go_table *table, uint64_t link_address,
                       struct go_function *function)
{
    uint64_t first = 0;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        first += start_of(table, first + count / 2) <= link_address ? count / 2 : 0;
    return us_go_function(table, first, function) && function->start <= link_address &&
           link_address < function->end;
}

/* Pairs of a change in the value, with its sign in the lowest bit, and the length for which it
 * holds. */
bool us_go_value_at(const struct go_table *table, const struct go_function *function,
                    uint32_t values, uint64_t link_address, struct go_value *found)
{
    struct cursor cursor = cursor_at(table->values, values);
    *found = (struct go_value){function->start, function->start, -1};
    while (values && found->end <= link_address) {
        uint32_t change = (uint32_t)cursor_uleb(&cursor);
        if (cursor.failed || (!change && found->end != function->start))
            return false;
        found->value = (int32_t)((uint32_t)found->value + (change >> 1 ^ -(change & 1)));
        found->start = found->end;
        found->end += (uint32_t)cursor_uleb(&cursor) * (uint64_t)table->instruction_size;
    }
    return values && !cursor.failed;
}

bool us_go_list_symbols(const struct object *object, struct symbol_list *list)
{
    struct go_table table;
    struct go_function function;
    if (!us_go_table_open(object, &table))
        return true;
    for (uint64_t i = 0; i < table.function_count; i++) {
        if (us_go_function(&table, i, &function) &&
            !vec_push(&list->symbols, (struct symbol){function.start, function.end - function.start,
                                                      function.name, .binding = SYMBOL_LOCAL,
                                                      .is_sized = true, .is_function = true}))
            return false;
    }
    return true;
}
