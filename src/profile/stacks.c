#include "profile/stacks.h"

#include <stdlib.h>

#include "profile/freed_stacks.h"
#include "profile/skid.h"
#include "profile/splice.h"
#include "profile/stitch.h"
#include "profile/wakers.h"
#include "runtimes/python/python.h"

enum {
    /* A large cache costs a brief recording a tenth of its time, just to clear the pages. */
    FIRST_CACHED_RULES = 1 << 13,
    MOST_CACHED_RULES = 1 << 16,
    RECENT_LOCATIONS = 1 << 13,
    FRAMES_WITH_NO_STACK = 32, /* How many frames the walker allows to leave sp where it was. */
    MOST_PREFETCHED = 8 << 10,
    PREFETCHED_PAST_REACH = 512, /* This covers the registers too. */
};

struct recent_location {
    uint64_t address, key;
    struct location *location;
};

static struct location *location_of(struct unwinder *unwinder, const struct region *region,
                                    uint64_t runtime_address, enum location_kind kind)
{
    struct profiler *profiler = unwinder->profiler;
    struct location *location =
        region ? us_location_in(&profiler->binaries, region, runtime_address, kind) : NULL;
    unwinder->is_out_of_memory |= region && !location;
    return location ? location : &profiler->unmapped[kind];
}

static struct tag_start *choose_tag(void *context, const struct region *region,
                                    uint64_t runtime_address, unspool_address_kind kind)
{
    if (region && region->has_debug_file)
        ((struct binary *)region->tag)->was_walked = true;
    return &location_of(context, region, runtime_address, (enum location_kind)kind)->tag;
}

/* Returns false if memory ran out. */
static bool replace_walker(struct unwinder *unwinder, size_t cached_rules)
{
    unspool_walker_free(unwinder->walker);
    unspool_walker_options options = {sizeof options, cached_rules};
    unspool_walker *walker = unwinder->walker = unspool_walker_new(&options, NULL);
    if (!walker)
        return false;
    walker->reads_only_stacks = true;
    walker->cache.choose_tag = choose_tag;
    walker->cache.tag_context = unwinder;
    return true;
}

/* Returns false if memory ran out. */
static bool prepare_caches(struct unwinder *unwinder)
{
    if (!unwinder->recent &&
        !(unwinder->recent = calloc(RECENT_LOCATIONS, sizeof *unwinder->recent)))
        return false;
    if (!unwinder->walker)
        return replace_walker(unwinder, FIRST_CACHED_RULES);
    const struct rule_cache *cache = &unwinder->walker->cache;
    bool is_outgrown =
        cache->capacity < MOST_CACHED_RULES && cache->insertions > cache->capacity / 4;
    return !is_outgrown || replace_walker(unwinder, MOST_CACHED_RULES);
}

void us_unwinder_clear_caches(struct unwinder *unwinder)
{
    unspool_walker_free(unwinder->walker);
    free(unwinder->recent);
    free(unwinder->skid_cache);
    us_language_finder_free(&unwinder->languages);
    unwinder->skid_cache = NULL;
    unwinder->walker = NULL;
    unwinder->recent = NULL;
}

/* ---- Frames that need no walk ---- */

/* `pc_kind` is the kind of location for a frame that is not a return address. */
static void locate_frames(struct unwinder *unwinder, const struct sample *sample, bool is_kernel,
                          enum location_kind pc_kind, unspool_frame *frames, size_t count)
{
    const unspool_space *space = is_kernel ? sample->kernel_space : sample->space;
    for (unspool_frame *frame = frames; frame < frames + count; frame++) {
        enum location_kind kind = (enum location_kind)(pc_kind + frame->kind);
        uint64_t address = frame->address, key = space->stamp * LOCATION_KINDS + kind;
        struct recent_location *recent =
            &unwinder->recent[hash_mix(address + (key << 40)) % RECENT_LOCATIONS];
        if (UNLIKELY(recent->address != address || recent->key != key)) {
            const struct region *region =
                us_space_region(space, address - (frame->kind == UNSPOOL_ADDRESS_RETURN));
            if (!region && is_kernel)
                region = &unwinder->profiler->whole_kernel;
            *recent = (struct recent_location){address, key,
                                               location_of(unwinder, region, address, kind)};
        }
        frame->tag = recent->location;
    }
}

/* A sample with no frames still has its own address. Returns false if memory ran out. */
static bool add_lone_frame(struct unwinder *unwinder, struct batch *batch, struct sample *sample,
                           const struct capture *capture)
{
    enum location_kind kind = capture->has_stack ? LOCATION_RECORDED_PC : LOCATION_LONE_PC;
    unspool_frame frame = {.address = sample->pc, .tag = &unwinder->profiler->unmapped[kind]};
    sample->kernel_frame_count = capture->is_in_kernel;
    if (!capture->is_in_virtual_machine)
        locate_frames(unwinder, sample, capture->is_in_kernel, kind, &frame, 1);
    return vec_push(&batch->frames, frame);
}

/* ---- Copies of user stacks ---- */

/* `reach` says how much of a stack to prefetch. It grows at once, and shrinks slowly. */
static void note_reach(struct unwinder *unwinder, const unspool_frame *frames, size_t count)
{
    uint64_t depth = count ? frames[count - 1].sp - frames[0].sp : 0;
    unwinder->reach =
        MAX(unwinder->reach - unwinder->reach / 16, (size_t)MIN(depth, MOST_PREFETCHED));
}

/* Returns false if memory ran out. */
static bool add_walk(struct unwinder *unwinder, struct batch *batch, struct sample *sample,
                     const struct capture *capture)
{
    size_t max_frames = unwinder->profiler->options.max_frames;
    size_t most_walked =
        MIN(max_frames, size_of_copy(capture) / sizeof(uint32_t) + FRAMES_WITH_NO_STACK);
    size_t most =
        MIN(max_frames, most_walked + capture->frame_pointer_chain.size / sizeof(uint64_t));
    if (!vec_reserve(&batch->frames, most))
        return false;

    const struct arch *arch = us_arch(capture->arch);
    unspool_frame *frames = batch->frames.items + batch->frames.count;
    size_t count = 0;
    sample->end = UNSPOOL_END_NO_RULE;
    if (arch && (capture->registers.known >> arch->sp & 1)) {
        unspool_snapshot snapshot = {
            .size = sizeof snapshot,
            .arch = capture->arch,
            .space = sample->space,
            .registers = &capture->registers,
            .stack = capture->stack.data,
            .stack_size = capture->stack.size,
            .stack_address = capture->registers.value[arch->sp],
        };
        unwinder->piece_reader = (struct piece_reader){capture->pieces, unwinder->walker};
        if (capture->pieces.count && !capture->stack.size)
            us_read_from_pieces(&unwinder->piece_reader, &snapshot, snapshot.stack_address);
        count = most_walked;
        if (UNLIKELY(sample->runtimes) &&
            us_walk_in_runtime(&unwinder->languages, sample, capture, unwinder->walker, &snapshot,
                               frames, &count)) {
            locate_frames(unwinder, sample, false, LOCATION_UNWOUND_PC, frames, count);
        } else if (UNLIKELY(capture->has_skid)) {
            if (!unwinder->skid_cache && !(unwinder->skid_cache = us_skid_cache_new()))
                return false;
            /* The kernel starts its own chain from the registers of the interrupt. */
            struct cursor chain = cursor_over(capture->frame_pointer_chain);
            count = us_walk_with_skid(unwinder->walker, unwinder->skid_cache, &snapshot,
                                      cursor_u64(&chain), frames, most_walked, &sample->end);
        } else {
            count = unspool_walk(unwinder->walker, &snapshot, frames, most_walked, &sample->end);
        }
    }
    if (sample->end == UNSPOOL_END_STACK_COPY || sample->end == UNSPOOL_END_OTHER_STACK)
        count = us_splice_chain(unwinder->walker, capture->frame_pointer_chain, frames, count, most,
                                &sample->end);
    batch->frames.count += count;
    note_reach(unwinder, frames, count);
    return true;
}

/* Continues a cut stack with the frames of other samples. Returns false if memory ran out. */
static bool add_joined(struct unwinder *unwinder, struct batch *batch, struct sample *sample,
                       size_t first_user_frame)
{
    const struct profiler *profiler = unwinder->profiler;
    struct joint joint =
        us_find_joint(profiler->caller_links, sample->tid, batch->frames.items + first_user_frame,
                      batch->frames.count - first_user_frame, profiler->options.max_frames);
    if (!joint.joined_count)
        return true;
    batch->frames.count = first_user_frame + joint.kept_count;
    if (!vec_reserve(&batch->frames, joint.joined_count))
        return false;
    unspool_frame *joined = batch->frames.items + batch->frames.count;
    us_copy_joined_frames(&joint, joined);
    locate_frames(unwinder, sample, false, LOCATION_UNWOUND_PC, joined, joint.joined_count);
    batch->frames.count += joint.joined_count;
    sample->end = UNSPOOL_END_ROOT;
    return true;
}

static void count_walk(unspool_recording_summary *counts, const struct sample *sample,
                       const unspool_frame *frames, size_t count)
{
    uint64_t methods = 0;
    for (size_t i = 0; i < count; i++)
        methods |= bit_of_method(&frames[i]);
    const struct location *last = count ? frames[count - 1].tag : NULL;
    counts->unwound++;
    counts->ends[sample->end]++;
    counts->guessed += (methods & GUESSED_METHODS) != 0;
    counts->joined += count && frames[count - 1].method == UNSPOOL_METHOD_JOINED;
    counts->short_copies += sample->end == UNSPOOL_END_STACK_COPY && !sample->was_copy_full;
    if (sample->end == UNSPOOL_END_NO_RULE && last && location_is_in_file(last) &&
        !binary_module(last->binary) && last->binary->trouble) {
        counts->missing_files++;
        last->binary->was_missed = true;
    }
}

static void count_span(unspool_recording_summary *counts, const struct sample *sample)
{
    counts->state_times[sample->state] += sample->weights[WEIGHT_OWN];
    if (sample->end == UNSPOOL_END_UNAVAILABLE)
        counts->time_without_stack += sample->weights[WEIGHT_OWN];
}

/* ---- Languages ---- */

static void note_named_code(const struct batch *batch, const struct sample *sample)
{
    const struct language_step *step = steps_of_sample(batch, sample),
                               *end = step + sample->step_count;
    size_t index = sample->first_frame + sample->kernel_frame_count;
    for (; step < end && index < batch->frames.count; index += step++->native_count) {
        if (!step->native_count || step->role != NATIVE_REPLACED)
            continue;
        struct binary *binary = ((const struct location *)batch->frames.items[index].tag)->binary;
        if (binary && binary->kind == BINARY_ANONYMOUS && !binary->is_named_by_runtime)
            binary->is_named_by_runtime = true;
        return;
    }
}

/* Returns false if memory ran out. */
static bool add_language_frames(struct unwinder *unwinder, struct batch *batch,
                                struct sample *sample, const struct sink *sink)
{
    unspool_recording_summary *counts = &unwinder->counts;
    const struct language_step *steps = steps_of_sample(batch, sample);
    const struct language_location *outermost = NULL;
    bool may_be_stale = false;
    for (size_t i = 0; i < sample->step_count; i++) {
        may_be_stale |= steps[i].may_be_stale;
        outermost = steps[i].location ? steps[i].location : outermost;
    }
    counts->with_python += outermost && strcmp(outermost->location.binary->path, PYTHON_NAME) == 0;
    note_named_code(batch, sample);
    counts->with_language++;
    counts->stale += may_be_stale;
    if (sink->keeps_steps)
        return true;
    counts->ends[sample->end]--; /* The added frames may take it past the limit. */
    bool is_merged =
        us_merge_language_frames(&unwinder->languages, unwinder->profiler, batch, sample);
    counts->ends[sample->end]++;
    return is_merged;
}

/* ---- Whole batches ---- */

/* Returns false if memory ran out. */
static bool add_stack(struct unwinder *unwinder, struct batch *batch, size_t index,
                      const struct sink *sink)
{
    const struct profiler *profiler = unwinder->profiler;
    size_t max_frames = sink->skips_stacks ? 0 : profiler->options.max_frames;
    struct sample *sample = &batch->samples.items[index];
    struct capture capture;
    sample->first_frame = batch->frames.count;
    /* Every sample gets a frame. With room for it, the array is never NULL. */
    if (!vec_reserve(&batch->frames, 1) ||
        !profiler->source->unpack(profiler->source, batch, index, max_frames, &capture))
        return false;
    sample->kernel_frame_count = capture.kernel_frame_count;
    sample->end = capture.end;
    sample->was_copy_full = capture.was_copy_full;

    size_t first_user_frame = sample->first_frame + capture.kernel_frame_count;
    if (capture.kernel_frame_count)
        locate_frames(unwinder, sample, true, LOCATION_RECORDED_PC,
                      batch->frames.items + sample->first_frame, capture.kernel_frame_count);
    if (batch->frames.count > first_user_frame)
        locate_frames(unwinder, sample, false,
                      capture.is_unwound ? LOCATION_UNWOUND_PC : LOCATION_RECORDED_PC,
                      batch->frames.items + first_user_frame,
                      batch->frames.count - first_user_frame);

    if (capture.has_copy && !add_walk(unwinder, batch, sample, &capture))
        return false;
    if (capture.is_in_kernel)
        us_check_user_stack(batch, sample, &capture, first_user_frame);
    if (UNLIKELY(sample->runtimes) && has_captured_memory(&capture) &&
        !us_find_language_steps(&unwinder->languages, batch, sample, &capture))
        return false;
    if (UNLIKELY(sample->end == UNSPOOL_END_NO_USER_STACK ||
                 sample->end == UNSPOOL_END_UNAVAILABLE)) {
        unwinder->counts.ends[sample->end]++;
    } else if (capture.has_copy || capture.is_unwound) {
        if (profiler->caller_links && sample->end == UNSPOOL_END_STACK_COPY &&
            !sample->step_count && !add_joined(unwinder, batch, sample, first_user_frame))
            return false;
        count_walk(&unwinder->counts, sample, batch->frames.items + first_user_frame,
                   batch->frames.count - first_user_frame);
        if (UNLIKELY(sample->step_count) && !add_language_frames(unwinder, batch, sample, sink))
            return false;
    }
    if (batch->frames.count == sample->first_frame &&
        !add_lone_frame(unwinder, batch, sample, &capture))
        return false;
    sample->frame_count = batch->frames.count - sample->first_frame;
    batch->needs_kernel_names |= sample->kernel_frame_count > 0;
    if (UNLIKELY(sample->is_span))
        count_span(&unwinder->counts, sample);
    return true;
}

/*
 * Each load of a walk waits for the one before, so the stack's copy must be in the cache. It is
 * used once, and must not push the rules and the names out.
 */
static void prefetch_walk(const struct unwinder *unwinder, const struct sample *sample)
{
    if (sample->walk_input.size)
        us_cache_prefetch(&unwinder->walker->cache, sample->space, sample->pc);
    const uint8_t *data = sample->walk_input.data;
    size_t size = MIN(sample->walk_input.size, unwinder->reach + PREFETCHED_PAST_REACH);
    for (size_t i = 0; i < size; i += CACHE_LINE)
        __builtin_prefetch(data + i, 0, 0);
}

bool us_unwind_batch(struct unwinder *unwinder, struct batch *batch, const struct sink *sink)
{
    if (!prepare_caches(unwinder))
        return false;
    for (size_t i = 0; i < batch->samples.count; i++) {
        if (i + 1 < batch->samples.count && !sink->skips_stacks)
            prefetch_walk(unwinder, &batch->samples.items[i + 1]);
        if (!add_stack(unwinder, batch, i, sink))
            return false;
    }
    size_t count_with_wakers = batch->samples.count;
    if (unwinder->profiler->wakers && !us_join_wakers(unwinder->profiler, batch))
        return false;
    unwinder->counts.samples += count_with_wakers - batch->samples.count;
    if (unwinder->profiler->processes.jit_logs.guests.count)
        us_narrow_to_guests(batch);
    unwinder->counts.samples += batch->samples.count;
    return !unwinder->is_out_of_memory;
}

void us_unwinder_report(struct unwinder *unwinder, unspool_recording_summary *summary)
{
    const unspool_recording_summary *counts = &unwinder->counts;
    summary->samples += counts->samples;
    summary->unwound += counts->unwound;
    for (size_t i = 0; i < COUNT_OF(summary->ends); i++)
        summary->ends[i] += counts->ends[i];
    summary->short_copies += counts->short_copies;
    summary->missing_files += counts->missing_files;
    summary->guessed += counts->guessed;
    summary->joined += counts->joined;
    for (size_t i = 0; i < STATE_COUNT; i++)
        summary->state_times[i] += counts->state_times[i];
    summary->time_without_stack += counts->time_without_stack;
    summary->with_language += counts->with_language;
    summary->with_python += counts->with_python;
    summary->stale += counts->stale;
    unwinder->counts = (unspool_recording_summary){0};
}
