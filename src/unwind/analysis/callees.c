#include "unwind/analysis/callees.h"

#include "unwind/analysis/jump_tables.h"
#include "unwind/lookup.h"

enum {
    MOST_IN_ALL_CALLEES = 100000, /* Instructions. */
    MOST_IN_CALLEE = 2000,
    MOST_IN_HELPER = 32,
    MOST_BEFORE_CLEANUP = 24,
    MOST_DETOURS = 32,
    DIRECT_CALL = 0xe8,
    DIRECT_CALL_SIZE = 5,
    NOP = 0x90,
};

struct callee_reader us_callee_reader(unspool_module *module, bool is_frameless, bool may_guess)
{
    return (struct callee_reader){module, MOST_IN_ALL_CALLEES, is_frameless, may_guess};
}

/* Moves the address past the instruction. */
static void decode_at(const struct callee_reader *reader, const struct arch *arch,
                      uint64_t *address, struct instruction *instruction)
{
    struct bytes bytes = us_object_bytes_at(reader->module->binary, *address);
    struct cursor code = cursor_over(bytes);
    *instruction = (struct instruction){0};
    arch->decode(&code, *address, instruction);
    if (code.failed)
        instruction->flow = FLOW_STOP;
    *address += bytes.size - cursor_left(&code);
}

/* 0 if the call is indirect. */
static uint64_t callee_before(const struct object *binary, uint64_t return_address)
{
    struct cursor call = cursor_over(us_object_bytes_at(binary, return_address - DIRECT_CALL_SIZE));
    bool is_direct = cursor_u8(&call) == DIRECT_CALL;
    uint64_t target = (uint32_t)(return_address + cursor_u32(&call));
    return is_direct && us_object_is_code(binary, target) ? target : 0;
}

/* Then the call before it never returns. */
static bool is_end_of_function(unspool_module *module, uint64_t address)
{
    const struct symbol_index *symbols = us_module_symbols(module);
    const struct symbol *function = us_symbol_at(symbols, address - 1);
    if (function && (function->is_sized || function != us_symbol_at(symbols, address)))
        return address == function->link_address + function->size;
    struct cursor code = cursor_over(us_object_bytes_at(module->binary, address));
    return cursor_u8(&code) == NOP;
}

/* A way through a callee. */
struct passage {
    uint64_t address;
    uint64_t detours[MOST_DETOURS]; /* Where branches would have led. */
    size_t detour_count;
    struct tracker tracker;
    bool is_tracked; /* Helpers are simple, so only the first steps need to be. */
    bool has_called;
};

static void add_detour(struct passage *passage, uint64_t target)
{
    bool is_new = target > passage->address;
    for (size_t i = 0; i < passage->detour_count; i++)
        is_new &= passage->detours[i] != target;
    if (is_new && passage->detour_count < MOST_DETOURS)
        passage->detours[passage->detour_count++] = target;
}

/* The first branches tend to be early ways out. */
static void take_detour(struct passage *passage)
{
    passage->address = passage->detours[0];
    memmove(passage->detours, passage->detours + 1,
            --passage->detour_count * sizeof *passage->detours);
    passage->is_tracked = false;
}

/* Returns false at a dead end. A jump back a little is a loop, and any other may be a tail call. */
static bool go_on(const struct callee_reader *reader, struct passage *passage,
                  const struct instruction *last, uint64_t *lowest)
{
    if (last->flow == FLOW_BRANCH) {
        add_detour(passage, last->target);
    } else if (last->flow == FLOW_INDIRECT) {
        for (unsigned i = 0; i < FEWEST_CASES; i++)
            add_detour(passage, us_case_of_switch(reader->module->binary, last, i));
    } else if (last->flow == FLOW_JUMP) {
        bool is_loop = *lowest <= last->target && last->target < passage->address;
        *lowest = MIN(*lowest, last->target);
        passage->address = last->target;
        return !is_loop;
    } else if (last->flow == FLOW_CALL) {
        passage->has_called = true;
        return !is_end_of_function(reader->module, passage->address);
    }
    return last->flow == FLOW_NEXT || last->flow == FLOW_BRANCH;
}

static bool is_as_at_entry(const struct tracker *tracker, unsigned number)
{
    struct value value = tracker->registers[number];
    return value.base == number && !value.is_loaded && !value.offset;
}

/* Gives what the callee pops, or POPS_UNKNOWN. */
static int32_t find_return(struct callee_reader *reader, struct passage *passage)
{
    const struct arch *arch = passage->tracker.arch;
    uint64_t lowest = passage->address;
    for (unsigned i = 0; i < MOST_IN_CALLEE && reader->budget; i++, reader->budget--) {
        struct instruction instruction;
        decode_at(reader, arch, &passage->address, &instruction);
        if (instruction.flow == FLOW_RETURN && instruction.pops != POPS_UNKNOWN)
            return instruction.pops;
        if (instruction.flow == FLOW_CALL)
            passage->is_tracked &= is_as_at_entry(&passage->tracker, arch->sp);
        if (passage->is_tracked)
            us_tracker_apply(&passage->tracker, &instruction);
        if (go_on(reader, passage, &instruction, &lowest))
            continue;
        if (!passage->detour_count)
            break;
        take_detour(passage);
    }
    return POPS_UNKNOWN;
}

static NOINLINE void read_callee(struct callee_reader *reader, const struct arch *arch,
                                 uint64_t callee, struct instruction *outcome)
{
    struct passage passage = {callee, .is_tracked = true};
    const struct tracker *tracker = &passage.tracker;
    us_tracker_begin(&passage.tracker, arch);
    int32_t pops = callee ? find_return(reader, &passage) : POPS_UNKNOWN;
    /* Such as __chkstk, __SEH_prolog4 and __EH_epilog3_GS. */
    bool is_helper = pops != POPS_UNKNOWN && passage.is_tracked &&
                     (passage.has_called ? tracker->registers[arch->sp].base == arch->fp
                                         : !is_as_at_entry(tracker, arch->sp));
    if (is_helper && !is_as_at_entry(tracker, arch->fp))
        clobber(outcome, arch->fp);
    if (is_helper || pops == POPS_UNKNOWN)
        clobber(outcome, arch->sp);
    else
        add_effect(outcome, EFFECT_SET, arch->sp, arch->sp, pops);
}

NOINLINE bool us_callee_drops_frame(unspool_module *module, const struct arch *arch,
                                    uint64_t return_address)
{
    struct callee_reader reader = {module, .budget = MOST_IN_HELPER};
    struct passage passage = {callee_before(module->binary, return_address), .is_tracked = true};
    us_tracker_begin(&passage.tracker, arch);
    return passage.address && find_return(&reader, &passage) != POPS_UNKNOWN &&
           passage.is_tracked && passage.tracker.registers[arch->sp].base == arch->fp;
}

/* How far the code just after a call moves sp, to drop arguments or to restore their room. */
static int64_t size_of_cleanup(const struct callee_reader *reader, const struct arch *arch,
                               uint64_t address)
{
    int64_t size = 0;
    struct instruction instruction = {0};
    for (int i = 0; i < MOST_BEFORE_CLEANUP && instruction.flow == FLOW_NEXT; i++) {
        decode_at(reader, arch, &address, &instruction);
        const struct effect *first = &instruction.effects[0];
        bool is_push = instruction.effect_count == 2 && first->kind == EFFECT_STORE;
        bool moves_sp =
            first->kind == EFFECT_SET && first->reg == arch->sp && first->base == arch->sp;
        bool restores = instruction.effect_count == 2 && arch_preserves(arch, first[1].reg);
        if (is_push || restores || (moves_sp && size && instruction.effect_count == 1))
            break;
        size += moves_sp ? first->offset : 0;
    }
    return size;
}

/* Compilers seldom leave one call's arguments on the stack during another. */
static NOINLINE void guess_sp(const struct callee_reader *reader, uint64_t return_address,
                              struct tracker *tracker)
{
    const struct arch *arch = tracker->arch;
    struct row row;
    if (us_find_table_row(reader->module, return_address, &row) != LOOKUP_FOUND ||
        row.cfa.kind != RULE_IS_REGISTER || row.cfa.base != arch->sp)
        return;
    int64_t offset =
        arch->word_size - (int64_t)row.cfa.offset - size_of_cleanup(reader, arch, return_address);
    if (offset == (int32_t)offset)
        tracker->registers[arch->sp] = (struct value){arch->sp, false, (int32_t)offset};
}

/* A pointer to a local must not stand in for sp, as on another path it may point elsewhere. */
static void forget_locals(const struct callee_reader *reader, struct tracker *tracker)
{
    const struct arch *arch = tracker->arch;
    struct instruction loss = {0};
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (tracker->registers[number].base == arch->sp &&
            (number != arch->fp || reader->is_frameless))
            clobber(&loss, number);
    }
    us_tracker_apply(tracker, &loss);
}

void us_track_return(struct callee_reader *reader, uint64_t return_address, bool is_from_entry,
                     struct tracker *tracker)
{
    struct instruction outcome = {0};
    read_callee(reader, tracker->arch, callee_before(reader->module->binary, return_address),
                &outcome);
    us_tracker_apply(tracker, &outcome);
    if (!outcome.clobbered || !is_from_entry)
        return;
    forget_locals(reader, tracker);
    if (reader->may_guess)
        guess_sp(reader, return_address, tracker);
}
