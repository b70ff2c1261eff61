/* DWARF as a source for the symbolizer. */
#include "symbols/dwarf/dwarf.h"

#include <stdlib.h>

static void close_dwarf(void *state)
{
    struct dwarf *dwarf = state;
    us_dwarf_file_free(dwarf->main);
    us_dwarf_file_free(dwarf->supplement);
    us_object_close(dwarf->package);
    free(dwarf->listed_units.edges);
    free(dwarf->other_units.edges);
    free(dwarf);
}

static unspool_miss why_there_is_none(const unspool_module *module)
{
    if (module->debug_status == UNSPOOL_ERROR_WRONG_BUILD_ID)
        return UNSPOOL_MISS_WRONG_BUILD_ID;
    bool names_a_file = !module->debug && us_object_section(module->binary, ".gnu_debuglink");
    return names_a_file ? UNSPOOL_MISS_NO_FILE : UNSPOOL_MISS_NO_DEBUG_INFO;
}

static const struct object *holder_of_dwarf(unspool_module *module)
{
    if (module->binary->wasm_file)
        return NULL; /* It is read through the views of its core modules. */
    return us_object_section(module->binary, ".debug_info") ? module->binary
                                                            : us_module_debug_file(module);
}

static void read_ahead(unspool_module *module)
{
    static const char *const names[] = {".debug_line", ".debug_str", ".debug_abbrev",
                                        ".debug_rnglists", ".debug_ranges"};
    const struct object *object = holder_of_dwarf(module);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct section *section = us_object_section(object, names[i]);
        if (section && !once_is_running(&section->unpacked))
            us_section_bytes(object, section);
    }
}

static unspool_miss open_dwarf(unspool_module *module, struct names *names,
                               struct heap_count *heap_size, void **state)
{
    const struct object *object = holder_of_dwarf(module);
    if (!us_object_section(object, ".debug_info"))
        return why_there_is_none(module);

    struct dwarf *dwarf = calloc(1, sizeof *dwarf);
    if (!dwarf)
        return UNSPOOL_MISS_NO_MEMORY;
    dwarf->module = module;
    dwarf->names = names;
    dwarf->heap_size = heap_size;
    dwarf->main = us_dwarf_file_new(dwarf, object, "");
    bool has_memory = dwarf->main && us_list_units(dwarf->main) && us_map_listed_units(dwarf);
    if (has_memory && dwarf->main->units.count) {
        heap_count_add(heap_size, sizeof *dwarf);
        us_dwarf_file_count(dwarf->main);
        *state = dwarf;
        return UNSPOOL_MISS_NONE;
    }
    close_dwarf(dwarf);
    return has_memory ? UNSPOOL_MISS_DAMAGED : UNSPOOL_MISS_NO_MEMORY;
}

static unspool_miss describe(void *state, struct source_query *query)
{
    struct unit *unit = us_find_unit(state, query->link_address, &query->position->unit);
    if (!unit)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    if (!us_unit_prepare(unit))
        return unit->miss;

    unspool_source_frame place = {0};
    bool has_line =
        query->wants_lines && us_find_line(unit, query->link_address, query->position, &place);
    /* A skeleton may have functions of its own, for when its split unit is not at hand. */
    struct unit *split = query->wants_functions ? us_split_unit(unit) : NULL;
    bool has_function =
        query->wants_functions && us_find_functions(split ? split : unit, unit, place, query);
    if (has_line && !has_function)
        query->frames[query->frame_count++] = place;

    if (has_line == query->wants_lines && has_function == query->wants_functions)
        return UNSPOOL_MISS_NONE;
    unspool_miss miss = split && split->miss ? split->miss : unit->miss;
    return miss ? miss : UNSPOOL_MISS_NO_DEBUG_INFO;
}

const struct debug_source us_dwarf_source = {
    .open = open_dwarf, .describe = describe, .close = close_dwarf, .read_ahead = read_ahead};
