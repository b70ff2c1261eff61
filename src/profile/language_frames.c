#include "profile/language_frames.h"

#include <stdlib.h>

#include "base/posix/clock.h"
#include "base/sort.h"
#include "profile/profiler.h"

struct placed_frame {
    uint64_t native_index;
    struct language_location *location;
    bool may_be_stale;
};

void us_language_finder_free(struct language_finder *finder)
{
    us_runtime_stack_free(&finder->stack);
    free(finder->placed.items);
    free(finder->merged.items);
    *finder = (struct language_finder){0};
}

/* ---- A sample's memory ---- */

struct sampled_memory {
    const struct capture *capture;
    const struct process_runtime *runtime;
};

static bool read_captured(void *context, uint64_t address, void *out, size_t size)
{
    const struct capture *capture = ((const struct sampled_memory *)context)->capture;
    const struct arch *arch = capture->stack.size ? us_arch(capture->arch) : NULL;
    if (arch) {
        struct cursor stack =
            cursor_at(capture->stack, address - capture->registers.value[arch->sp]);
        cursor_copy(&stack, out, size);
        if (!stack.failed)
            return true;
    }
    return us_copy_from_pieces(capture->pieces, address, out, size);
}

static bool read_live(void *context, uint64_t address, void *out, size_t size)
{
    return us_read_runtime_memory(((const struct sampled_memory *)context)->runtime, address, out,
                                  size);
}

static struct runtime_memory memory_of(struct sampled_memory *sampled)
{
    return (struct runtime_memory){read_captured, sampled->runtime->memory >= 0 ? read_live : NULL,
                                   sampled};
}

static bool teach(struct process_runtime *runtime, const struct capture *capture)
{
    void *state = us_enter_runtime(runtime);
    if (!state)
        return false;
    struct sampled_memory sampled = {capture, runtime};
    struct runtime_memory memory = memory_of(&sampled);
    bool has_memory = runtime->runtime->learn(state, &memory);
    us_leave_runtime(runtime);
    return has_memory;
}

bool us_teach_runtimes(struct profiler *profiler, struct batch *batch)
{
    for (size_t i = 0; i < batch->samples.count; i++) {
        for (struct process_runtime *runtime = batch->samples.items[i].runtimes; runtime;
             runtime = runtime->next) {
            if (!runtime->runtime->learn)
                continue;
            struct capture capture;
            bool is_unpacked = profiler->source->unpack(profiler->source, batch, i, 1, &capture);
            batch->frames.count = 0;
            if (!is_unpacked || (has_captured_memory(&capture) && !teach(runtime, &capture)))
                return false;
        }
    }
    return true;
}

/* ---- Asking the runtimes ---- */

static uint64_t key_of_frames(const struct language_frame *frames, size_t count)
{
    uint64_t key = 0;
    for (size_t i = 0; i < count; i++)
        key = hash_mix(
            hash_mix(hash_mix(key + (uintptr_t)frames[i].function) + (uintptr_t)frames[i].file) +
            frames[i].line);
    return key;
}

static struct language_location *location_of(struct process_runtime *runtime,
                                             const struct language_frame *frames, size_t count)
{
    uint64_t key = key_of_frames(frames, count);
    struct language_location *location = us_map_get(&runtime->locations, key);
    if (location)
        return location;
    location =
        us_location_of_language_frames(runtime->host->binaries, runtime->language, frames, count);
    return location && us_map_put(&runtime->locations, key, location) ? location : NULL;
}

static bool enter(struct language_finder *finder, const struct sample *sample,
                  struct sampled_memory *sampled, struct process_runtime *runtime)
{
    struct runtime_stack *stack = &finder->stack;
    stack->memory = memory_of(sampled);
    stack->space = sample->space;
    stack->registers = &sampled->capture->registers;
    stack->thread_id = (uint32_t)sample->tid;
    stack->is_sample = true;
    stack->time = sample->time + runtime->host->binaries->source->origin.clock_shift;
    stack->time_now = monotonic_time();
    stack->read_clock = monotonic_time;
    bool is_entered = us_enter_runtime(runtime);
    stack->is_out_of_memory |= !is_entered;
    return is_entered;
}

/* Gives the runtime's frames their locations, as its strings are safe only under its lock. */
static void leave(struct language_finder *finder, struct process_runtime *runtime)
{
    struct runtime_stack *stack = &finder->stack;
    const struct language_frame *frames = stack->frames.items;
    for (size_t first = 0, end; first < stack->frames.count; first = end) {
        struct placed_frame placed = {.native_index = frames[first].native_index};
        end = first;
        do
            placed.may_be_stale |= frames[end].may_be_stale;
        while (frames[end++].is_inlined && end < stack->frames.count);
        placed.location = location_of(runtime, frames + first, end - first);
        stack->is_out_of_memory |= !placed.location || !vec_push(&finder->placed, placed);
    }
    stack->frames.count = 0;
    us_leave_runtime(runtime);
}

bool us_walk_in_runtime(struct language_finder *finder, struct sample *sample,
                        const struct capture *capture, unspool_walker *walker,
                        const unspool_snapshot *snapshot, unspool_frame *frames, size_t *count)
{
    struct process_runtime *runtime = sample->runtimes;
    while (runtime && !runtime->runtime->walk)
        runtime = runtime->next;
    struct sampled_memory sampled = {capture, runtime};
    if (!runtime || !enter(finder, sample, &sampled, runtime))
        return false;
    finder->stack.native = NULL;
    finder->stack.native_count = 0;
    *count = runtime->runtime->walk(runtime->state, &finder->stack, walker, snapshot, frames,
                                    *count, &sample->end);
    leave(finder, runtime);
    return true;
}

/* ---- Steps ---- */

/* Adds steps for the native frames from `*next` up to `end`. */
static bool add_native_steps(const struct runtime_stack *stack, struct batch *batch, size_t *next,
                             size_t end)
{
    for (size_t first = *next; *next < end; ++*next) {
        uint8_t role = *next < stack->roles.count ? stack->roles.items[*next] : NATIVE_SHOWN;
        struct language_step *last =
            *next > first ? &batch->language_steps.items[batch->language_steps.count - 1] : NULL;
        if (last && last->role == role)
            last->native_count++;
        else if (!vec_push(&batch->language_steps, (struct language_step){NULL, 1, .role = role}))
            return false;
    }
    return true;
}

static bool add_steps(const struct language_finder *finder, struct batch *batch,
                      struct sample *sample)
{
    const struct runtime_stack *stack = &finder->stack;
    size_t next = 0, first_step = batch->language_steps.count;
    for (size_t i = 0; i < finder->placed.count; i++) {
        const struct placed_frame *placed = &finder->placed.items[i];
        struct language_step step = {placed->location, .may_be_stale = placed->may_be_stale};
        if (!add_native_steps(stack, batch, &next,
                              (size_t)MIN(placed->native_index, stack->native_count)) ||
            !vec_push(&batch->language_steps, step))
            return false;
    }
    bool is_done =
        add_native_steps(stack, batch, &next, MIN(stack->roles.count, stack->native_count));
    sample->first_step = (uint32_t)first_step;
    sample->step_count = (uint32_t)(batch->language_steps.count - first_step);
    return is_done;
}

bool us_find_language_steps(struct language_finder *finder, struct batch *batch,
                            struct sample *sample, const struct capture *capture)
{
    struct runtime_stack *stack = &finder->stack;
    size_t first = sample->first_frame + sample->kernel_frame_count;
    stack->native = batch->frames.items + first;
    stack->native_count = batch->frames.count - first;
    stack->end = sample->end;
    bool has_stack = stack->native_count && sample->end != UNSPOOL_END_NO_USER_STACK;
    for (struct process_runtime *runtime = sample->runtimes; runtime && has_stack;
         runtime = runtime->next) {
        struct sampled_memory sampled = {capture, runtime};
        if (!runtime->runtime->find_frames || !enter(finder, sample, &sampled, runtime))
            continue;
        size_t earlier_count = finder->placed.count;
        runtime->runtime->find_frames(runtime->state, stack);
        leave(finder, runtime);
        if (earlier_count && finder->placed.count > earlier_count)
            stack->is_out_of_memory |= !us_sort_by_key(finder->placed.items, finder->placed.count,
                                                       sizeof *finder->placed.items);
    }
    sample->end = stack->end;
    bool is_done = !stack->is_out_of_memory &&
                   (!has_stack || !finder->placed.count || add_steps(finder, batch, sample));
    clear_runtime_stack(stack);
    finder->placed.count = 0;
    return is_done;
}

/* ---- Merging ---- */

static bool add_frame(struct language_finder *finder, struct language_location *location,
                      bool may_be_stale)
{
    uint8_t method = may_be_stale ? UNSPOOL_METHOD_RUNTIME_UNSURE : UNSPOOL_METHOD_RUNTIME;
    return location &&
           vec_push(&finder->merged, (unspool_frame){.tag = location, .method = method});
}

/* Whether the next frame of a language, towards the root, is sure or absent. */
static bool ends_stale_run(const struct language_step *step, const struct language_step *end)
{
    while (++step < end && !step->location)
        continue;
    return step == end || !step->may_be_stale;
}

/* Fills `finder->merged`. With --max-stack, steps may ask for more frames than there are. */
static bool merge(struct language_finder *finder, struct profiler *profiler,
                  const struct language_step *step, const struct language_step *end,
                  const unspool_frame *native, size_t left)
{
    bool shows_internals = profiler->options.flags & UNSPOOL_RECORDING_RUNTIME_FRAMES;
    finder->merged.count = 0;
    for (bool is_cut = false; step < end || left; step++) {
        struct language_step rest = {NULL, (uint32_t)left, .role = NATIVE_SHOWN};
        const struct language_step *now = step < end ? step : &rest;
        if (now->location && !is_cut && !add_frame(finder, now->location, now->may_be_stale))
            return false;
        if (now->location && now->may_be_stale && ends_stale_run(step, end) &&
            !add_frame(finder, us_stale_marker(&profiler->binaries, now->location->location.binary),
                       true))
            return false;
        size_t count = MIN(now->native_count, left);
        is_cut |= count < now->native_count;
        if (count &&
            (now->role == NATIVE_SHOWN || (now->role == NATIVE_INTERNAL && shows_internals))) {
            if (!vec_reserve(&finder->merged, count))
                return false;
            memcpy(finder->merged.items + finder->merged.count, native, count * sizeof *native);
            finder->merged.count += count;
        }
        native += count;
        left -= count;
    }
    return true;
}

bool us_merge_language_frames(struct language_finder *finder, struct profiler *profiler,
                              struct batch *batch, struct sample *sample)
{
    size_t first = sample->first_frame + sample->kernel_frame_count;
    const struct language_step *steps = steps_of_sample(batch, sample);
    if (!merge(finder, profiler, steps, steps + sample->step_count, batch->frames.items + first,
               batch->frames.count - first))
        return false;
    size_t count = MIN(finder->merged.count, profiler->options.max_frames);
    if (!count)
        return true;
    if (count < finder->merged.count)
        sample->end = UNSPOOL_END_DEPTH_LIMIT;
    batch->frames.count = first;
    if (!vec_reserve(&batch->frames, count))
        return false;
    memcpy(batch->frames.items + first, finder->merged.items, count * sizeof *finder->merged.items);
    batch->frames.count += count;
    return true;
}
