#include "unwind/roots.h"

#include "unwind/careful_step.h"
#include "unwind/lookup.h"

bool us_is_in_function(unspool_module *module, uint64_t link_address, const char *name)
{
    const struct symbol *symbol = us_symbol_at(us_module_symbols(module), link_address);
    return symbol && strcmp(symbol->name, name) == 0;
}

/* These are entered with a zero return address, which bionic's older tables omit. */
static bool is_named_root(unspool_module *module, uint64_t link_address)
{
    return module->binary->is_android &&
           (us_is_in_function(module, link_address, "__start_thread") ||
            us_is_in_function(module, link_address, "_start_main"));
}

/* Whether code begins by taking another register for its sp, perhaps after a landing pad. */
static NOINLINE bool begins_with_new_stack(const struct arch *arch, struct bytes bytes)
{
    struct cursor code = cursor_over(bytes);
    struct instruction first = {0};
    for (int i = 0; i < 2 && first.flow == FLOW_NEXT && !first.effect_count; i++)
        arch->decode(&code, 0, &first);
    const struct effect *effect = &first.effects[0];
    return first.effect_count == 1 && effect->kind == EFFECT_SET && effect->reg == arch->sp &&
           effect->base != arch->sp && effect->base != arch->fp;
}

/* glibc's, on Arm and aarch64: after no call, it goes on to a linked context, or exits. */
static NOINLINE bool begins_with_linked_context(const struct arch *arch, struct bytes bytes)
{
    static const uint8_t flows[] = {FLOW_NEXT, FLOW_BRANCH, FLOW_JUMP};
    struct cursor code = cursor_over(bytes);
    struct instruction next = {0};
    arch->decode(&code, 0, &next);
    if (next.flow == FLOW_CALL)
        return false;
    size_t matched = 0;
    for (size_t i = 0; i <= COUNT_OF(flows) && matched < COUNT_OF(flows); i++) {
        next = (struct instruction){0};
        arch->decode(&code, 0, &next);
        bool sets_argument =
            next.clobbered == 1 || (next.effect_count == 1 && next.effects[0].reg == 0);
        if (next.flow != flows[matched] ||
            (!matched && !sets_argument && (next.clobbered || next.effect_count)))
            return false;
        matched += matched || sets_argument;
    }
    return matched == COUNT_OF(flows);
}

/* Boost.Context's fibers return to exit(0). Its call has no frame, and on x86 a trap follows it. */
static NOINLINE bool begins_with_exit(const struct arch *arch, struct bytes bytes, uint64_t address)
{
    enum {
        MOST_ON_X86 = 6 /* Instructions. 32-bit code has to find its GOT first. */
    };
    struct cursor code = cursor_over(bytes);
    struct instruction next = {0};
    bool has_zero = false;
    int most = arch_has_link_register(arch) ? 2 : MOST_ON_X86;
    for (int i = 0; i < most && next.flow == FLOW_NEXT; i++) {
        next = (struct instruction){0};
        arch->decode(&code, address, &next);
        has_zero |= next.effect_count == 1 && next.effects[0].base == REGISTER_ZERO &&
                    !next.effects[0].offset;
    }
    if (!has_zero || next.flow != FLOW_CALL || code.failed)
        return false;
    next = (struct instruction){0};
    arch->decode(&code, address, &next);
    return arch_has_link_register(arch) || (next.flow == FLOW_STOP && !code.failed);
}

/* Boost.Context's make_fcontext, under any prefix. With a shadow stack, it uses a real call. */
static bool is_in_make_fcontext(unspool_module *module, uint64_t link_address)
{
    const struct symbol *symbol = us_symbol_at(us_module_symbols(module), link_address);
    const char *found = symbol ? strstr(symbol->name, "make_fcontext") : NULL;
    return found && !found[strlen("make_fcontext")];
}

/* makecontext() plants a fiber's first return address, so no call comes before it. */
static bool is_fiber_root(unspool_module *module, const struct arch *arch, uint64_t return_address,
                          struct row *scratch)
{
    static const uint8_t drops_arguments[] = {0x8d, 0x24, 0x9c}; /* lea esp, [esp + 4 * ebx] */
    if (arch_has_link_register(arch) && return_address % 4 == 0 &&
        begins_with_linked_context(arch, us_object_bytes_at(module->binary, return_address - 4)))
        return true;
    if (arch->ends_with_call(us_object_bytes_before(module->binary, return_address)))
        return false;
    struct bytes code = us_object_bytes_at(module->binary, return_address);
    if (begins_with_exit(arch, code, return_address) ||
        (arch->has_thumb && begins_with_exit(arch, code, return_address | 1)))
        return true;
    if (module->binary->arch == UNSPOOL_ARCH_X86 &&
        code_begins_with(code, drops_arguments, sizeof drops_arguments))
        return true;
    return us_find_table_row(module, return_address, scratch) == LOOKUP_FOUND &&
           scratch->function_start == return_address &&
           (row_end_of_walk(scratch) == UNSPOOL_END_ROOT || begins_with_new_stack(arch, code));
}

/* Whether the row's function, on x86, has no return and no jump to other code. False if large. */
static NOINLINE bool never_leaves(const struct object *binary, const struct arch *arch,
                                  const struct row *row)
{
    enum {
        LARGEST_FUNCTION = 1024
    };
    uint64_t start = row->function_start, size = row->function_end - start;
    if (size > LARGEST_FUNCTION)
        return false;
    struct bytes bytes = bytes_slice(us_object_bytes_at(binary, start), 0, size);
    struct instruction next = {0};
    for (struct cursor code = cursor_over(bytes); cursor_left(&code);) {
        next = (struct instruction){0};
        arch->decode(&code, start + cursor_offset(&code, bytes), &next);
        bool is_jump = next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH;
        if (is_jump ? next.target - start >= size
                    : next.flow != FLOW_NEXT && next.flow != FLOW_CALL)
            return false;
    }
    return next.flow == FLOW_CALL || next.flow == FLOW_JUMP;
}

static bool holds_only_registers(const struct arch *arch, const struct row *row,
                                 uint64_t frame_size)
{
    uint64_t saved_count = 0;
    for (unsigned number = 0; number < ROW_REGISTERS; number++)
        saved_count += row->registers[number].kind == RULE_AT_CFA;
    return frame_size == saved_count * arch->word_size;
}

/*
 * On x86, Ruby and D start a fiber in an ordinary function, with a zero for its return address. A
 * wrong table finds zeros too, and an overrun buffer leaves them. So this zero must end a page, and
 * the function must have no buffer and no way out, or be D's, which ends with a tail call.
 */
bool us_starts_fiber(unspool_walker *walker, const unspool_frame *frame,
                     const struct position *caller)
{
    const struct arch *arch = walker->arch;
    if (caller->pc || caller->sp % SMALLEST_PAGE || caller->method != UNSPOOL_METHOD_EH_FRAME ||
        arch_has_link_register(arch))
        return false;
    const struct region *region = walker_region(walker, frame->address, frame->kind);
    if (!region || !region->module)
        return false;
    const struct row *row = us_cache_row(&walker->cache, arch, region, frame->address, frame->kind);
    return row && ((holds_only_registers(arch, row, caller->sp - frame->sp) &&
                    never_leaves(region->module->binary, arch, row)) ||
                   us_is_in_function(region->module, row->function_start, "fiber_entryPoint"));
}

bool us_is_unmarked_root(unspool_module *module, const struct arch *arch, uint64_t link_address,
                         unspool_address_kind kind, bool is_inside_row, struct row *scratch)
{
    bool is_return = kind == UNSPOOL_ADDRESS_RETURN;
    if (is_named_root(module, link_address - is_return))
        return true;
    /* On x86-64 a fiber's root begins a function, so most callers' code need not be paged in. */
    if (!is_return || (is_inside_row && module->binary->arch == UNSPOOL_ARCH_X86_64))
        return false;
    return (!is_inside_row && is_in_make_fcontext(module, link_address - 1)) ||
           is_fiber_root(module, arch, link_address, scratch);
}
