#include "unwind/call_check.h"

#include "unwind/generated.h"

enum {
    DIRECT_CALL_SIZE = 5,
    ARM_CALL_SIZE = 4,
    LONGEST_CALL = 7,              /* Without its prefixes. */
    SHORTEST_JUMP_THROUGH_GOT = 6, /* The decoder counts such a jump as a return. */
    MOST_ENTRIES = 64,
    MOST_INSTRUCTIONS = 1 << 14,
};

/* The addresses of Thumb code are odd for the decoder, and even for everything else. */
static uint64_t without_thumb_bit(const struct code_view *view, uint64_t address)
{
    return address & ~(uint64_t)view->arch->has_thumb;
}

static struct bytes code_at(const struct code_view *view, uint64_t address)
{
    address = without_thumb_bit(view, address);
    const struct region *region = us_space_region(view->space, address);
    if (region && region->module)
        return us_object_bytes_at(region->module->binary, address - region->load_bias);
    if (!region || !region->code)
        return (struct bytes){0};
    struct cursor code =
        cursor_at(region->code->instructions, address - region->load_bias - region->code->start);
    return cursor_rest(&code);
}

uint8_t us_decode_at(const struct code_view *view, uint64_t address,
                     struct instruction *instruction)
{
    struct bytes bytes = code_at(view, address);
    struct cursor code = cursor_over(bytes);
    *instruction = (struct instruction){.context = instruction->context};
    view->arch->decode(&code, address, instruction);
    size_t size = code.failed ? 0 : bytes.size - cursor_left(&code);
    instruction->target &= arch_word_mask(view->arch);
    if (instruction->flow == FLOW_RETURN && size >= SHORTEST_JUMP_THROUGH_GOT)
        instruction->flow = FLOW_INDIRECT;
    return (uint8_t)size;
}

static const struct row *row_at(const struct code_view *view, const struct region *region,
                                uint64_t address)
{
    return us_cache_row(view->rules, view->arch, region, without_thumb_bit(view, address),
                        UNSPOOL_ADDRESS_PC);
}

uint64_t us_function_start(const struct code_view *view, uint64_t address)
{
    const struct region *region = us_space_region(view->space, address);
    const struct row *row = row_at(view, region, address);
    if (row && row->function_start)
        return row->function_start + region->load_bias;
    return region && region->code ? region->start : 0;
}

/* A jump through a pointer leaves its function only once the frame is gone. */
static bool may_be_tail_call(const struct code_view *view, uint64_t address,
                             const struct instruction *jump)
{
    const struct row *row = row_at(view, us_space_region(view->space, address), address);
    return !jump->is_switch &&
           (!row || row->cfa.kind != RULE_IS_REGISTER || !row_has_frame(view->arch, row));
}

/* A search through the jumps between functions: tail calls, and those to cold parts. */
struct search {
    const struct code_view *view;
    uint64_t callee;
    uint64_t entries[MOST_ENTRIES];
    size_t entry_count, instruction_count;
    bool is_incomplete;
};

static void add_entry(struct search *search, uint64_t address)
{
    for (size_t i = 0; i < search->entry_count; i++) {
        if (search->entries[i] == address)
            return;
    }
    if (search->entry_count < MOST_ENTRIES)
        search->entries[search->entry_count++] = address;
    else
        search->is_incomplete = true;
}

/* Reads to the function's end or, with no table, to the first jump. True if it meets the callee. */
static bool read_from(struct search *search, uint64_t entry)
{
    const struct code_view *view = search->view;
    uint64_t function = us_function_start(view, entry);
    struct instruction instruction = {0};
    for (uint64_t address = entry;
         function != search->callee && without_thumb_bit(view, address) != search->callee;) {
        uint8_t size = us_decode_at(view, address, &instruction), flow = instruction.flow;
        if (!size || ++search->instruction_count > MOST_INSTRUCTIONS ||
            (flow == FLOW_INDIRECT &&
             (!function || may_be_tail_call(view, address, &instruction)))) {
            search->is_incomplete = true;
            return false;
        }
        if ((flow == FLOW_JUMP || flow == FLOW_BRANCH) &&
            (!function || us_function_start(view, instruction.target) != function))
            add_entry(search, instruction.target);
        address += size;
        bool goes_on = flow == FLOW_NEXT || flow == FLOW_BRANCH || (flow == FLOW_CALL && !function);
        if (!goes_on && (!function || us_function_start(view, address) != function))
            return false;
    }
    return true;
}

static enum verdict leads_to(const struct code_view *view, uint64_t target, uint64_t callee)
{
    struct search search = {view, callee, {target}, .entry_count = 1};
    for (size_t i = 0; i < search.entry_count; i++) {
        if (read_from(&search, search.entries[i]))
            return YES;
    }
    return search.is_incomplete ? MAYBE : NO;
}

enum verdict us_check_call(const struct code_view *view, uint64_t return_address, uint64_t callee)
{
    if (!code_at(view, return_address - 1).size)
        return us_space_region(view->space, return_address - 1) ? MAYBE : NO;
    enum verdict verdict = NO;
    bool is_x86 = !arch_has_link_register(view->arch);
    /* On 32-bit Arm, going back by 1 and 3 gives the odd addresses of Thumb's two kinds of call. */
    unsigned has_thumb = view->arch->has_thumb;
    unsigned nearest = is_x86 ? 2 : has_thumb ? 1 : ARM_CALL_SIZE;
    for (unsigned back = nearest; back <= (is_x86 ? LONGEST_CALL : ARM_CALL_SIZE); back++) {
        unsigned size = back + (back & has_thumb);
        struct instruction call = {0};
        if (us_decode_at(view, return_address - back, &call) != size || call.flow != FLOW_CALL)
            continue;
        if ((size == DIRECT_CALL_SIZE || !is_x86) && call.target && code_at(view, call.target).size)
            return leads_to(view, call.target, callee);
        verdict = MAYBE;
    }
    return verdict;
}
