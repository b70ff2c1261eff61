#include "symbols/symbol_extents.h"

#include "object/elf/elf.h"
#include "unwind/analysis/paths.h"
#include "unwind/lookup.h"

static bool has_only_exports(unspool_module *module)
{
    return is_elf(module->binary) && !us_object_section(module->binary, ".symtab") &&
           !us_object_section(us_module_debug_file(module), ".symtab");
}

/* Follows branches, but not jumps through a register, which may be tail calls. */
static NOINLINE bool has_path_to(unspool_module *module, const struct arch *arch,
                                 const struct symbol *symbol, uint64_t link_address)
{
    struct analysis_room room;
    struct path_search *search = &room.search;
    struct instruction *last = &room.scratch.explored;
    uint64_t start = symbol->link_address, next;
    init_search(search, module, arch, &room);
    us_paths_begin(search, start + symbol->is_thumb, start + symbol->size,
                   link_address | symbol->is_thumb);
    for (uint16_t index; (index = us_paths_explore(search, last, &next)) != NO_BLOCK;) {
        /* The address may lie inside an instruction, and then the block runs past it. */
        bool is_passed = link_address >= start + (uint64_t)room.blocks[index].offset &&
                         link_address < without_mode(arch, next);
        if (is_passed || (next == search->goal && last->flow == FLOW_NEXT))
            return true;
        if (last->flow != FLOW_INDIRECT)
            us_paths_add_successors(search, index, last, next);
    }
    return false;
}

bool us_symbol_extends_to(unspool_module *module, const struct symbol *symbol,
                          uint64_t link_address)
{
    struct row row;
    if (symbol->is_sized)
        return true;
    if (us_find_table_row(module, link_address, &row) == LOOKUP_FOUND)
        return row.function_start <= symbol->link_address;
    /* musl's signal trampoline has no table, and follows setjmp. Its frame is a byte before it. */
    if (us_is_in_signal_trampoline(module, link_address + 1) &&
        !us_is_in_signal_trampoline(module, symbol->link_address + 1))
        return false;
    const struct arch *arch = us_arch(module->binary->arch);
    return !arch || !has_only_exports(module) || has_path_to(module, arch, symbol, link_address);
}
