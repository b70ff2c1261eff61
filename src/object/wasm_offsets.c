/* The public view of a wasm file. A build with no wasm has it too, and finds nothing. */
#include <unspool/wasm.h>

#include "object/module.h"
#include "object/wasm/wasm.h"

size_t unspool_wasm_core_module_count(const unspool_module *module)
{
    return module->binary->wasm_file ? module->binary->wasm_file->core_count : 0;
}

bool unspool_wasm_function_at(const unspool_module *module, uint64_t file_offset,
                              unspool_wasm_function *function)
{
    const struct wasm_file *file = module->binary->wasm_file;
    const struct wasm_core *core = file ? wasm_core_at(file, file_offset) : NULL;
    const struct wasm_function *found =
        core ? wasm_function_at(core, file_offset - core->code_file_offset) : NULL;
    if (!found)
        return false;
    struct bytes body = bytes_slice(core->code, found->start, found->end - found->start);
    unspool_wasm_function answer = {
        .name = found->name,
        .body = body.data,
        .body_size = body.size,
        .file_offset = core->code_file_offset + found->start,
        .code_offset = found->start,
        .core_module = (uint32_t)(core - file->cores),
        .index = core->first_index == UNKNOWN_WASM_INDEX
                     ? UINT32_MAX
                     : core->first_index + (uint32_t)(found - core->functions),
    };
    us_write_sized(function, &answer, sizeof answer);
    return true;
}

bool unspool_wasm_file_offset(const unspool_module *module, const unspool_wasm_offset *given,
                              uint64_t *file_offset)
{
    const struct wasm_file *file = module->binary->wasm_file;
    unspool_wasm_offset place;
    if (!file || !us_read_options(&place, sizeof place, given, NULL) ||
        place.origin > UNSPOOL_WASM_FROM_FUNCTION)
        return false;
    bool is_from_file = place.origin == UNSPOOL_WASM_FROM_FILE;
    const struct wasm_core *core = is_from_file ? wasm_core_at(file, place.offset)
                                   : place.core_module < file->core_count
                                       ? &file->cores[place.core_module]
                                       : NULL;
    if (!core)
        return false;
    uint64_t code_offset = place.offset - (is_from_file ? core->code_file_offset : 0);
    if (place.origin == UNSPOOL_WASM_FROM_FUNCTION) {
        uint64_t own = (uint64_t)place.function - core->first_index;
        if (core->first_index == UNKNOWN_WASM_INDEX || own >= core->function_count ||
            place.offset >= core->functions[own].end - core->functions[own].start)
            return false;
        code_offset += core->functions[own].start;
    }
    *file_offset = core->code_file_offset + code_offset;
    return wasm_function_at(core, code_offset) != NULL;
}
