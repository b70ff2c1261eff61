#include "names/frames.h"

#include "jit/code.h"
#include "object/elf/elf.h"
#include "object/pe/pe.h"
#include "symbols/symbol_extents.h"
#include "symbols/symbolizer.h"
#include "unwind/lookup.h"

static bool starts_symbol(unspool_module *module, uint64_t link_address)
{
    if (!us_object_is_code(module->binary, link_address))
        return false;
    const struct symbol *symbol = us_symbol_at(us_module_symbols(module), link_address);
    return symbol && symbol->link_address == link_address;
}

static bool starts_trampoline(const struct object *binary, uint64_t link_address)
{
    const struct arch *arch = us_arch(binary->arch);
    struct row row = {0};
    return arch && us_find_trampoline_row(arch, us_object_bytes_at(binary, link_address), 0,
                                          UNSPOOL_ADDRESS_RETURN, &row);
}

uint64_t us_address_to_name(unspool_module *module, uint64_t link_address, enum frame_address kind)
{
    if (kind == ADDRESS_OF_INSTRUCTION)
        return link_address;
    /* A symbol file has no code to know a trampoline by, but only one leads to a signal's frame. */
    if (module && module->binary->breakpad && kind == ADDRESS_BEFORE_SIGNAL)
        return link_address;
    /* Symbols are asked first, as they are at hand, and the code may have to be read from disk. */
    bool may_be_trampoline =
        module && (kind == ADDRESS_BEFORE_SIGNAL ||
                   (kind == ADDRESS_OF_RETURN && starts_symbol(module, link_address)));
    return link_address - !(may_be_trampoline && starts_trampoline(module->binary, link_address));
}

static void describe_generated_code(const struct generated_code *code, uint64_t link_address,
                                    unsigned want, unspool_source_frame *frames, size_t capacity,
                                    unspool_source_info *info)
{
    unspool_code_line source = us_code_source(code, link_address);
    const char *function = *source.function ? source.function : NULL;
    bool wants_lines = want & UNSPOOL_WANT_LINES;
    info->miss = wants_lines && !source.line ? UNSPOOL_MISS_NO_DEBUG_INFO : UNSPOOL_MISS_NONE;
    if (want & UNSPOOL_WANT_SYMBOL) {
        info->symbol = function;
        info->symbol_address = code->start;
    }
    if (capacity && (want & (UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS)))
        frames[info->frame_count++] = (unspool_source_frame){
            .function = want & UNSPOOL_WANT_FUNCTIONS ? function : NULL,
            .file = wants_lines ? source.file : NULL,
            .line = wants_lines ? source.line : 0,
        };
}

void us_describe_address(struct name_source source, uint64_t link_address, unsigned want,
                         unspool_source_frame *frames, size_t capacity, unspool_source_info *info)
{
    *info = (unspool_source_info){.frames = frames, .miss = UNSPOOL_MISS_NO_FILE};
    if (source.code)
        describe_generated_code(source.code, link_address, want, frames, capacity, info);
    else if (source.symbolizer)
        unspool_symbolize(source.symbolizer, link_address, want, frames, capacity, info);
}

/* A PE has few symbols or none, so its PDB's functions stand in for them. */
static const char *name_from_pdb(struct name_source source, uint64_t link_address,
                                 unspool_miss *miss)
{
#if UNSPOOL_WITH_PE
    const struct object *binary = source.symbolizer ? source.symbolizer->module->binary : NULL;
    if (binary && (binary->format == &us_pe_format || binary->pdb)) {
        unspool_source_frame outermost;
        unspool_source_info info;
        unspool_symbolize(source.symbolizer, link_address, UNSPOOL_WANT_FUNCTIONS, &outermost, 1,
                          &info);
        *miss = info.miss;
        return info.frame_count ? outermost.function : NULL;
    }
#else
    (void)source, (void)link_address, (void)miss;
#endif
    return NULL;
}

void us_name_address(struct name_source source, uint64_t link_address, unsigned want,
                     unspool_source_frame *frames, unspool_source_info *info)
{
    us_describe_address(source, link_address, want, frames, UNSPOOL_MAX_SOURCE_FRAMES, info);
    const char *name = info->symbol;
    if (!name && (want & UNSPOOL_WANT_SYMBOL) && !(want & UNSPOOL_WANT_FUNCTIONS))
        name = name_from_pdb(source, link_address, &info->miss);
    if (!name)
        return;
    if (!info->frame_count)
        frames[info->frame_count++] = (unspool_source_frame){0};
    frames[info->frame_count - 1].function = name;
}

bool us_is_stripped_at(unspool_module *module, uint64_t link_address)
{
    if (!is_elf(module->binary) || !us_object_is_code(module->binary, link_address))
        return false;
    const struct symbol *symbol = us_symbol_at(us_module_symbols(module), link_address);
    return !(symbol && us_symbol_extends_to(module, symbol, link_address)) &&
           !us_object_section(module->binary, ".debug_info") &&
           !us_object_section(us_module_debug_file(module), ".debug_info");
}
