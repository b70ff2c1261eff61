/* Offsets in another build give plausible lines, so all else that a listing says is checked. */
#include <stdlib.h>
#include <string.h>

#include "annotate.h"

enum {
    WASM_END = 0x0b,
    WASM_RETURN = 0x0f,
    WASM_CALL = 0x10,
    WASM_CALL_REF = 0x14, /* The other kinds of call lie between these two. */
    LONGEST_SECTION_NAME = 4096,
};

static bool is_wasm(const struct fitter *fitter)
{
    return unspool_module_arch(fitter->module) == UNSPOOL_ARCH_WASM;
}

static enum fit object_to(struct fitter *fitter, enum fit fit, const char *objection)
{
    fitter->objection = objection;
    return fit;
}

/* `objdump -D` also lists sections that are never loaded, at addresses that the code has too. */
static bool shadows(const unspool_section *section, const unspool_section *text)
{
    return section->name != text->name && text->data_size && !section->link_address &&
           section->data_size > text->link_address;
}

static void enter_section(struct fitter *fitter, struct slice name)
{
    unspool_section text = {0};
    unspool_module_section(fitter->module, ".text", &text);
    fitter->section = text;
    char copy[LONGEST_SECTION_NAME];
    snprintf(copy, sizeof copy, "%.*s", (int)slice_size(name), slice_size(name) ? name.start : "");
    bool is_found = *copy && unspool_module_section(fitter->module, copy, &fitter->section);
    fitter->is_section_data =
        is_wasm(fitter) ? *copy && strcmp(copy, "CODE") != 0 : shadows(&fitter->section, &text);
    fitter->is_section_certain = is_found || is_wasm(fitter);
    fitter->is_section_begun = false;
    fitter->bias = fitter->counts_from_code ? fitter->section.link_address : 0;
}

/* Listings of object files count from each section, and so do some of wasm modules. */
static void begin_section(struct fitter *fitter, uint64_t first_address)
{
    if (!fitter->is_section_begun && fitter->is_section_certain &&
        first_address < fitter->section.link_address)
        fitter->bias = fitter->section.link_address;
    fitter->is_section_begun = true;
}

void start_fitting(struct fitter *fitter, const unspool_module *module, bool counts_from_code)
{
    *fitter =
        (struct fitter){module, counts_from_code, .core_module = NO_INDEX, .function = NO_INDEX};
    enter_section(fitter, (struct slice){0});
}

static enum fit fit_instruction(struct fitter *fitter, const struct line *line, uint64_t address)
{
    const unspool_section *section = &fitter->section;
    uint64_t offset = address - section->link_address;
    if (!section->data || !line->byte_count)
        return FIT_PLACE;
    if (offset >= section->data_size || line->byte_count > section->data_size - offset)
        return fitter->is_section_certain
                   ? object_to(fitter, FIT_MISFIT, "it lies outside the code")
                   : FIT_PLACE;
    return memcmp((const uint8_t *)section->data + offset, line->bytes, line->byte_count) == 0
               ? FIT_PLACE
               : object_to(fitter, FIT_MISFIT, "the bytes there differ");
}

/* Gives the opcode at an offset, or -1 if no function has that. */
static int find_function(struct fitter *fitter, uint64_t file_offset)
{
    unspool_wasm_function *found = &fitter->found;
    found->size = sizeof *found;
    bool is_found = file_offset - found->file_offset < found->body_size ||
                    unspool_wasm_function_at(fitter->module, file_offset, found);
    return is_found ? found->body[file_offset - found->file_offset] : -1;
}

static bool has_index(const unspool_wasm_function *function, uint64_t index)
{
    return index == NO_INDEX || function->index == UINT32_MAX || function->index == index;
}

static enum fit fit_clif(struct fitter *fitter, const struct line *line, uint64_t address)
{
    if (!is_wasm(fitter))
        return object_to(fitter, FIT_MISFIT, "CLIF needs a wasm module");
    /* Wasmtime numbers the adapters that it writes for a component after the file's own modules. */
    if (fitter->core_module != NO_INDEX &&
        fitter->core_module >= unspool_wasm_core_module_count(fitter->module))
        return FIT_NO_PLACE;
    int opcode = find_function(fitter, address);
    if (opcode < 0)
        return object_to(fitter, FIT_MISFIT, "no function lies there");
    /* Other instructions may be those of a function that Cranelift inlined. */
    if (line->kind != LINE_CLIF_RETURN)
        return FIT_PLACE;
    if (!has_index(&fitter->found, fitter->function))
        return object_to(fitter, FIT_MISFIT, "another function lies there");
    return opcode == WASM_END || opcode == WASM_RETURN
               ? FIT_PLACE
               : object_to(fitter, FIT_MISFIT, "the function does not return there");
}

/* Engines put the module's name first. Wasmtime demangles, and even takes "f" for "float". */
static bool may_be_named(struct slice shown, const char *name)
{
    if (!slice_size(shown) || !name || strlen(name) <= 2 ||
        (name[0] == '_' && strchr("ZR", name[1])))
        return true;
    return memmem(shown.start, slice_size(shown), name, strlen(name));
}

static enum fit fit_frame(struct fitter *fitter, const struct line *line, uint64_t address,
                          bool is_caller)
{
    if (!is_wasm(fitter))
        return object_to(fitter, FIT_FOREIGN_FRAME, "a wasm frame needs a wasm module");
    int opcode = find_function(fitter, address);
    if (opcode < 0)
        return object_to(fitter, FIT_FOREIGN_FRAME, "no function lies there");
    if (!has_index(&fitter->found, line->function) || !may_be_named(line->name, fitter->found.name))
        return object_to(fitter, FIT_FOREIGN_FRAME, "another function lies there");
    return !is_caller || (opcode >= WASM_CALL && opcode <= WASM_CALL_REF)
               ? FIT_PLACE
               : object_to(fitter, FIT_DOUBTFUL_FRAME, "no call lies there");
}

enum fit fit_line(struct fitter *fitter, const struct line *line, uint64_t *link_address)
{
    bool follows_frame = fitter->follows_frame;
    fitter->follows_frame = line->kind == LINE_FRAME;
    if (line->kind == LINE_INSTRUCTION || line->kind == LINE_LABEL)
        begin_section(fitter, line->address);
    *link_address = line->address + fitter->bias;
    switch (line->kind) {
    case LINE_OTHER:
        break;
    case LINE_FILE_FORMAT:
        return is_wasm(fitter) == (memmem(line->name.start, slice_size(line->name), "wasm", 4) != 0)
                   ? FIT_NO_PLACE
                   : object_to(fitter, FIT_MISFIT, "it is of another format");
    case LINE_SECTION:
        enter_section(fitter, line->name);
        return FIT_NEW_FUNCTION;
    case LINE_CLIF_HEADING:
        fitter->core_module = line->core_module;
        fitter->function = line->function;
        return FIT_NEW_FUNCTION;
    case LINE_CLIF_SIGNATURE:
    case LINE_LABEL:
        return FIT_NEW_FUNCTION;
    case LINE_INSTRUCTION:
        return fitter->is_section_data ? FIT_NO_PLACE
                                       : fit_instruction(fitter, line, *link_address);
    case LINE_CLIF_INSTRUCTION:
    case LINE_CLIF_RETURN:
        return fit_clif(fitter, line, *link_address);
    case LINE_FRAME:
        return fit_frame(fitter, line, *link_address, follows_frame);
    }
    return FIT_NO_PLACE;
}
