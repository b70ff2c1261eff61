#include "perf/unpack.h"

#include "perf/continuation.h"
#include "perf/labels.h"
#include "perf/source.h"

/* The batch must have room for the frame. */
static void add_frame(struct batch *batch, uint64_t address, bool is_return)
{
    batch->frames.items[batch->frames.count++] = (unspool_frame){
        .address = address,
        .kind = is_return ? UNSPOOL_ADDRESS_RETURN : UNSPOOL_ADDRESS_PC,
        .method = is_return ? UNSPOOL_METHOD_FRAME_POINTER : UNSPOOL_METHOD_REGISTERS,
    };
}

/* The kernel's own call chain has its frames, and then the user's, each after a context marker. */
static void add_chain(const struct raw_sample *raw, bool wants_user_frames, size_t max_frames,
                      struct batch *batch, struct capture *capture)
{
    uint64_t context = raw->mode == MISC_MODE_KERNEL ? CONTEXT_KERNEL : CONTEXT_USER;
    size_t first = batch->frames.count, depth = 0, total = 0;
    for (struct cursor chain = cursor_over(raw->chain); cursor_left(&chain);) {
        uint64_t address = cursor_u64(&chain);
        if (address >= LOWEST_CONTEXT) {
            context = address;
            depth = 0;
            continue;
        }
        total++;
        bool is_kernel =
            context == CONTEXT_KERNEL && batch->frames.count - first == capture->kernel_frame_count;
        if (!is_kernel && !(context == CONTEXT_USER && wants_user_frames))
            continue;
        if (depth == max_frames) {
            capture->end = UNSPOOL_END_DEPTH_LIMIT;
        } else {
            add_frame(batch, address, depth++ > 0);
            if (raw->leader->chain_has_calls)
                batch->frames.items[batch->frames.count - 1].kind = UNSPOOL_ADDRESS_PC;
            capture->kernel_frame_count += is_kernel;
        }
    }
    if (wants_user_frames && total == raw->leader->longest_chain)
        capture->end = UNSPOOL_END_DEPTH_LIMIT;
}

/* With `--call-graph lbr`, the processor keeps the address of each call that has not returned. */
static void add_call_branches(const struct raw_sample *raw, size_t max_frames, struct batch *batch)
{
    struct cursor chain = cursor_over(us_user_chain(raw)), branches = cursor_over(raw->branches);
    struct cursor newest_target = cursor_at(raw->branches, sizeof(uint64_t));
    uint64_t leaf = cursor_left(&chain)           ? cursor_u64(&chain)
                    : raw->mode == MISC_MODE_USER ? raw->ip
                                                  : cursor_u64(&newest_target);
    add_frame(batch, leaf, false);
    for (size_t depth = 1; cursor_left(&branches) && depth < max_frames; depth++) {
        add_frame(batch, cursor_u64(&branches), false);
        cursor_skip(&branches, BRANCH_SIZE - sizeof(uint64_t));
    }
}

/* Adds the frames that follow a stored chain of `depth`. Returns false if memory ran out. */
static bool add_continued(struct bytes labels, size_t depth, size_t max_frames, struct batch *batch,
                          struct capture *capture)
{
    struct bytes continuation;
    size_t count = us_find_continuation(labels, depth, &continuation);
    size_t wanted = MIN(count, max_frames - depth);
    if (!vec_reserve(&batch->frames, wanted))
        return false;
    unspool_end end =
        us_expand_continuation(continuation, batch->frames.items + batch->frames.count, wanted);
    batch->frames.count += wanted;
    capture->end = !count ? UNSPOOL_END_BAD_DATA : wanted < count ? UNSPOOL_END_DEPTH_LIMIT : end;
    return true;
}

/*
 * In a file of ours, labels say how each of the chain's user frames was found. Returns false if
 * memory ran out.
 */
static bool add_stored(const struct raw_sample *raw, size_t max_frames, struct batch *batch,
                       struct capture *capture)
{
    struct cursor chain = cursor_over(us_user_chain(raw)), labels = cursor_over(raw->labels);
    struct stack_labels stack = us_read_stack_labels(&labels);
    capture->end = stack.end;
    capture->is_unwound = stack.is_unwound;
    capture->was_copy_full = stack.was_copy_full;
    if (UNLIKELY(capture->is_in_virtual_machine) && !stack.is_unwound)
        return true; /* The chain has only the sample's own pc. */
    unspool_frame frame = {0};
    size_t depth = 0;
    for (; cursor_left(&chain) && depth < max_frames; depth++) {
        frame.address = cursor_u64(&chain);
        us_read_frame_labels(&labels, &frame);
        batch->frames.items[batch->frames.count++] = frame;
    }
    if (cursor_left(&chain))
        capture->end = UNSPOOL_END_DEPTH_LIMIT;
    else if (UNLIKELY(stack.is_continued))
        return add_continued(raw->labels, depth, max_frames, batch, capture);
    return true;
}

static bool holds_any(const unspool_registers *registers, unsigned number, const uint32_t *values,
                      size_t count)
{
    for (size_t i = 0; i < count && (registers->known >> number & 1); i++) {
        if ((uint32_t)registers->value[number] == values[i])
            return true;
    }
    return false;
}

/* On Arm a register keeps the system call's number. On x86, ax is -ENOSYS during any call. */
static bool may_be_exec_or_exit(unspool_arch arch, const unspool_registers *registers)
{
    /* exit, exit_group, execve and execveat */
    static const uint32_t aarch64[] = {93, 94, 221, 281}, arm[] = {1, 248, 11, 387};
    static const uint32_t x86[] = {(uint32_t)-38};
    if (arch == UNSPOOL_ARCH_AARCH64)
        return holds_any(registers, 8, aarch64, COUNT_OF(aarch64));
    if (arch == UNSPOOL_ARCH_ARM)
        return holds_any(registers, 7, arm, COUNT_OF(arm));
    return holds_any(registers, 0, x86, COUNT_OF(x86));
}

bool us_unpack_stack(const struct raw_sample *raw, unspool_arch machine, size_t max_frames,
                     struct batch *batch, struct capture *capture)
{
    memset(capture, 0, offsetof(struct capture, registers)); /* The registers are large. */
    capture->has_stack = max_frames && event_has_stacks(raw->leader);
    capture->is_in_kernel = raw->mode == MISC_MODE_KERNEL;
    capture->is_in_virtual_machine = raw->mode > MISC_MODE_USER;
    capture->was_copy_full = raw->stack_is_full;
    if (!capture->has_stack)
        return true;
    /* A damaged chain may have frames that count as both the kernel's and the user's. */
    if (!vec_reserve(&batch->frames, 2 * (raw->chain.size / sizeof(uint64_t)) +
                                         raw->branches.size / BRANCH_SIZE + 1))
        return false;

    capture->has_copy = event_copies_stack(raw->leader) && raw->register_abi;
    capture->lacks_registers = event_copies_stack(raw->leader) && !raw->register_abi;
    /* The sampler knew how long a thread waited or ran, but not where. */
    if (UNLIKELY(capture->lacks_registers) && !raw->ip && !raw->chain.size)
        capture->end = UNSPOOL_END_UNAVAILABLE;
    bool has_branches = raw->branches.size && event_has_call_branches(raw->leader);
    add_chain(raw, !capture->has_copy && !has_branches && !raw->labels.size, max_frames, batch,
              capture);
    if (raw->piece_count) {
        const struct perf_batch *records = batch->source_data;
        capture->pieces =
            (struct pieces){records->pieces.items + raw->first_piece, raw->piece_count};
        capture->registers.known = 0;
    }
    if (capture->has_copy) {
        capture->arch = us_sample_registers(raw, machine, &capture->registers);
        capture->may_be_exec_or_exit =
            capture->is_in_kernel && may_be_exec_or_exit(capture->arch, &capture->registers);
        /* In the kernel, the user's registers were all saved at once, on the way in. */
        capture->has_skid =
            UNLIKELY(raw->is_precise) && raw->mode == MISC_MODE_USER &&
            (capture->arch == UNSPOOL_ARCH_X86_64 || capture->arch == UNSPOOL_ARCH_X86);
        capture->stack = raw->stack;
        capture->frame_pointer_chain = us_user_chain(raw);
    } else if (has_branches) {
        add_call_branches(raw, max_frames, batch);
    } else if (raw->labels.size) {
        return add_stored(raw, max_frames, batch, capture);
    }
    return true;
}
