/* A wasm file as an object: a core module, or those that a component holds. */
#include "object/wasm/wasm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAGIC = 0x6d736100,
    CORE_VERSION = 1,
    COMPONENT_LAYER = 1, /* The upper half of a component's version. */
    SECTION_CORE_MODULE = 1,
    SECTION_COMPONENT = 4,
    MOST_CORE_MODULES = 1024,
    DEEPEST_COMPONENT = 100,
};

struct core_list {
    VEC(struct wasm_core) cores;
};

static bool recognises(struct bytes image)
{
    struct cursor cursor = cursor_over(image);
    return cursor_u32(&cursor) == MAGIC;
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is limited. */
static bool list_cores(struct object *object, struct cursor cursor, unsigned depth,
                       struct core_list *list, unspool_error *error)
{
    uint32_t magic = cursor_u32(&cursor), version = cursor_u32(&cursor);
    if (cursor.failed || magic != MAGIC)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: a wasm header is cut short or damaged",
                       object->path);
    if (depth > DEEPEST_COMPONENT || list->cores.count == MOST_CORE_MODULES)
        return us_fail(error, UNSPOOL_ERROR_LIMIT,
                       "%s: it has more than %d core modules, or nests more than %d components",
                       object->path, MOST_CORE_MODULES, DEEPEST_COMPONENT);
    if (version == CORE_VERSION) {
        struct wasm_core core;
        return (us_wasm_read_core(object, cursor, &core) && vec_push(&list->cores, core)) ||
               us_fail_memory(error);
    }
    if (version >> 16 != COMPONENT_LAYER)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "%s: wasm version %#" PRIx32 " is not supported", object->path, version);
    for (uint8_t id; cursor_left(&cursor);) {
        struct cursor contents = us_wasm_next_section(&cursor, &id);
        bool has_header = !cursor.failed || cursor_left(&contents) >= sizeof magic + sizeof version;
        if ((id == SECTION_CORE_MODULE || id == SECTION_COMPONENT) && has_header &&
            !list_cores(object, contents, depth + 1, list, error))
            return false;
    }
    if (cursor.failed && !depth)
        us_warn(&object->warner, "%s: the component is cut short or damaged", object->path);
    return true;
}

static bool add_code(struct object *object, uint64_t link_address, struct bytes code)
{
    return vec_push(&object->sections,
                    (struct section){".text", link_address, code.size, code, .executable = true}) &&
           vec_push(&object->segments,
                    (struct segment){link_address, code.size, link_address, code, true});
}

static bool add_debug_sections(struct object *object, const struct wasm_core *core)
{
    for (size_t i = 0; i < core->debug_section_count; i++) {
        const struct wasm_section *section = &core->debug_sections[i];
        if (!vec_push(&object->sections,
                      (struct section){section->name, .size = section->contents.size,
                                       .stored = section->contents}))
            return false;
    }
    return true;
}

static bool take_cores(struct object *object, const struct wasm_core *cores, size_t count)
{
    struct wasm_file *file = us_arena_alloc(&object->arena, sizeof *file + count * sizeof *cores);
    if (!file)
        return false;
    file->core_count = count;
    object->wasm_file = file;
    for (size_t i = 0; i < count; i++) {
        file->cores[i] = cores[i];
        if (cores[i].code.size && !add_code(object, cores[i].code_file_offset, cores[i].code))
            return false;
    }
    if (count != 1)
        return true;
    object->build_id = cores->build_id;
    return add_debug_sections(object, cores);
}

static bool parse(struct object *object, unspool_error *error)
{
    struct core_list list = {0};
    object->arch = UNSPOOL_ARCH_WASM;
    object->address_size = 4;
    bool is_read =
        list_cores(object, cursor_over(object->image), 0, &list, error) &&
        (take_cores(object, list.cores.items, list.cores.count) || us_fail_memory(error));
    free(list.cores.items);
    return is_read;
}

static bool list_functions(const struct wasm_core *core, struct symbol_list *list)
{
    for (size_t i = 0; i < core->function_count; i++) {
        const struct wasm_function *function = &core->functions[i];
        struct symbol symbol = {core->code_file_offset + function->start,
                                function->end - function->start,
                                function->name ? function->name : function->export_name,
                                .is_sized = true, .is_function = true};
        if (!symbol.name) {
            char name[48];
            int size = snprintf(name, sizeof name, "wasm-function[%zu]", core->first_index + i);
            symbol.name = us_arena_string(&list->names, name, (size_t)size);
        }
        if (!symbol.name || !vec_push(&list->symbols, symbol))
            return false;
    }
    return true;
}

static bool list_symbols(struct object *object, struct symbol_list *list)
{
    for (size_t i = 0; i < object->wasm_file->core_count; i++) {
        const struct wasm_core *core = &object->wasm_file->cores[i];
        if (core->first_index != UNKNOWN_WASM_INDEX && !list_functions(core, list))
            return false;
    }
    return true;
}

const struct object_format us_wasm_format = {
    .recognises = recognises,
    .parse = parse,
    .list_symbols = list_symbols,
};

struct object *us_wasm_core_view(const struct object *file, const struct wasm_core *core,
                                 const struct wasm_core *described)
{
    struct object *view = us_object_new(file->path, file->warner, NULL);
    if (!view)
        return NULL;
    view->arch = file->arch;
    view->address_size = file->address_size;
    view->build_id = core->build_id;
    view->wasm_core = core;
    /* Offset 0 holds the count of functions, and is where wasm-opt points all that is dead. */
    if (add_code(view, 1, bytes_slice(core->code, 1, core->code.size - 1)) &&
        add_debug_sections(view, described))
        return view;
    us_object_close(view);
    return NULL;
}
