/*
 * Most words that look like return addresses are left over from calls that have returned. So a
 * candidate is also judged by whether its call can lead to the frame below, and by whether the
 * rules give sound frames above it.
 */
#include "threads/scan.h"

#include "base/sort.h"
#include "object/breakpad/breakpad.h"
#include "unwind/call_check.h"
#include "unwind/careful_step.h"

enum {
    LONGEST_SCAN = 1 << 20,   /* In bytes, for one frame. */
    FARTHEST_STACK = 1 << 20, /* From the sp of an overflow, which lies below its stack. */
    FRAMES_AHEAD = 8,
    LONGEST_CALL = 8,
    SMALLEST_HEADERS = 512, /* Before a module's code. */
    MOST_WORDS = 1 << 26,
    MOST_CALLERS_TRIED = 1 << 20,
    MOST_CALLS_CHECKED = 1 << 15,
};

bool us_may_scan_after(const unspool_frame *last, unspool_end end)
{
    bool has_lost_chain = last->method == UNSPOOL_METHOD_FRAME_POINTER &&
                          (end == UNSPOOL_END_NO_PROGRESS || end == UNSPOOL_END_STACK_COPY);
    return end == UNSPOOL_END_NO_RULE || end == UNSPOOL_END_BAD_DATA || has_lost_chain;
}

void us_walk_from_scanned(unspool_walker *walker, const unspool_snapshot *thread,
                          struct scanned_frame frame, unspool_registers *registers)
{
    const struct arch *arch = us_arch(thread->arch);
    registers->known = 0;
    register_set(registers, arch->pc, frame.address);
    register_set(registers, arch->sp, frame.sp);
    if (frame.fp)
        register_set(registers, arch->fp, frame.fp);
    unspool_snapshot snapshot = *thread;
    snapshot.registers = registers;
    unspool_walk_begin(walker, &snapshot);
    walker->at.kind = walker->checkpoint.kind = UNSPOOL_ADDRESS_RETURN;
    walker->at.method = walker->checkpoint.method = UNSPOOL_METHOD_SCAN;
}

/* ---- One address ---- */

static bool is_mapped_as_code(const struct target *target, uint64_t address)
{
    const struct file_mapping *ranges = target->executable.items;
    size_t below = count_keys_up_to(ranges, target->executable.count, sizeof *ranges, address);
    return !target->executable.count || (below && address < ranges[below - 1].end);
}

/* The region of the module in whose code a return address lies, or NULL. Seeks that module. */
static const struct region *find_module(struct target *target, uint64_t address)
{
    const struct region *region = us_space_region(target->space, address - 1);
    struct image *image = region ? image_of_tag(target, region->tag) : NULL;
    if (!image || !is_mapped_as_code(target, address - 1))
        return NULL;
    us_seek_image(target, image);
    return us_space_region(target->space, address - 1);
}

/* A pointer to a function is the commonest address of code on a stack. */
static bool is_inside_function(unspool_module *module, uint64_t link_address)
{
#if UNSPOOL_WITH_BREAKPAD
    struct breakpad_file *file = module->binary->breakpad;
    struct record record;
    if (file)
        return us_breakpad_may_return_to(file, link_address) &&
               !(us_find_symbol_record(file, link_address, &record) &&
                 record.start == link_address);
#endif
    const struct symbol_index *symbols = us_module_symbols(module);
    const struct symbol *next = us_symbol_at(symbols, link_address);
    return (!next || next->link_address != link_address) &&
           (us_symbol_at(symbols, link_address - 1) || !symbols->list.symbols.count);
}

static bool may_be_return(const struct scanner *scanner, uint64_t address)
{
    struct target *target = scanner->target;
    const struct arch *arch = scanner->arch;
    const struct region *region = find_module(target, address);
    if (!region || (target->arch == UNSPOOL_ARCH_AARCH64 && address % 4))
        return false;
    const struct image *image = region->tag;
    unspool_module *module = region->module ? region->module : image->debug_only;
    uint64_t link_address =
        address - (region->module ? region->load_bias : image->placement.load_bias);
    if (module && !us_object_is_code(module->binary, link_address - 1))
        return false;
    uint8_t copy[LONGEST_CALL];
    struct bytes code =
        region->module ? us_object_bytes_before(module->binary, link_address) : (struct bytes){0};
    if (code.size)
        return arch->ends_with_call(code) || us_is_in_signal_trampoline(module, link_address);
    if (us_read_saved_memory(target, address - sizeof copy, copy, sizeof copy))
        return arch->ends_with_call((struct bytes){copy, sizeof copy});
    /* Programs keep the addresses of their modules' headers. */
    return module ? is_inside_function(module, link_address)
                  : address - image->base >= SMALLEST_HEADERS;
}

/* ---- An address among its neighbours ---- */

static enum verdict check_call(struct scanner *scanner, uint64_t return_address,
                               const unspool_frame *callee)
{
    struct code_view view = {scanner->target->space, scanner->arch, &scanner->walker->cache};
    uint64_t instruction = callee->address - (callee->kind == UNSPOOL_ADDRESS_RETURN);
    const struct region *region = us_space_region(view.space, instruction);
    const struct region *caller = us_space_region(view.space, return_address);
    /* The walker knows nothing of a lost pc's function, and no call leads to a signal's handler. */
    if (!region || scanner->calls_checked == MOST_CALLS_CHECKED ||
        (caller && caller->module &&
         us_is_in_signal_trampoline(caller->module, return_address - caller->load_bias)))
        return MAYBE;
    scanner->calls_checked++;
    uint64_t start = us_function_start(&view, instruction);
    return us_check_call(&view, return_address, start ? start : callee->address);
}

enum outlook {
    OUTLOOK_FALSE,   /* The rules lead to nonsense. */
    OUTLOOK_UNKNOWN, /* No rule leads on. */
    OUTLOOK_SOUND,
    OUTLOOK_CHANGED, /* A binary was opened on the way, so the walk must be repeated. */
};

static enum outlook try_walk_ahead(struct scanner *scanner, const unspool_snapshot *thread,
                                   struct scanned_frame start)
{
    struct target *target = scanner->target;
    uint64_t stamp = target->space->stamp;
    unspool_registers registers;
    us_walk_from_scanned(scanner->walker, thread, start, &registers);
    unspool_frame callee = {0}, frame;
    for (size_t depth = 0; depth < FRAMES_AHEAD; depth++, callee = frame) {
        unspool_end end = unspool_walk_next(scanner->walker, &frame);
        bool is_after_rule = callee.method != UNSPOOL_METHOD_FRAME_POINTER;
        if (end == UNSPOOL_END_BAD_DATA || (end == UNSPOOL_END_NO_PROGRESS && is_after_rule))
            return OUTLOOK_FALSE;
        if (end)
            return depth > 1 || end == UNSPOOL_END_ROOT ? OUTLOOK_SOUND : OUTLOOK_UNKNOWN;
        if (frame.method == UNSPOOL_METHOD_FRAME_POINTER || frame.kind == UNSPOOL_ADDRESS_PC)
            return depth > 1 ? OUTLOOK_SOUND : OUTLOOK_UNKNOWN;
        if (!depth)
            continue;
        /* Generated code may call, but a guess that leads there proves nothing. */
        if (!frame.tag)
            return OUTLOOK_UNKNOWN;
        bool is_return = may_be_return(scanner, frame.address);
        if (target->space->stamp != stamp)
            return OUTLOOK_CHANGED;
        if (!is_return || check_call(scanner, frame.address, &callee) == NO)
            return OUTLOOK_FALSE;
    }
    return OUTLOOK_SOUND;
}

static enum outlook walk_ahead(struct scanner *scanner, const unspool_snapshot *thread,
                               struct scanned_frame start)
{
    enum outlook outlook = OUTLOOK_CHANGED;
    while (outlook == OUTLOOK_CHANGED)
        outlook = try_walk_ahead(scanner, thread, start);
    return outlook;
}

/* What one scan works from. */
struct scan {
    const unspool_snapshot *thread;
    const unspool_frame *last;
    uint64_t fp;    /* Of `last`, or 0. */
    uint64_t limit; /* The end of the stack. */
};

/* The callee has saved the caller's frame pointer beside its return address, or left it alone. */
static enum outlook choose_fp(struct scanner *scanner, const struct scan *scan, uint64_t saved_fp,
                              struct scanned_frame *frame)
{
    const uint64_t choices[] = {saved_fp, scan->fp};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        frame->fp = choices[i];
        if (frame->fp >= frame->sp && frame->fp < scan->limit &&
            walk_ahead(scanner, scan->thread, *frame) == OUTLOOK_SOUND)
            return OUTLOOK_SOUND;
    }
    frame->fp = 0;
    return walk_ahead(scanner, scan->thread, *frame);
}

/* A leaf may not have saved its return address. On aarch64, the walker has tried lr already. */
static bool try_link_register(struct scanner *scanner, const struct scan *scan, uint64_t mask,
                              struct scanned_frame *caller)
{
    if (scanner->target->arch != UNSPOOL_ARCH_ARM || scan->last->method != UNSPOOL_METHOD_REGISTERS)
        return false;
    *caller = (struct scanned_frame){scan->thread->registers->value[UNSPOOL_ARM_LR] & mask,
                                     scan->last->sp, 0};
    return may_be_return(scanner, caller->address) &&
           choose_fp(scanner, scan, 0, caller) == OUTLOOK_SOUND;
}

/* ---- The stack ---- */

static struct memory_range find_stack(const struct target *target, uint64_t sp)
{
    struct bytes bytes = us_saved_memory_at(target, sp);
    const struct memory_range *ranges = target->memory.items;
    size_t next = count_keys_up_to(ranges, target->memory.count, sizeof *ranges, sp);
    if (!bytes.size && next < target->memory.count && ranges[next].address - sp <= FARTHEST_STACK)
        return ranges[next];
    return (struct memory_range){sp, bytes};
}

bool us_scan_for_caller(struct scanner *scanner, const unspool_snapshot *thread,
                        const unspool_frame *last, struct scanned_frame *caller)
{
    const unspool_walker *walker = scanner->walker;
    size_t word_size = scanner->arch->word_size;
    uint64_t mask = walker->snapshot.address_mask;
    struct memory_range stack = find_stack(scanner->target, last->sp & -(uint64_t)word_size);
    struct scan scan = {thread, last, walker->at.fp == UNKNOWN_FP ? 0 : walker->at.fp,
                        stack.address + stack.bytes.size};
    if (try_link_register(scanner, &scan, mask, caller))
        return true;
    struct cursor words = cursor_over(bytes_surviving(stack.bytes, 0, LONGEST_SCAN));
    bool has_fallback = false;
    for (uint64_t word, previous = 0;
         cursor_left(&words) >= word_size && scanner->words_read++ < MOST_WORDS; previous = word) {
        word = cursor_uint(&words, word_size);
        struct scanned_frame frame = {word & mask,
                                      stack.address + cursor_offset(&words, stack.bytes), 0};
        /* The callee may have saved the very lr that gave the last frame. */
        bool is_last =
            last->method == UNSPOOL_METHOD_LINK_REGISTER && frame.address == last->address;
        if (is_last || !may_be_return(scanner, frame.address))
            continue;
        if (scanner->callers_tried++ >= MOST_CALLERS_TRIED)
            break;
        enum verdict verdict = check_call(scanner, frame.address, last);
        if (verdict == NO && has_fallback)
            continue;
        enum outlook outlook = choose_fp(scanner, &scan, previous, &frame);
        if (outlook == OUTLOOK_FALSE || (verdict == NO && outlook != OUTLOOK_SOUND))
            continue;
        *caller = frame;
        /* A sound caller of another function serves if frames were missed, and no better is met. */
        has_fallback = verdict == NO;
        if (!has_fallback)
            return true;
    }
    return has_fallback;
}
