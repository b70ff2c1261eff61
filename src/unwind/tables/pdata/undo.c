#include "unwind/tables/pdata/undo.h"

enum {
    LATEST_VERSION = 2,
    LONGEST_LEAF = 256, /* Instructions that are looked at. */
};

void us_undo_begin(struct undo *undo)
{
    undo->sp = (struct place){undo->arch->sp, 0};
    if (undo->row)
        begin_row(undo->arch, 0, UNSPOOL_METHOD_PDATA, undo->row);
}

void us_undo_restore(struct undo *undo, unsigned number, struct place place, int64_t offset)
{
    offset += place.offset;
    if (number >= ROW_REGISTERS || offset != (int32_t)offset)
        undo->is_damaged = true;
    else if (undo->row)
        undo->row->registers[number] = rule_at_register(place.base, (int32_t)offset);
}

void us_undo_interrupt(struct undo *undo, int64_t pc_offset, int64_t sp_offset)
{
    us_undo_restore(undo, undo->arch->pc, undo->sp, pc_offset);
    us_undo_restore(undo, undo->arch->sp, undo->sp, sp_offset);
    if (undo->row) {
        undo->row->return_column = undo->arch->pc;
        undo->row->is_signal_frame = true;
    }
}

static enum lookup finish(struct undo *undo, uint64_t link_address)
{
    const struct arch *arch = undo->arch;
    struct row *row = undo->row;
    if (!arch_has_link_register(arch) && !row->is_signal_frame) {
        us_undo_restore(undo, arch->pc, undo->sp, 0);
        undo->sp.offset += arch->word_size;
    }
    if (undo->is_damaged || undo->sp.offset != (int32_t)undo->sp.offset)
        return LOOKUP_DAMAGED;
    if (undo->sp.base == REGISTER_UNKNOWN)
        return LOOKUP_NOT_COVERED;
    row->start = link_address;
    row->end = link_address + 1;
    row->cfa = rule_is_register(undo->sp.base, (int32_t)undo->sp.offset);
    for (struct rule *rule = row->registers; rule < row->registers + ROW_REGISTERS; rule++) {
        int32_t offset;
        if (rule->kind == RULE_AT_REGISTER && rule->base == row->cfa.base &&
            !__builtin_sub_overflow(rule->offset, row->cfa.offset, &offset))
            *rule = rule_at_cfa(offset);
    }
    return LOOKUP_FOUND;
}

unsigned us_pdata_unread_version(const struct pe_image *image, struct pe_function function)
{
    for (int depth = 0; image->arch == UNSPOOL_ARCH_X86_64 && depth <= LONGEST_UNWIND_CHAIN;
         depth++) {
        struct unwind_info info;
        if (!us_pe_read_unwind_info(image, function, &info) || !info.is_chained)
            return info.version > LATEST_VERSION ? info.version : 0;
        function = info.parent;
    }
    return 0;
}

enum lookup us_pdata_row(const struct pe_image *image, struct pe_function function, uint32_t rva,
                         unspool_address_kind kind, struct row *row)
{
    struct undo undo = {.arch = us_arch(image->arch), .row = row};
    uint32_t instruction = rva - (kind == UNSPOOL_ADDRESS_RETURN);
    if (!undo.arch)
        return LOOKUP_NOT_COVERED;
    us_undo_begin(&undo);
#if UNSPOOL_WITH_X86_64
    if (image->arch == UNSPOOL_ARCH_X86_64)
        us_undo_x86_64(&undo, image, function, instruction, kind);
#endif
    if (image->arch == UNSPOOL_ARCH_AARCH64)
        us_undo_arm64(&undo, image, function, instruction);
    if (undo.is_damaged && us_pdata_unread_version(image, function)) {
        begin_row(undo.arch, image->base + instruction, UNSPOOL_METHOD_PDATA, row);
        row->end_of_walk = UNSPOOL_END_NO_RULE;
        return LOOKUP_FOUND;
    }
    row->function_start = image->base + function.start;
    return finish(&undo, image->base + instruction);
}

static bool needs_frame(const struct arch *arch, const struct instruction *instruction)
{
    uint64_t changed = changed_registers(instruction);
    return instruction->flow == FLOW_CALL || changed >> arch->sp & 1 ||
           changed >> arch->return_column & 1;
}

/* Assembly often lacks its entry: MinGW's ___chkstk_ms pushes two registers without one. */
static bool runs_like_leaf(const struct pe_image *image, const struct arch *arch, uint32_t rva)
{
    for (int i = 0; i < LONGEST_LEAF; i++) {
        struct bytes bytes = image->bytes_at(image->context, rva);
        struct cursor code = cursor_over(bytes);
        struct instruction next = {0};
        arch->decode(&code, rva, &next);
        if (code.failed)
            return i > 0;
        if (needs_frame(arch, &next))
            return false;
        if (next.flow != FLOW_NEXT && next.flow != FLOW_BRANCH && next.flow != FLOW_JUMP)
            break;
        rva = (uint32_t)(next.flow == FLOW_JUMP ? next.target : rva + cursor_offset(&code, bytes));
        /* That is a tail call, or MSVC has begun the entry only where the prologue is. */
        struct pe_function function;
        if (us_pe_function_at(image, rva, &function))
            break;
    }
    return true;
}

enum lookup us_pdata_leaf_row(const struct pe_image *image, uint32_t rva, struct row *row)
{
    struct undo undo = {.arch = us_arch(image->arch), .row = row};
    if (!undo.arch || !runs_like_leaf(image, undo.arch, rva))
        return LOOKUP_NOT_COVERED;
    us_undo_begin(&undo);
    return finish(&undo, image->base + rva);
}
