/* Walking each thread. A binary is opened when a walk first meets it, and the walk starts anew. */
#include <stdlib.h>

#include "threads/languages.h"
#include "threads/scan.h"
#include "unwind/evaluate.h"

enum {
    CACHE_ENTRIES = 1 << 12,
    MOST_FRAMES = 1 << 21, /* Of all threads together, beyond the first of each. */
    MOST_STEPS = 1 << 24,
    FIRST_ROOM = 256, /* In frames, for a runtime's walk. */
    LOWEST_CODE = 1 << 16,
};

/* The fewest bits that a 64-bit Arm system gives its addresses: Android's 39. */
#define SMALLEST_ADDRESS_MASK ((UINT64_C(1) << 39) - 1)
#define UNTAGGED ((UINT64_C(1) << 56) - 1)

struct walks {
    struct target *target;
    const struct arch *arch;
    unspool_walker *walker;
    uint64_t address_mask;
    size_t frame_count, step_count;
    struct scanner scanner;
    unspool_frame last;               /* Of the frames that the last walk kept. */
    struct target_runtimes *runtimes; /* NULL until they are open. */
    VEC(unspool_frame) native;        /* The current thread's frames, for the runtimes. */
};

static bool read_for_walk(void *context, uint64_t address, void *out, size_t size)
{
    struct target *target = context;
    if (us_read_saved_memory(target, address, out, size))
        return true;
    bool is_read = us_read_target(target, address, out, size);
    /* A read of more than a word is of code, which does not change as stacks do. */
    target->has_walked_live_memory |= is_read && size <= sizeof(uint64_t);
    return is_read;
}

/* For a dump with no memory map, where generated code may lie anywhere between the modules. */
static void presume_code_in_gaps(struct target *target, uint64_t last)
{
    for (uint64_t start = LOWEST_CODE; start < last;) {
        const struct region *next = us_space_region_from(target->space, LAYER_MAPPINGS, start);
        struct region gap = {start, next ? MIN(next->start, last) : last, .tag = target};
        start = next ? next->end : last;
        if (gap.start < gap.end)
            allocated(target, us_space_add(target->space, LAYER_MAPPINGS, &gap, NULL));
    }
    /* A dump has the code around the pc of a crash, unless that was a jump to nowhere. */
    const struct thread *first = target->threads.items;
    uint64_t pc = first->registers.value[us_arch(target->arch)->pc];
    const struct region *region = us_space_overlap(target->space, LAYER_MAPPINGS, pc, pc);
    if (first->shown.crash && region && region->tag == target &&
        !us_saved_memory_at(target, pc).size)
        allocated(target, us_space_remove(target->space, LAYER_MAPPINGS, pc, pc + 1, NULL));
}

/* Opens the binary or the JIT's log that a frame needs. True if that has changed the space. */
static bool seek_code(struct target *target, const unspool_frame *frame)
{
    struct image *image = image_of_tag(target, frame->tag);
    uint64_t stamp = target->space->stamp;
    if (image)
        us_seek_image(target, image);
    else if (!target->has_sought_generated_code)
        us_seek_generated_code(target);
    return target->space->stamp != stamp;
}

static void add_frame(struct target *target, struct thread *thread, const unspool_frame *frame)
{
    struct image *image = image_of_tag(target, frame->tag);
    unspool_thread_frame shown = {frame->address, .kind = frame->kind, .method = frame->method};
    if (image) {
        shown.module_name = image->name;
        shown.offset = frame->address - image->base;
    }
    allocated(target, vec_push(&thread->frames, shown));
}

static size_t depth_limit(const struct walks *walks)
{
    return MIN(walks->target->options.max_frames,
               MOST_FRAMES - MIN(walks->frame_count, MOST_FRAMES - 1));
}

/* The next three functions return UNSPOOL_END_NONE if the walk must start again. */

/* Adds the frames of the walk that has been begun. */
static unspool_end take_frames(struct walks *walks, struct thread *thread, size_t limit)
{
    struct target *target = walks->target;
    size_t first = thread->frames.count, sure_count = first;
    unspool_frame frame;
    unspool_end end;
    while (!(end = unspool_walk_next(walks->walker, &frame))) {
        if (thread->frames.count &&
            (thread->frames.count >= limit || ++walks->step_count > MOST_STEPS)) {
            end = UNSPOOL_END_DEPTH_LIMIT;
            break;
        }
        if (seek_code(target, &frame))
            return UNSPOOL_END_NONE;
        /* A function that has saved lr may keep anything in it. */
        if (frame.method == UNSPOOL_METHOD_LINK_REGISTER && frame.tag == target)
            continue;
        add_frame(target, thread, &frame);
        if (first && thread->frames.count > first + 1)
            thread->frames.items[thread->frames.count - 1].method = UNSPOOL_METHOD_AFTER_SCAN;
        if (walks->runtimes)
            allocated(target, vec_push(&walks->native, frame));
        bool is_guess = frame.method == UNSPOOL_METHOD_FRAME_POINTER ||
                        frame.method == UNSPOOL_METHOD_INSTRUCTIONS;
        if (!is_guess || frame.tag != target) {
            sure_count = thread->frames.count;
            walks->last = frame;
        }
    }
    /* Guesses that lead to no known code count only if the walk comes back to some. */
    if (sure_count < thread->frames.count && end != UNSPOOL_END_DEPTH_LIMIT)
        end = UNSPOOL_END_NO_RULE;
    thread->frames.count = sure_count;
    return end;
}

static unspool_end try_walk(struct walks *walks, struct thread *thread,
                            const unspool_snapshot *snapshot, size_t limit)
{
    thread->frames.count = walks->native.count = 0;
    unspool_walk_begin(walks->walker, snapshot);
    return take_frames(walks, thread, limit);
}

static unspool_end try_runtime_walk(struct walks *walks, struct thread *thread,
                                    const unspool_snapshot *snapshot)
{
    struct target *target = walks->target;
    const struct target_runtime *walker = walks->runtimes->walker;
    thread->frames.count = walks->native.count = 0;
    if (!allocated(target, vec_reserve(&walks->native, FIRST_ROOM)))
        return UNSPOOL_END_UNAVAILABLE;
    size_t limit = walks->step_count > MOST_STEPS ? 1 : depth_limit(walks);
    size_t room = MIN(limit, walks->native.capacity);
    unspool_frame *frames = walks->native.items;
    unspool_end end = UNSPOOL_END_NO_RULE;
    size_t count = walker->runtime->walk(walker->state, &walks->runtimes->stack, walks->walker,
                                         snapshot, frames, room, &end);
    walks->step_count += count;
    if (count == room && room < limit && allocated(target, vec_reserve(&walks->native, 2 * room)))
        return UNSPOOL_END_NONE;
    for (size_t i = 0; i < count && !target->is_out_of_memory; i++) {
        const struct region *region = us_space_region(
            target->space, frames[i].address - (frames[i].kind == UNSPOOL_ADDRESS_RETURN));
        frames[i].tag = region ? region->tag : NULL;
        if (seek_code(target, &frames[i]))
            return UNSPOOL_END_NONE;
        add_frame(target, thread, &frames[i]);
    }
    return end ? end : UNSPOOL_END_NO_RULE;
}

/* Goes on from where a walk has just ended, by turns with a scan and by rules. */
static unspool_end scan_on(struct walks *walks, struct thread *thread,
                           const unspool_snapshot *snapshot, unspool_end end)
{
    struct scanned_frame caller;
    unspool_registers registers;
    while (thread->frames.count && !walks->target->is_out_of_memory &&
           us_may_scan_after(&walks->last, end) &&
           us_scan_for_caller(&walks->scanner, snapshot, &walks->last, &caller)) {
        size_t count = thread->frames.count;
        for (end = UNSPOOL_END_NONE; !end; end = take_frames(walks, thread, depth_limit(walks))) {
            thread->frames.count = count;
            walks->native.count = MIN(walks->native.count, count);
            us_walk_from_scanned(walks->walker, snapshot, caller, &registers);
        }
        if (end == UNSPOOL_END_ROOT)
            return UNSPOOL_END_ROOT_AFTER_SCAN;
        if (thread->frames.count == count)
            break;
    }
    return end;
}

static unspool_snapshot snapshot_of(const struct walks *walks, const struct thread *thread,
                                    struct bytes stack)
{
    struct target *target = walks->target;
    return (unspool_snapshot){
        .size = sizeof(unspool_snapshot),
        .arch = target->arch,
        .space = target->space,
        .registers = &thread->registers,
        .stack = stack.data,
        .stack_size = stack.size,
        .stack_address = thread->registers.value[walks->arch->sp],
        .read = read_for_walk,
        .read_context = target,
        .address_mask = walks->arch->signs_addresses ? walks->address_mask : 0,
    };
}

unspool_frame *us_walk_plainly(struct walks *walks, struct thread *thread, struct bytes stack)
{
    unspool_snapshot snapshot = snapshot_of(walks, thread, stack);
    thread->frames.count = 0;
    thread->shown.end = snapshot.stack_address ? UNSPOOL_END_NONE : UNSPOOL_END_UNAVAILABLE;
    while (!thread->shown.end)
        thread->shown.end = try_walk(walks, thread, &snapshot, MOST_FRAMES);
    return walks->native.items;
}

static void walk_thread(struct walks *walks, struct thread *thread)
{
    struct target *target = walks->target;
    uint64_t sp = thread->registers.value[walks->arch->sp];
    unspool_snapshot snapshot = snapshot_of(walks, thread, us_saved_memory_at(target, sp));
    bool has_registers = register_is_known(&thread->registers, walks->arch->sp) && sp;
    unspool_end end = has_registers ? UNSPOOL_END_NONE : UNSPOOL_END_UNAVAILABLE;
    struct target_runtimes *runtimes = walks->runtimes;
    while (!end) {
        if (runtimes)
            us_begin_language_frames(target, runtimes, thread);
        end = runtimes && runtimes->walker ? try_runtime_walk(walks, thread, &snapshot)
                                           : try_walk(walks, thread, &snapshot, depth_limit(walks));
    }
    if (target->options.flags & UNSPOOL_THREADS_SCAN && !target->pid &&
        !(runtimes && runtimes->walker))
        end = scan_on(walks, thread, &snapshot, end);
    thread->shown.end = end;
    if (runtimes && has_registers && !target->is_out_of_memory)
        us_add_language_frames(target, runtimes, thread, walks->native.items);
    thread->shown.frame_count = thread->frames.count;
    walks->frame_count += thread->frames.count;
    vec_shrink(&thread->frames);
}

static uint64_t find_address_mask(const struct target *target, const struct arch *arch)
{
    uint64_t used = SMALLEST_ADDRESS_MASK | target->highest_address;
    for (size_t i = 0; i < target->threads.count; i++)
        used |= target->threads.items[i].registers.value[arch->sp] & UNTAGGED;
    return (UINT64_MAX >> __builtin_clzll(used)) & arch_word_mask(arch);
}

/* The first walks have opened the binaries that hold runtimes, and these add their frames. */
static void walk_with_runtimes(struct walks *walks)
{
    struct target *target = walks->target;
    struct target_runtimes runtimes = {0};
    if (us_find_runtimes(target, &runtimes)) {
        target->has_walked_live_memory = true;
        if (!target->is_running && us_open_runtimes(target, &runtimes)) {
            walks->runtimes = &runtimes;
            walks->frame_count = walks->step_count = 0;
            walks->scanner = (struct scanner){target, walks->arch, .walker = walks->walker};
            for (size_t i = 0; i < target->threads.count; i++)
                walk_thread(walks, &target->threads.items[i]);
            if (target->options.flags & UNSPOOL_THREADS_GOROUTINES)
                us_add_goroutines(target, &runtimes, walks);
            walks->runtimes = NULL;
        }
    }
    us_close_runtimes(&runtimes);
    free(walks->native.items);
}

void us_walk_threads(struct target *target)
{
    unspool_walker_options options = {sizeof options, CACHE_ENTRIES};
    struct walks walks = {target, us_arch(target->arch),
                          .walker = unspool_walker_new(&options, NULL)};
    if (!allocated(target, walks.walker))
        return;
    walks.scanner = (struct scanner){target, walks.arch, .walker = walks.walker};
    walks.address_mask = find_address_mask(target, walks.arch);
    if (target->lacks_memory_map)
        presume_code_in_gaps(target, walks.address_mask);
    for (size_t i = 0; i < target->threads.count; i++)
        walk_thread(&walks, &target->threads.items[i]);
    walk_with_runtimes(&walks);
    unspool_walker_free(walks.walker);
}
