/* Which rule holds in Windows' code: its roots, Arm64EC, and x86's callees that pop arguments. */
#include "unwind/lookup.h"

#include "object/pe/pe.h"
#include "unwind/roots.h"

/* Where the table is right about the CFA, it may know of registers that the analysis lost. */
static void confirm_row(struct row *row, const struct row *analysed)
{
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (analysed->registers[number].kind != RULE_UNDEFINED)
            row->registers[number] = analysed->registers[number];
    }
    row->start = analysed->start;
    row->end = analysed->end;
}

/* Frame data that counts from sp omits what was pushed for a call, so it is never used alone. */
static enum lookup analyse_with_callees(unspool_module *module, const struct arch *arch,
                                        uint64_t link_address, unspool_address_kind kind,
                                        struct lookup_room *room, enum lookup result,
                                        struct row *row)
{
    bool is_frame_data = result == LOOKUP_FOUND && (row->method == UNSPOOL_METHOD_FRAME_DATA ||
                                                    row->method == UNSPOOL_METHOD_BREAKPAD);
    bool counts_from_sp = is_frame_data && row->cfa.base == arch->sp;
    for (int may_guess = 0; may_guess <= counts_from_sp; may_guess++) {
        room->analysis.callees = us_callee_reader(module, counts_from_sp, may_guess);
        if (!us_analyse(module, arch, link_address, kind, &room->analysis, &room->row))
            continue;
        if (is_frame_data && !may_guess && memcmp(&row->cfa, &room->row.cfa, sizeof row->cfa) == 0)
            confirm_row(row, &room->row);
        else
            *row = room->row;
        return LOOKUP_FOUND;
    }
    if (result == LOOKUP_FOUND)
        return counts_from_sp ? LOOKUP_NOT_COVERED : result;
    *row = room->row;
    bool is_at_edge = kind == UNSPOOL_ADDRESS_PC &&
                      us_analyse_frame_edge(arch, us_object_bytes_at(module->binary, link_address),
                                            &room->analysis.tracker, row);
    return is_at_edge ? LOOKUP_FOUND : result;
}

/* These are entered with a zero return address, which their tables do not say. */
static bool is_ntdll_root(unspool_module *module, uint64_t instruction)
{
    for (size_t i = 0; i < NTDLL_ROOT_COUNT && us_pe_is_ntdll(module->binary); i++) {
        if (us_is_in_function(module, instruction, us_ntdll_roots[i]))
            return true;
    }
    return false;
}

static enum lookup find_row(unspool_module *module, const struct arch *arch, uint64_t link_address,
                            unspool_address_kind kind, struct lookup_room *room, struct row *row)
{
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
    if (us_pe_is_arm64ec(module->binary, instruction))
        return LOOKUP_NOT_COVERED;
    if (is_ntdll_root(module, instruction)) {
        describe_root(arch, instruction, row);
        return LOOKUP_FOUND;
    }
    if (!module->binary->callees_pop)
        return us_find_usual_row(module, arch, link_address, kind, us_prefer_analysis, room, row);
    /* A helper that takes its caller's frame down may have done any part of that so far. */
    if (kind == UNSPOOL_ADDRESS_RETURN && us_callee_drops_frame(module, arch, link_address))
        return LOOKUP_NOT_COVERED;
    return us_find_usual_row(module, arch, link_address, kind, analyse_with_callees, room, row);
}

static bool owns(const struct object *binary)
{
    return binary->format == &us_pe_format;
}

const struct platform us_windows_platform = {owns, find_row};
