/*
 * WebAssembly modules and components. The file's object has file offsets for addresses. DWARF
 * counts from a code section, so each core module can also be seen as an object that does.
 */
#ifndef UNSPOOL_OBJECT_WASM_WASM_H
#define UNSPOOL_OBJECT_WASM_WASM_H

#include "base/sort.h"
#include "object/object.h"

#define UNKNOWN_WASM_INDEX UINT32_MAX

struct wasm_function {
    uint64_t start, end;     /* Of its body, from the code section. */
    const char *name;        /* From the name section, or NULL. */
    const char *export_name; /* Its first, or NULL. */
};

struct wasm_core {
    uint64_t code_file_offset; /* With no code, that of the core module itself. */
    uint64_t file_offset;      /* Of its header. */
    struct bytes code;
    uint32_t first_index; /* Of its own functions, or UNKNOWN_WASM_INDEX. */
    size_t function_count;
    struct wasm_function *functions;
    struct bytes build_id, debug_url, source_map_url;
    size_t debug_section_count;
    struct wasm_section {
        const char *name;
        struct bytes contents;
    } * debug_sections;
};

struct wasm_file {
    size_t core_count;
    struct wasm_core cores[];
};

extern const struct object_format us_wasm_format;

/* Reads what follows a core module's header. Returns false if memory ran out. */
bool us_wasm_read_core(struct object *object, struct cursor sections, struct wasm_core *core);

/* The next section's contents, as far as they are there. */
struct cursor us_wasm_next_section(struct cursor *sections, uint8_t *id);

/* It also skips a block's type, which may be a number. */
void us_wasm_skip_value_type(struct cursor *cursor);

/* The offset of the code in its core module. */
static inline uint64_t wasm_code_start(const struct wasm_core *core)
{
    return core->code_file_offset - core->file_offset;
}

/* An object with the code of `core` and the DWARF of `described`, or NULL if memory ran out. */
struct object *us_wasm_core_view(const struct object *file, const struct wasm_core *core,
                                 const struct wasm_core *described);

/* The last core module whose code begins at or before an offset, or NULL. */
static inline const struct wasm_core *wasm_core_at(const struct wasm_file *file,
                                                   uint64_t file_offset)
{
    size_t count =
        count_keys_up_to(file->cores, file->core_count, sizeof *file->cores, file_offset);
    return count ? &file->cores[count - 1] : NULL;
}

/* The function whose body holds an offset, or NULL. `hint` is as for span_map_find(). */
static inline const struct wasm_function *wasm_function_near(const struct wasm_core *core,
                                                             uint64_t code_offset, size_t *hint)
{
    size_t count = *hint = count_keys_from(core->functions, core->function_count,
                                           sizeof *core->functions, code_offset, *hint);
    return count && code_offset < core->functions[count - 1].end ? &core->functions[count - 1]
                                                                 : NULL;
}

static inline const struct wasm_function *wasm_function_at(const struct wasm_core *core,
                                                           uint64_t code_offset)
{
    return wasm_function_near(core, code_offset, &(size_t){0});
}

#endif
