#include "unwind/generated.h"

#include <stdlib.h>

void us_code_hold(struct generated_code *code)
{
    if (code)
        atomic_fetch_add_explicit(&code->holders, 1, memory_order_relaxed);
}

void us_code_release(struct generated_code *code)
{
    if (!code || atomic_fetch_sub_explicit(&code->holders, 1, memory_order_acq_rel) > 1)
        return;
    if (code->release)
        code->release(code->context);
    if (code->eh_frame)
        us_eh_frame_format.close(code->eh_frame);
    free(code);
}

static NOINLINE enum lookup ask_for_rule(const struct generated_code *code, const struct arch *arch,
                                         uint64_t instruction, struct row *row)
{
    unspool_code_rule rule = {0};
    if (!code->find_rule(code->context, instruction - code->start, &rule))
        return LOOKUP_NOT_COVERED;
    begin_row(arch, instruction, UNSPOOL_METHOD_CALLBACK, row);
    row->cfa = rule_is_register(rule.cfa_register, rule.cfa_offset);
    for (size_t number = 0; number < ROW_REGISTERS; number++) {
        if (rule.saved[number])
            row->registers[number] = rule_at_cfa(rule.saved[number]);
    }
    return rule.cfa_register < ROW_REGISTERS ? LOOKUP_FOUND : LOOKUP_DAMAGED;
}

enum lookup us_find_generated_row(const struct generated_code *code, const struct arch *arch,
                                  uint64_t link_address, unspool_address_kind kind, struct row *row)
{
    if (code->find_row)
        return code->find_row(code->context, link_address, kind, row);
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
    enum lookup result = code->eh_frame ? us_eh_frame_format.find(code->eh_frame, instruction, row)
                                        : LOOKUP_NOT_COVERED;
    if (result == LOOKUP_NOT_COVERED && code->find_rule)
        result = ask_for_rule(code, arch, instruction, row);
#if UNSPOOL_WITH_PE
    if (result == LOOKUP_NOT_COVERED && code->functions && us_arch(code->functions->arch) == arch)
        result = us_pdata_find_dynamic(code->functions, link_address, kind, row);
#endif
    return result;
}
