/* The sections of a core module (WebAssembly 3.0, section 5.5, and the tool conventions). */
#include "base/words.h"
#include "object/wasm/wasm.h"

enum {
    SECTION_CUSTOM = 0,
    SECTION_IMPORT = 2,
    SECTION_EXPORT = 7,
    SECTION_CODE = 10,
    FUNCTION_NAMES = 1, /* A part of the name section. */
    MOST_DEBUG_SECTIONS = 32,
    HEADER_SIZE = 8,
};

enum {
    KIND_FUNCTION,
    KIND_TABLE,
    KIND_MEMORY,
    KIND_GLOBAL,
    KIND_TAG,
};

enum {
    TYPE_NULLABLE_REFERENCE = 0x63,
    TYPE_REFERENCE = 0x64,
    LIMITS_HAVE_MAXIMUM = 1 << 0,
    LIMITS_HAVE_PAGE_SIZE = 1 << 3,
};

struct parts {
    struct cursor imports, exports, names;
    size_t debug_section_count;
    struct wasm_section debug_sections[MOST_DEBUG_SECTIONS];
    bool is_cut;
};

static struct bytes cursor_name(struct cursor *cursor)
{
    return cursor_bytes(cursor, cursor_uleb(cursor));
}

struct cursor us_wasm_next_section(struct cursor *sections, uint8_t *id)
{
    *id = cursor_u8(sections);
    uint64_t size = cursor_uleb(sections);
    struct cursor rest = *sections, contents = cursor_take(sections, size);
    return contents.failed ? cursor_over(cursor_rest(&rest)) : contents;
}

void us_wasm_skip_value_type(struct cursor *cursor)
{
    uint64_t type = cursor_uleb(cursor);
    if (type == TYPE_NULLABLE_REFERENCE || type == TYPE_REFERENCE)
        cursor_sleb(cursor);
}

static void skip_limits(struct cursor *cursor)
{
    uint8_t flags = cursor_u8(cursor);
    cursor_uleb(cursor);
    if (flags & LIMITS_HAVE_MAXIMUM)
        cursor_uleb(cursor);
    if (flags & LIMITS_HAVE_PAGE_SIZE)
        cursor_uleb(cursor);
}

static uint32_t count_imported_functions(struct cursor cursor)
{
    uint32_t count = 0;
    for (uint64_t left = cursor_left(&cursor) ? cursor_uleb(&cursor) : 0; left && !cursor.failed;
         left--) {
        cursor_name(&cursor);
        cursor_name(&cursor);
        uint8_t kind = cursor_u8(&cursor);
        count += kind == KIND_FUNCTION;
        if (kind > KIND_TAG)
            cursor_fail(&cursor);
        if (kind == KIND_TABLE || kind == KIND_GLOBAL)
            us_wasm_skip_value_type(&cursor);
        if (kind == KIND_GLOBAL || kind == KIND_TAG)
            cursor_u8(&cursor); /* Its mutability, or its attribute. */
        if (kind == KIND_TABLE || kind == KIND_MEMORY)
            skip_limits(&cursor);
        if (kind == KIND_FUNCTION || kind == KIND_TAG)
            cursor_uleb(&cursor);
    }
    return cursor.failed || cursor_left(&cursor) ? UNKNOWN_WASM_INDEX : count;
}

static bool read_bodies(struct object *object, struct wasm_core *core, bool *is_cut)
{
    struct cursor cursor = cursor_over(core->code);
    uint64_t count = cursor_left(&cursor) ? cursor_uleb(&cursor) : 0;
    /* A body has at least a size, a count of locals and an end. */
    size_t room = (size_t)MIN(count, cursor_left(&cursor) / 3);
    if (room > SIZE_MAX / sizeof *core->functions ||
        !(core->functions = us_arena_alloc(&object->arena, room * sizeof *core->functions)))
        return false;
    while (core->function_count < room) {
        struct bytes body = cursor_name(&cursor);
        if (!body.size)
            break;
        uint64_t end = cursor_offset(&cursor, core->code);
        core->functions[core->function_count++] =
            (struct wasm_function){.start = end - body.size, .end = end};
    }
    *is_cut |= core->function_count < count;
    return true;
}

/* A function keeps the first name that it is given. */
static bool read_names(struct object *object, struct wasm_core *core, struct cursor cursor,
                       bool are_exports)
{
    for (uint64_t left = cursor_uleb(&cursor); left && !cursor.failed; left--) {
        uint64_t index = are_exports ? 0 : cursor_uleb(&cursor);
        struct bytes name = cursor_name(&cursor);
        bool is_function = !are_exports || cursor_u8(&cursor) == KIND_FUNCTION;
        index = (are_exports ? cursor_uleb(&cursor) : index) - core->first_index;
        if (cursor.failed || !is_function || !name.size || index >= core->function_count)
            continue;
        struct wasm_function *function = &core->functions[index];
        const char **kept = are_exports ? &function->export_name : &function->name;
        if (!*kept && !(*kept = us_arena_string(&object->arena, name.data, name.size)))
            return false;
    }
    return true;
}

static bool take_custom_section(struct object *object, struct cursor contents,
                                struct wasm_core *core, struct parts *parts)
{
    struct bytes name = cursor_name(&contents);
    if (bytes_equal(name, bytes_of_string("build_id"))) {
        core->build_id = cursor_name(&contents);
    } else if (bytes_equal(name, bytes_of_string("external_debug_info"))) {
        core->debug_url = cursor_name(&contents);
    } else if (bytes_equal(name, bytes_of_string("sourceMappingURL"))) {
        core->source_map_url = cursor_name(&contents);
    } else if (bytes_equal(name, bytes_of_string("name"))) {
        for (uint8_t id; cursor_left(&contents);) {
            struct cursor part = us_wasm_next_section(&contents, &id);
            parts->names = id == FUNCTION_NAMES ? part : parts->names;
        }
    } else if (bytes_begin_with(name, ".debug_") &&
               parts->debug_section_count < MOST_DEBUG_SECTIONS) {
        const char *copy = us_arena_string(&object->arena, name.data, name.size);
        parts->debug_sections[parts->debug_section_count++] =
            (struct wasm_section){copy, cursor_rest(&contents)};
        return copy != NULL;
    }
    return true;
}

bool us_wasm_read_core(struct object *object, struct cursor sections, struct wasm_core *core)
{
    uint64_t start = cursor_offset(&sections, object->image);
    struct parts parts = {0};
    *core = (struct wasm_core){.code_file_offset = start, .file_offset = start - HEADER_SIZE};
    for (uint8_t id; cursor_left(&sections);) {
        struct cursor contents = us_wasm_next_section(&sections, &id);
        if (id == SECTION_CUSTOM && !take_custom_section(object, contents, core, &parts))
            return false;
        parts.imports = id == SECTION_IMPORT ? contents : parts.imports;
        parts.exports = id == SECTION_EXPORT ? contents : parts.exports;
        if (id == SECTION_CODE && cursor_left(&contents)) {
            core->code = cursor_rest(&contents);
            core->code_file_offset = cursor_offset(&contents, object->image);
        }
    }
    core->debug_section_count = parts.debug_section_count;
    core->debug_sections = us_arena_copy(&object->arena, parts.debug_sections,
                                         parts.debug_section_count * sizeof *parts.debug_sections);
    if (!core->debug_sections || !read_bodies(object, core, &parts.is_cut))
        return false;
    if (parts.is_cut || sections.failed)
        us_warn(&object->warner, "%s: a wasm module is cut short or damaged", object->path);

    core->first_index = count_imported_functions(parts.imports);
    if (core->first_index != UNKNOWN_WASM_INDEX)
        return read_names(object, core, parts.names, false) &&
               read_names(object, core, parts.exports, true);
    us_warn(&object->warner, "%s: its imports cannot be read, so functions have no indices",
            object->path);
    return true;
}
