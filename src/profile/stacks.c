#include "profile/stacks.h"

#include <stdlib.h>

#include "perf/labels.h"
#include "profile/recording.h"
#include "profile/splice.h"
#include "profile/stitch.h"

enum {
    CACHED_RULES = 1 << 16,
    RECENT_PLACES = 1 << 13,
    FRAMES_WITH_NO_STACK = 32, /* Those that the walker allows to leave sp where it was. */
    CACHE_LINE = 64,
    MOST_PREFETCHED = 8 << 10,
};

struct recent_place {
    uint64_t address, key;
    struct place *place;
};

static struct place *place_of(struct stacker *stacker, const struct region *region,
                              uint64_t runtime_address, enum place_kind kind)
{
    struct place *place =
        region ? us_place_in(region, runtime_address, kind, &stacker->places) : NULL;
    stacker->is_out_of_memory |= region && !place;
    return place ? place : &stacker->recording->unmapped[kind];
}

static struct tag_start *choose_tag(void *context, const struct region *region,
                                    uint64_t runtime_address, unspool_address_kind kind)
{
    return &place_of(context, region, runtime_address, (enum place_kind)kind)->tag;
}

bool us_stacker_init(struct stacker *stacker, unspool_recording *recording, bool wants_stacks)
{
    *stacker = (struct stacker){
        .recording = recording,
        .wants_stacks = wants_stacks,
        .walker = unspool_walker_new(
            &(unspool_walker_options){sizeof(unspool_walker_options), CACHED_RULES}, NULL),
        .recent = calloc(RECENT_PLACES, sizeof *stacker->recent),
    };
    if (!stacker->walker || !stacker->recent)
        return false;
    stacker->walker->cache.choose_tag = choose_tag;
    stacker->walker->cache.tag_context = stacker;
    return true;
}

/* ---- Addresses that the kernel recorded ---- */

/* The batch must have room for the frame. */
static unspool_frame *add_recorded(struct stacker *stacker, struct batch *batch,
                                   struct sample *sample, uint64_t address, bool is_kernel,
                                   enum place_kind kind)
{
    const unspool_space *space = is_kernel ? sample->kernel_space : sample->space;
    bool is_return = kind == PLACE_RECORDED_RETURN || kind == PLACE_UNWOUND_RETURN;
    uint64_t key = space->stamp * PLACE_KINDS + kind;
    struct recent_place *recent = &stacker->recent[hash_mix(address + (key << 40)) % RECENT_PLACES];
    if (UNLIKELY(recent->address != address || recent->key != key)) {
        const struct region *region = us_space_region(space, address - is_return);
        if (!region && is_kernel)
            region = &stacker->recording->whole_kernel;
        *recent = (struct recent_place){address, key, place_of(stacker, region, address, kind)};
    }
    batch->has_kernel_frames |= is_kernel;
    sample->kernel_frame_count += is_kernel;
    unspool_frame *frame = &batch->frames.items[batch->frames.count++];
    *frame = (unspool_frame){
        .address = address,
        .tag = recent->place,
        .kind = is_return ? UNSPOOL_ADDRESS_RETURN : UNSPOOL_ADDRESS_PC,
        .method = is_return ? UNSPOOL_METHOD_FRAME_POINTER : UNSPOOL_METHOD_REGISTERS,
    };
    return frame;
}

static void add_chain(struct stacker *stacker, struct batch *batch, struct sample *sample,
                      bool wants_user_frames)
{
    uint64_t context = sample->raw.mode == MISC_MODE_KERNEL ? CONTEXT_KERNEL : CONTEXT_USER;
    size_t depth = 0, total = 0;
    for (struct cursor chain = cursor_over(sample->raw.chain); cursor_left(&chain);) {
        uint64_t address = cursor_u64(&chain);
        total += address < LOWEST_CONTEXT;
        if (address >= LOWEST_CONTEXT) {
            context = address;
            depth = 0;
        } else if (context == CONTEXT_KERNEL || (context == CONTEXT_USER && wants_user_frames)) {
            if (depth == stacker->recording->options.max_frames)
                sample->end = UNSPOOL_END_DEPTH_LIMIT;
            else
                add_recorded(stacker, batch, sample, address, context == CONTEXT_KERNEL,
                             depth++ ? PLACE_RECORDED_RETURN : PLACE_RECORDED_PC);
        }
    }
    if (wants_user_frames && total == sample->raw.leader->longest_chain)
        sample->end = UNSPOOL_END_DEPTH_LIMIT;
}

/* The processor keeps the address of each call that has not returned. */
static void add_call_branches(struct stacker *stacker, struct batch *batch, struct sample *sample)
{
    struct cursor chain = cursor_over(us_user_chain(&sample->raw)),
                  branches = cursor_over(sample->raw.branches);
    struct cursor newest = cursor_at(sample->raw.branches, sizeof(uint64_t));
    uint64_t leaf = cursor_left(&chain)                  ? cursor_u64(&chain)
                    : sample->raw.mode == MISC_MODE_USER ? sample->raw.ip
                                                         : cursor_u64(&newest);
    add_recorded(stacker, batch, sample, leaf, false, PLACE_RECORDED_PC);
    for (size_t depth = 1; cursor_left(&branches) && depth < stacker->recording->options.max_frames;
         depth++) {
        add_recorded(stacker, batch, sample, cursor_u64(&branches), false, PLACE_RECORDED_PC);
        cursor_skip(&branches, BRANCH_SIZE - sizeof(uint64_t));
    }
}

/* ---- Stacks that were unwound before ---- */

static void add_labelled(struct stacker *stacker, struct batch *batch, struct sample *sample,
                         const unspool_frame *labels, bool is_unwound)
{
    enum place_kind kind =
        (enum place_kind)((is_unwound ? PLACE_UNWOUND_PC : PLACE_RECORDED_PC) + labels->kind);
    unspool_frame *frame = add_recorded(stacker, batch, sample, labels->address, false, kind);
    frame->sp = labels->sp;
    frame->method = labels->method;
}

/* Returns whether the frames came from a copy of the stack. */
static bool add_stored(struct stacker *stacker, struct batch *batch, struct sample *sample)
{
    struct cursor chain = cursor_over(us_user_chain(&sample->raw)),
                  labels = cursor_over(sample->raw.labels);
    struct stack_labels stack = us_read_stack_labels(&labels);
    sample->end = stack.end;
    sample->raw.stack_is_full = stack.was_copy_full;
    unspool_frame frame = {0};
    for (size_t depth = 0; cursor_left(&chain); depth++) {
        if (depth == stacker->recording->options.max_frames) {
            sample->end = UNSPOOL_END_DEPTH_LIMIT;
            break;
        }
        frame.address = cursor_u64(&chain);
        us_read_frame_labels(&labels, &frame);
        add_labelled(stacker, batch, sample, &frame, stack.is_unwound);
    }
    return stack.is_unwound;
}

/* Whether these frames are among a link's callers, in order. The kernel's chain may skip some. */
static bool are_callers(const struct link *link, size_t link_count, const unspool_frame *frames,
                        size_t count)
{
    size_t matched = 0;
    while (matched < count && link_count--) {
        link = link->caller;
        matched += link->address == frames[matched].address;
    }
    return matched == count;
}

/* Frames from the kernel's chain, which have no sp, give way. Returns false if memory ran out. */
static bool add_joined(struct stacker *stacker, struct batch *batch, struct sample *sample,
                       size_t user_count)
{
    const unspool_frame *frames = batch->frames.items + batch->frames.count - user_count;
    size_t walked = user_count;
    while (walked > 1 && !frames[walked - 1].sp)
        walked--;
    const struct link *first =
        us_find_link(stacker->recording->links, sample->raw.tid, &frames[walked - 1]);
    size_t count = us_count_to_root(first, stacker->recording->options.max_frames - walked);
    if (!count || !are_callers(first, count, frames + walked, user_count - walked))
        return true;
    batch->frames.count -= user_count - walked;
    if (!vec_reserve(&batch->frames, count))
        return false;
    for (const struct link *link = first->caller; count--; link = link->caller)
        add_labelled(stacker, batch, sample,
                     &(unspool_frame){link->address, link->sp, .kind = link->kind,
                                      .method = UNSPOOL_METHOD_JOINED},
                     true);
    sample->end = UNSPOOL_END_ROOT;
    return true;
}

/* ---- Copies of user stacks ---- */

static void count_walk(unspool_recording_summary *tally, const struct sample *sample,
                       const unspool_frame *frames, size_t count)
{
    bool has_guess = false;
    for (size_t i = 0; i < count; i++)
        has_guess |= frames[i].method == UNSPOOL_METHOD_FRAME_POINTER;
    const struct place *last = count ? frames[count - 1].tag : NULL;
    tally->unwound++;
    tally->ends[sample->end]++;
    tally->guessed += has_guess;
    tally->joined += count && frames[count - 1].method == UNSPOOL_METHOD_JOINED;
    tally->short_copies += sample->end == UNSPOOL_END_STACK_COPY && !sample->raw.stack_is_full;
    tally->missing_files += sample->end == UNSPOOL_END_NO_RULE && last && place_is_in_file(last) &&
                            !last->binary->module && last->binary->trouble;
}

static void add_walk(struct stacker *stacker, struct batch *batch, struct sample *sample,
                     size_t capacity)
{
    const struct raw_sample *raw = &sample->raw;
    unspool_registers registers;
    unspool_snapshot snapshot = {
        .size = sizeof snapshot,
        .arch = us_sample_registers(raw, stacker->recording->machine, &registers),
        .space = sample->space,
        .registers = &registers,
        .stack = raw->stack.data,
        .stack_size = raw->stack.size,
    };
    const struct arch *arch = us_arch(snapshot.arch);
    unspool_frame *frames = batch->frames.items + batch->frames.count;
    size_t count = 0;
    sample->end = UNSPOOL_END_NO_RULE;
    if (arch && (registers.known >> arch->sp & 1)) {
        snapshot.stack_address = registers.value[arch->sp];
        count = unspool_walk(stacker->walker, &snapshot, frames, capacity, &sample->end);
    }
    if (sample->end == UNSPOOL_END_STACK_COPY || sample->end == UNSPOOL_END_OTHER_STACK)
        count = us_splice_chain(stacker->walker, us_user_chain(raw), frames, count,
                                MIN(capacity + raw->chain.size / sizeof(uint64_t),
                                    stacker->recording->options.max_frames),
                                &sample->end);
    batch->frames.count += count;
}

/* A walk's loads each wait for the one before, so they must find the copy in the cache. */
static void prefetch_walk(const struct stacker *stacker, const struct sample *sample)
{
    const struct raw_sample *raw = &sample->raw;
    if (raw->stack.size)
        us_cache_prefetch(&stacker->walker->cache, sample->space, raw->ip);
    for (size_t i = 0; i < raw->registers.size; i += CACHE_LINE)
        __builtin_prefetch(raw->registers.data + i);
    for (size_t i = 0; i < MIN(raw->stack.size, MOST_PREFETCHED); i += CACHE_LINE)
        __builtin_prefetch(raw->stack.data + i);
}

static bool add_stack(struct stacker *stacker, struct batch *batch, struct sample *sample)
{
    const struct raw_sample *raw = &sample->raw;
    bool has_stack = stacker->wants_stacks && event_has_stacks(raw->leader);
    bool has_copy = has_stack && event_copies_stack(raw->leader) && raw->register_abi;
    size_t deepest = MIN(stacker->recording->options.max_frames,
                         raw->stack.size / sizeof(uint32_t) + FRAMES_WITH_NO_STACK);
    if (!vec_reserve(&batch->frames, raw->chain.size / sizeof(uint64_t) +
                                         raw->branches.size / BRANCH_SIZE + deepest + 1))
        return false;

    sample->first_frame = batch->frames.count;
    sample->end = UNSPOOL_END_NONE;
    bool has_labels = has_stack && !has_copy && raw->labels.size;
    bool has_branches =
        has_stack && !has_copy && raw->branches.size && event_has_call_branches(raw->leader);
    if (has_stack)
        add_chain(stacker, batch, sample, !has_copy && !has_labels && !has_branches);
    size_t first_user_frame = batch->frames.count;
    if (has_copy)
        add_walk(stacker, batch, sample, deepest);
    else if (has_branches)
        add_call_branches(stacker, batch, sample);
    if (has_copy || (has_labels && add_stored(stacker, batch, sample))) {
        size_t count = batch->frames.count - first_user_frame;
        if (stacker->recording->links && sample->end == UNSPOOL_END_STACK_COPY && count &&
            !add_joined(stacker, batch, sample, count))
            return false;
        count_walk(&stacker->tally, sample, batch->frames.items + first_user_frame,
                   batch->frames.count - first_user_frame);
    }
    if (batch->frames.count == sample->first_frame)
        add_recorded(stacker, batch, sample, raw->ip, raw->mode == MISC_MODE_KERNEL,
                     has_stack ? PLACE_RECORDED_PC : PLACE_LONE_PC);
    sample->frame_count = batch->frames.count - sample->first_frame;
    return true;
}

bool us_stacker_unwind(struct stacker *stacker, struct batch *batch)
{
    for (size_t i = 0; i < batch->samples.count; i++) {
        if (i + 1 < batch->samples.count && stacker->wants_stacks)
            prefetch_walk(stacker, &batch->samples.items[i + 1]);
        if (!add_stack(stacker, batch, &batch->samples.items[i]))
            return false;
    }
    if (stacker->recording->processes.jit_logs.guests.count)
        us_narrow_to_guests(batch);
    stacker->tally.samples += batch->samples.count;
    return !stacker->is_out_of_memory;
}

void us_stacker_finish(struct stacker *stacker)
{
    unspool_recording_summary *sum = &stacker->recording->summary;
    const unspool_recording_summary *tally = &stacker->tally;
    sum->samples += tally->samples;
    sum->unwound += tally->unwound;
    for (size_t i = 0; i < COUNT_OF(sum->ends); i++)
        sum->ends[i] += tally->ends[i];
    sum->short_copies += tally->short_copies;
    sum->missing_files += tally->missing_files;
    sum->guessed += tally->guessed;
    sum->joined += tally->joined;

    unspool_walker_free(stacker->walker);
    free(stacker->recent);
    us_arena_free(&stacker->places);
}
