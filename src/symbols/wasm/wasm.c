/* Wasm as a source for the symbolizer: it leads the DWARF reader to each core module. */
#include "object/wasm/wasm.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/words.h"
#include "symbols/source.h"

struct core_source {
    struct once opened;
    struct object *debug_file;
    unspool_module *view;
    void *dwarf;
    unspool_miss miss; /* Why `dwarf` is NULL. */
};

struct wasm_source {
    unspool_module *module;
    struct names *names;
    struct heap_count *heap_size;
    struct core_source cores[];
};

static bool cursor_skip_prefix(struct cursor *cursor, const char *prefix)
{
    bool is_there =
        bytes_equal(bytes_slice(cursor_rest(cursor), 0, strlen(prefix)), bytes_of_string(prefix));
    cursor_skip(cursor, is_there ? strlen(prefix) : 0);
    return is_there;
}

/* Nothing is fetched: a server's path is taken as a relative one. */
static void add_path_of_url(struct text *path, struct bytes url)
{
    struct cursor cursor = cursor_over(url);
    if (cursor_skip_prefix(&cursor, "https://") || cursor_skip_prefix(&cursor, "http://")) {
        cursor_until(&cursor, '/');
        cursor = cursor_over(cursor_until(&cursor, '?'));
    } else if (cursor_skip_prefix(&cursor, "file://")) {
        cursor_skip_prefix(&cursor, "localhost");
    }
    while (cursor_left(&cursor)) {
        uint64_t byte = cursor_u8(&cursor);
        struct cursor after = cursor, digits = cursor_take(&after, 2);
        uint64_t escaped = byte == '%' ? cursor_hex(&digits) : 0;
        if (escaped && !digits.failed && !cursor_left(&digits)) {
            byte = escaped;
            cursor = after;
        }
        text_add_char(path, (char)byte);
    }
}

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
    add_path_of_url(&path, core->debug_url);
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
    *found = module->finder ? module->finder->find(module->finder, &query, &error) : NULL;
    if (!*found && query.name && *error.message)
        us_warn(&module->binary->warner, "%s", error.message);
    us_text_free(&path);
    return *found                                         ? UNSPOOL_MISS_NONE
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

static unspool_miss open_core(const struct wasm_source *source, const struct wasm_core *core,
                              struct core_source *opened)
{
    const unspool_module *module = source->module;
    unspool_miss miss = has_own_dwarf(core) ? UNSPOOL_MISS_NONE
                                            : find_debug_file(module, core, &opened->debug_file);
    if (miss)
        return miss;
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
    if (!opened->dwarf)
        return opened->miss;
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
        unspool_module_close(source->cores[i].view);
        us_object_close(source->cores[i].debug_file);
    }
    free(source);
}

const struct debug_source us_wasm_source = {
    .open = open_wasm, .describe = describe, .close = close_wasm};
