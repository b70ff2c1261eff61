#include "unwind/lookup.h"

#include <stdlib.h>

#include "object/pe/pe.h"
#include "unwind/macho/macho.h"
#include "unwind/roots.h"
#include "unwind/tables/pdata/pdata.h"

enum {
    LONGEST_TRAMPOLINE_START = 8, /* What comes before its system call. */
};

/* In order of preference. */
static const struct table_format *const formats[] = {
    &us_eh_frame_format,    &us_go_format,
#if UNSPOOL_WITH_MACHO
    &us_compact_format,     &us_apple_eh_frame_format,
#endif
#if UNSPOOL_WITH_PE
    &us_pdata_format,       &us_frame_data_format,
#endif
    &us_debug_frame_format, &us_separate_debug_frame_format,
    &us_sframe_format,      &us_exidx_format,
};

_Static_assert(COUNT_OF(formats) <= TABLE_FORMAT_COUNT, "each format needs its room");

static void release_tables(void *data)
{
    struct tables *tables = data;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (tables->exists[i] && formats[i]->close)
            formats[i]->close(&tables->rooms[i]);
    }
    free(tables);
}

static const void *table_of(unspool_module *module, size_t format)
{
    struct attachment *attachment = &module->unwind_tables;
    if (once_begin(&attachment->made)) {
        if (!attachment->data)
            attachment->data = calloc(1, sizeof(struct tables));
        if (!attachment->data)
            us_object_lacks_memory(module->binary, "its unwind tables");
        attachment->release = release_tables;
        us_once_end(&attachment->made);
    }
    struct tables *tables = attachment->data;
    if (tables && once_begin(&tables->opened[format])) {
        tables->exists[format] = formats[format]->open(module, &tables->rooms[format]);
        us_once_end(&tables->opened[format]);
    }
    return tables && tables->exists[format] ? &tables->rooms[format] : NULL;
}

void unspool_module_prepare(unspool_module *module)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        table_of(module, i);
    us_module_symbols(module);
}

static enum lookup find_in_table(const struct table_format *format, const void *table,
                                 uint64_t link_address, bool is_pc, struct row *row)
{
#if UNSPOOL_WITH_PE
    if (is_pc && format == &us_pdata_format)
        return us_pdata_find_at_pc(table, link_address, row);
#endif
    (void)is_pc;
    return format->find(table, link_address, row);
}

static enum lookup find_in_tables(unspool_module *module, uint64_t link_address, bool is_pc,
                                  struct row *row)
{
    enum lookup outcome = LOOKUP_NOT_COVERED;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const void *table = table_of(module, i);
        enum lookup result =
            table ? find_in_table(formats[i], table, link_address, is_pc, row) : outcome;
        if (result == LOOKUP_FOUND)
            return result;
        if (result == LOOKUP_DAMAGED)
            outcome = result;
    }
    return outcome;
}

enum lookup us_find_table_row(unspool_module *module, uint64_t link_address, struct row *row)
{
    return find_in_tables(module, link_address, false, row);
}

bool us_find_trampoline_row(const struct arch *arch, struct bytes code, size_t offset,
                            unspool_address_kind kind, struct row *row)
{
    size_t most_done = kind == UNSPOOL_ADDRESS_PC ? MIN(LONGEST_TRAMPOLINE_START, offset) : 0;
    begin_row(arch, 0, UNSPOOL_METHOD_SIGNAL_CONTEXT, row);
    row->return_column = arch->pc;
    row->is_signal_frame = true;
    for (size_t done = 0; done <= most_done; done++) {
        struct cursor start = cursor_at(code, offset - done);
        if (arch->read_signal_trampoline(cursor_rest(&start), done, row))
            return true;
    }
    return false;
}

static bool find_signal_trampoline(const unspool_module *module, const struct arch *arch,
                                   uint64_t link_address, unspool_address_kind kind,
                                   struct row *row)
{
    const struct segment *segment = us_object_segment_at(module->binary, link_address);
    if (!segment ||
        !us_find_trampoline_row(arch, segment->contents,
                                (size_t)(link_address - segment->link_address), kind, row))
        return false;
    row->start = link_address;
    row->end = link_address + 1;
    return true;
}

/*
 * glibc's table for its aarch64 resolver leaves out the two words that the stub pushed, so the
 * link register lies above the frame. It says that much only after the landing pad.
 */
static void correct_resolver(unspool_module *module, const struct arch *arch, struct row *row)
{
    enum {
        INSTRUCTION = 4
    };
    if (row->start == row->function_start && row->end == row->start + INSTRUCTION) {
        uint64_t start = row->start;
        bool is_pad = us_find_table_row(module, row->end, row) == LOOKUP_FOUND &&
                      row->function_start == start &&
                      row->registers[arch->return_column].offset > 0;
        if (!is_pad)
            us_find_table_row(module, start, row);
    }
    struct rule *link = &row->registers[arch->return_column];
    if (row->is_signal_frame || link->kind != RULE_AT_CFA || link->offset != arch->word_size)
        return;
    row->registers[arch->sp] = (struct rule){RULE_IS_CFA, 0, 2 * arch->word_size};
    if (row->cfa.offset < 0) /* They have been popped. */
        *link = (struct rule){.kind = RULE_UNCHANGED};
}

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
    bool is_frame_data = result == LOOKUP_FOUND && row->method == UNSPOOL_METHOD_FRAME_DATA;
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

enum lookup us_find_row(unspool_module *module, uint64_t link_address, unspool_address_kind kind,
                        struct lookup_room *room, struct row *row)
{
    const struct arch *arch = us_arch(module->binary->arch);
    struct row *other = &room->row;
    if (!arch)
        return LOOKUP_NOT_COVERED;
#if UNSPOOL_WITH_MACHO
    if (module->binary->is_apple)
        return us_find_macho_row(module, link_address, kind, room, row);
#endif
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
#if UNSPOOL_WITH_PE
    if (us_pe_is_arm64ec(module->binary, instruction))
        return LOOKUP_NOT_COVERED;
#endif
    enum lookup result = find_in_tables(module, instruction, kind == UNSPOOL_ADDRESS_PC, row);
    bool is_inside_row = result == LOOKUP_FOUND && link_address < row->end;
    if (us_is_unmarked_root(module, arch, link_address, kind, is_inside_row, other)) {
        begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, row);
        row->end_of_walk = UNSPOOL_END_ROOT;
        return LOOKUP_FOUND;
    }
    /* Nothing tells how far such a helper has come. */
    if (module->binary->callees_pop && kind == UNSPOOL_ADDRESS_RETURN &&
        us_callee_drops_frame(module, arch, link_address))
        return LOOKUP_NOT_COVERED;
    if (result == LOOKUP_FOUND && module->binary->arch == UNSPOOL_ARCH_AARCH64)
        correct_resolver(module, arch, row);

    /* No call precedes a trampoline, so the row before it may belong to another function. The rows
     * that Arm's trampolines have do not say that the caller was interrupted. */
    if ((!is_inside_row || arch_has_link_register(arch)) &&
        find_signal_trampoline(module, arch, link_address, kind, other)) {
        *row = *other;
        return LOOKUP_FOUND;
    }

    bool is_rough = result == LOOKUP_FOUND &&
                    (row->is_rough || (row->holds_only_at_calls && kind == UNSPOOL_ADDRESS_PC));
    if ((result != LOOKUP_NOT_COVERED && !is_rough) || module->binary->is_generated ||
        !us_object_is_code(module->binary, instruction))
        return result;
    begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, other);
    other->function_start = is_rough && row->holds_only_at_calls ? row->function_start : 0;
    if (module->binary->callees_pop)
        return analyse_with_callees(module, arch, link_address, kind, room, result, row);
    if (!us_analyse(module, arch, link_address, kind, &room->analysis, other))
        return result;
    *row = *other;
    return LOOKUP_FOUND;
}

void us_each_row(unspool_module *module, row_fn *visit, void *context)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const void *table = table_of(module, i);
        if (table && !formats[i]->each_row(table, visit, context))
            return;
    }
}
