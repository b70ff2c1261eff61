/* The layouts are those of pcHeader, moduledata and _func in Go's package runtime. */
#include "object/go.h"

#include "object/elf/elf.h"

#define MAGIC_OF_1_18 0xfffffff0
#define MAGIC_OF_1_20 0xfffffff1

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    INLINE_VALUES = 2, /* Which of a function's further tables, */
    INLINE_TREE = 3,   /* and which of its data. */
    /* Words of moduledata. */
    MODULE_TABLE = 0,
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FIRST_VARIABLE = 24,
    MODULE_DATA = 26,
    MODULE_BSS = 28,
    MODULE_TYPES = 37,
    MODULE_FUNCTION_DATA = 40,
    MODULE_WORDS_SINCE_1_20 = 2,
    /* The table's header. */
    HEADER_WORDS_BEFORE_NAMES = 3, /* After its first eight bytes. */
    LONGEST_HEADER = 1024,         /* With its padding. */
};

/* The address of the names in the table at this address, or 0 if there is no table. */
static uint64_t names_of_table(const struct object *object, uint64_t link_address)
{
    size_t word = object->address_size;
    struct cursor header = cursor_over(us_object_bytes_at(object, link_address));
    uint32_t magic = cursor_u32(&header);
    cursor_skip(&header, 4 + HEADER_WORDS_BEFORE_NAMES * word);
    uint64_t offset = cursor_uint(&header, word);
    bool is_table = (magic == MAGIC_OF_1_18 || magic == MAGIC_OF_1_20) && !header.failed;
    return is_table ? link_address + offset : 0;
}

/* The runtime's moduledata. In a stripped file, it is found by its first two words. */
struct module_data {
    const struct object *object;
    uint64_t link_address;
    uint64_t words[MODULE_FUNCTION_DATA + 1];
};

bool us_go_begins_module(const struct object *object, uint64_t table, uint64_t names)
{
    return names - table - 1 < LONGEST_HEADER && names_of_table(object, table) == names;
}

static bool find_module_in_place(struct module_data *module, const struct section *data)
{
    size_t word = module->object->address_size;
    struct cursor cursor = cursor_over(data->stored);
    for (uint64_t table = cursor_uint(&cursor, word), names; cursor_left(&cursor); table = names) {
        names = cursor_uint(&cursor, word);
        if (us_go_begins_module(module->object, table, names)) {
            size_t offset = cursor_offset(&cursor, data->stored) - 2 * word;
            module->link_address = data->link_address + offset;
            for (size_t i = 0; i < COUNT_OF(module->words); i++)
                module->words[i] = bytes_uint_item(data->stored, offset / word + i, word);
            return true;
        }
    }
    return false;
}

#if UNSPOOL_WITH_ELF
static void note_pointer_to_table(void *context, uint64_t link_address, uint64_t value)
{
    struct module_data *module = context;
    if (!module->link_address && names_of_table(module->object, value))
        module->link_address = link_address;
}

static void note_word(void *context, uint64_t link_address, uint64_t value)
{
    struct module_data *module = context;
    module->words[(link_address - module->link_address) / module->object->address_size] = value;
}

static bool find_module_in_relocations(struct module_data *module, const struct section *data)
{
    const struct object *object = module->object;
    us_elf_visit_pointers(object, data->link_address, data->size, note_pointer_to_table, module);
    if (module->link_address)
        us_elf_visit_pointers(object, module->link_address,
                              COUNT_OF(module->words) * object->address_size, note_word, module);
    return us_go_begins_module(object, module->words[MODULE_TABLE], module->words[MODULE_NAMES]);
}
#endif

/* All its words are zero if it is not found. */
static struct module_data find_module_data(const struct object *object)
{
    struct module_data module = {.object = object};
    const struct section *data = us_object_section(object, ".go.module");
    data = data ? data : us_object_section(object, ".noptrdata");
    bool is_found = data && find_module_in_place(&module, data);
#if UNSPOOL_WITH_ELF
    is_found = is_found || (data && find_module_in_relocations(&module, data));
#endif
    return is_found ? module : (struct module_data){0};
}

bool us_go_table_open(const struct object *object, struct go_table *table)
{
    struct module_data module = find_module_data(object);
    struct section *section = us_object_section(object, ".gopclntab");
    section = section ? section : us_object_section(object, ".data.rel.ro.gopclntab");
    if (!section && !module.link_address)
        return false;
    /* Before Go 1.26, an external linker merges a PIE's table into .data.rel.ro. */
    struct bytes whole = section ? us_section_bytes(object, section)
                                 : us_object_bytes_at(object, module.words[MODULE_TABLE]);
    struct cursor header = cursor_over(whole);
    uint32_t magic = cursor_u32(&header);
    cursor_skip(&header, 2);
    *table = (struct go_table){.instruction_size = cursor_u8(&header),
                               .is_before_1_20 = magic == MAGIC_OF_1_18};
    size_t word = cursor_u8(&header);
    if ((magic != MAGIC_OF_1_18 && magic != MAGIC_OF_1_20) || word != object->address_size)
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

    if (!table->text) /* Go 1.26 leaves it out, and lld leaves it to a relocation. */
        table->text = module.words[MODULE_TEXT];
    table->function_data =
        module.words[MODULE_FUNCTION_DATA - (table->is_before_1_20 ? MODULE_WORDS_SINCE_1_20 : 0)];
    return !header.failed && table->text && table->function_count < table->functions.size / 8;
}

bool us_go_sections(const struct object *object, struct go_sections *sections)
{
    struct module_data module = find_module_data(object);
    const uint64_t *words = module.words;
    struct cursor header = cursor_over(us_object_bytes_at(object, words[MODULE_TABLE]));
    size_t types =
        MODULE_TYPES - (cursor_u32(&header) == MAGIC_OF_1_18 ? MODULE_WORDS_SINCE_1_20 : 0);
    *sections = (struct go_sections){{words[MODULE_DATA], words[MODULE_DATA + 1]},
                                     {words[MODULE_BSS], words[MODULE_BSS + 1]},
                                     {words[types], words[types + 1]},
                                     words[MODULE_FIRST_VARIABLE]};
    return sections->data.start < sections->data.end && sections->bss.start < sections->bss.end &&
           sections->types.start < sections->types.end;
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text + bytes_uint_item(table->functions, 2 * index, 4);
}

bool us_go_function(const struct go_table *table, uint64_t index, struct go_function *function)
{
    struct cursor cursor =
        cursor_at(table->functions, bytes_uint_item(table->functions, 2 * index + 1, 4) + 4);
    *function =
        (struct go_function){.start = start_of(table, index), .end = start_of(table, index + 1)};
    function->name = bytes_string_at(table->names, cursor_u32(&cursor));
    cursor_skip(&cursor, 8);
    function->sp_values = cursor_u32(&cursor);
    function->file_values = cursor_u32(&cursor);
    function->line_values = cursor_u32(&cursor);
    uint32_t table_count = cursor_u32(&cursor);
    function->first_unit_file = cursor_u32(&cursor);
    cursor_skip(&cursor, table->is_before_1_20 ? 0 : 4);
    function->id = cursor_u8(&cursor);
    uint8_t flags = (uint8_t)cursor_u16(&cursor), data_count = cursor_u8(&cursor);
    function->is_outermost = flags & FLAG_TOP_FRAME;
    function->switches_stacks = flags & FLAG_WRITES_SP;

    function->inline_values =
        (uint32_t)bytes_uint_item(cursor_array(&cursor, table_count, 4), INLINE_VALUES, 4);
    uint64_t tree = bytes_uint_item(cursor_array(&cursor, data_count, 4), INLINE_TREE, 4);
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

/* The table has pairs: a change in the value, with its sign in the lowest bit, and a length. */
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

static void find_line(const struct go_table *table, const struct go_function *function,
                      uint64_t link_address, struct go_call *call)
{
    struct go_value file, line;
    if (!us_go_value_at(table, function, function->file_values, link_address, &file) ||
        !us_go_value_at(table, function, function->line_values, link_address, &line) ||
        file.value < 0)
        return;
    struct cursor offset = cursor_at(
        table->unit_files, 4 * ((uint64_t)function->first_unit_file + (uint32_t)file.value));
    const char *path = bytes_string_at(table->files, cursor_u32(&offset));
    call->file = offset.failed ? NULL : path;
    call->line = (uint32_t)line.value;
}

bool us_go_call_at(const struct object *object, const struct go_table *table,
                   const struct go_function *function, uint64_t *link_address, struct go_call *call)
{
    *call = (struct go_call){.name = function->name, .id = function->id};
    find_line(table, function, *link_address, call);
    struct go_value index;
    if (!function->inline_tree ||
        !us_go_value_at(table, function, function->inline_values, *link_address, &index) ||
        index.value < 0)
        return false;
    bool is_old = table->is_before_1_20;
    struct cursor entry = cursor_at(us_object_bytes_at(object, function->inline_tree),
                                    (is_old ? 20 : 16) * (uint64_t)index.value + (is_old ? 2 : 0));
    uint8_t id = cursor_u8(&entry);
    cursor_skip(&entry, is_old ? 9 : 3);
    const char *name = bytes_string_at(table->names, cursor_u32(&entry));
    uint64_t call_site = function->start + cursor_u32(&entry);
    if (entry.failed || !name)
        return false;
    call->name = name;
    call->id = id;
    *link_address = call_site;
    return true;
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
