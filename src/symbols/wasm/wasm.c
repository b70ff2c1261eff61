/* Wasm as a source for the symbolizer: each core module's DWARF, or else its source map. */
#include "object/wasm/wasm.h"

#include <stdlib.h>

#include "symbols/source.h"
#include "symbols/wasm/source_map/source_map.h"
#include "symbols/wasm/urls.h"

struct core_source {
    struct once opened;
    struct object *debug_file;
    unspool_module *view;
    void *dwarf;
    struct source_map map; /* Only without DWARF. */
    unspool_miss miss;     /* Why there is neither. */
};

struct wasm_source {
    unspool_module *module;
    struct names *names;
    struct heap_count *heap_size;
    struct core_source cores[];
};

/* wasm-opt keeps the build id, so the code is the better evidence, where the debug file has it. */
static bool describes_core(void *context, struct object *candidate)
{
    const struct wasm_core *core = context;
    const struct wasm_file *file = candidate->wasm_file;
    return file && file->core_count == 1 &&
           (!file->cores->function_count || bytes_equal(file->cores->code, core->code));
}

static unspool_miss find_debug_file(const unspool_module *module, const struct wasm_core *core,
                                    struct object **found)
{
    struct text path = {0};
    us_add_path_of_url(&path, core->debug_url);
    /* With no URL, only the build id leads to it. */
    struct file_query query = {
        .role = FILE_WASM_DEBUG,
        .referrer = module->binary,
        .name = path.size ? us_text_string(&path) : NULL,
        .build_id = core->build_id,
        .accept = describes_core,
        .accept_context = (void *)core,
    };
    unspool_error error = {.status = UNSPOOL_ERROR_NO_FILE};
    if (path.failed)
        us_fail_memory(&error);
    *found = module->finder && !path.failed ? module->finder->find(module->finder, &query, &error)
                                            : NULL;
    if (!*found && query.name && *error.message)
        us_warn(&module->binary->warner, "%s", error.message);
    us_text_free(&path);
    return *found                                         ? UNSPOOL_MISS_NONE
           : error.status == UNSPOOL_ERROR_NO_MEMORY      ? UNSPOOL_MISS_NO_MEMORY
           : error.status == UNSPOOL_ERROR_WRONG_BUILD_ID ? UNSPOOL_MISS_WRONG_BUILD_ID
           : core->debug_url.size                         ? UNSPOOL_MISS_NO_FILE
                                                          : UNSPOOL_MISS_NO_DEBUG_INFO;
}

static bool has_own_dwarf(const struct wasm_core *core)
{
    for (size_t i = 0; i < core->debug_section_count; i++) {
        if (strcmp(core->debug_sections[i].name, ".debug_info") == 0)
            return true;
    }
    return false;
}

/* `miss` says why there is no DWARF, which stays the reason if there is no map either. */
static unspool_miss open_source_map(const struct wasm_source *source, const struct wasm_core *core,
                                    struct source_map *map, unspool_miss miss)
{
#if UNSPOOL_WITH_SOURCE_MAPS
    unspool_miss own = us_open_source_map(source->module, core, map);
    heap_count_add(source->heap_size, us_source_map_size(map));
    return own == UNSPOOL_MISS_NO_DEBUG_INFO ? miss : own;
#else
    (void)map;
    const struct object *binary = source->module->binary;
    if (core->source_map_url.size)
        us_warn(&binary->warner,
                "%s: this build cannot read its source map, as UNSPOOL_WITH_SOURCE_MAPS was off",
                binary->path);
    return miss;
#endif
}

static unspool_miss open_core(const struct wasm_source *source, const struct wasm_core *core,
                              struct core_source *opened)
{
    const unspool_module *module = source->module;
    unspool_miss miss = has_own_dwarf(core) ? UNSPOOL_MISS_NONE
                                            : find_debug_file(module, core, &opened->debug_file);
    if (miss)
        return open_source_map(source, core, &opened->map, miss);
    const struct object *holder = opened->debug_file ? opened->debug_file : module->binary;
    opened->view = us_module_new(
        us_wasm_core_view(holder, core, opened->debug_file ? holder->wasm_file->cores : core),
        module->finder, NULL);
    us_object_charge(opened->debug_file, source->heap_size);
    if (!opened->view)
        return UNSPOOL_MISS_NO_MEMORY;
    us_object_charge(opened->view->binary, source->heap_size);
    return us_dwarf_source.open(opened->view, source->names, source->heap_size, &opened->dwarf);
}

static unspool_miss open_wasm(unspool_module *module, struct names *names,
                              struct heap_count *heap_size, void **state)
{
    const struct wasm_file *file = module->binary->wasm_file;
    if (!file)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    struct wasm_source *source =
        calloc(1, sizeof *source + file->core_count * sizeof *source->cores);
    if (!source)
        return UNSPOOL_MISS_NO_MEMORY;
    source->module = module;
    source->names = names;
    source->heap_size = heap_size;
    heap_count_add(heap_size, sizeof *source + file->core_count * sizeof *source->cores);
    *state = source;
    return UNSPOOL_MISS_NONE;
}

static unspool_miss describe(void *state, struct source_query *query)
{
    struct wasm_source *source = state;
    const struct wasm_file *file = source->module->binary->wasm_file;
    uint64_t file_offset = query->link_address;
    const struct wasm_core *core = wasm_core_at(file, file_offset);
    const struct wasm_function *function =
        core ? wasm_function_near(core, file_offset - core->code_file_offset,
                                  &query->position->wasm_body)
             : NULL;
    if (!function)
        return UNSPOOL_MISS_NOT_CODE;
    struct core_source *opened = &source->cores[core - file->cores];
    if (once_begin(&opened->opened)) {
        opened->miss = open_core(source, core, opened);
        us_once_end(&opened->opened);
    }
#if UNSPOOL_WITH_SOURCE_MAPS
    if (query->wants_lines &&
        us_find_in_source_map(&opened->map, core, function, file_offset - core->code_file_offset,
                              &query->position->row, query->frames)) {
        query->frame_count = 1;
        return UNSPOOL_MISS_NONE;
    }
#endif
    if (!opened->dwarf)
        return opened->miss ? opened->miss : UNSPOOL_MISS_NO_DEBUG_INFO;
    query->link_address -= core->code_file_offset;
    unspool_miss miss = us_dwarf_source.describe(opened->dwarf, query);
    query->link_address = file_offset;
    query->prefers_symbol &= function->name != NULL;
    return miss;
}

static void close_wasm(void *state)
{
    struct wasm_source *source = state;
    for (size_t i = 0; i < source->module->binary->wasm_file->core_count; i++) {
        if (source->cores[i].dwarf)
            us_dwarf_source.close(source->cores[i].dwarf);
#if UNSPOOL_WITH_SOURCE_MAPS
        us_free_source_map(&source->cores[i].map);
#endif
        unspool_module_close(source->cores[i].view);
        us_object_close(source->cores[i].debug_file);
    }
    free(source);
}

const struct debug_source us_wasm_source = {
    .open = open_wasm, .describe = describe, .close = close_wasm};
