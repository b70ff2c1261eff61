/* What `unspool stack` need not print twice: cycles within a stack, and stacks that are equal. */
#include <stdlib.h>
#include <string.h>

#include "stack.h"

enum {
    LONGEST_CYCLE = 256,
    FEWEST_REPEATS = 2,
    FEWEST_FOLDED_FRAMES = 24, /* Less than a screenful reads better in full. */
};

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static int compare_sources(const unspool_source_frame *left, const unspool_source_frame *right)
{
    int order = compare_numbers(left->line, right->line);
    order = order ? order : compare_texts(left->function, right->function);
    return order ? order : compare_texts(left->file, right->file);
}

/* An address does not tell a language's frames apart, so their sources count too. */
static int compare_frames(const unspool_thread_frame *left, const unspool_thread_frame *right)
{
    int order = compare_numbers(left->address, right->address);
    order = order ? order : compare_numbers(left->method, right->method);
    order = order ? order : compare_numbers(left->source_count, right->source_count);
    for (uint32_t i = 0; !order && left->sources != right->sources && i < left->source_count; i++)
        order = compare_sources(&left->sources[i], &right->sources[i]);
    return order;
}

/* ---- Cycles ---- */

static size_t count_repeats(const unspool_thread *thread, size_t depth, size_t period)
{
    size_t next = depth + period;
    while (next < thread->frame_count &&
           compare_frames(unspool_thread_frame_at(thread, next - period),
                          unspool_thread_frame_at(thread, next)) == 0)
        next++;
    return (next - depth) / period - 1;
}

struct cycle find_cycle(const unspool_thread *thread, size_t depth)
{
    size_t left = thread->frame_count - depth;
    struct cycle best = {1, 0};
    for (size_t period = 1; period <= LONGEST_CYCLE; period++) {
        size_t folded = best.period * best.repeats;
        if (left < period * (1 + FEWEST_REPEATS) || left < period + FEWEST_FOLDED_FRAMES)
            break;
        /* Such a period would only find the same run again. */
        if (period % best.period == 0 && period <= folded)
            continue;
        size_t repeats = count_repeats(thread, depth, period);
        if (repeats >= FEWEST_REPEATS && repeats * period >= FEWEST_FOLDED_FRAMES &&
            repeats * period > folded)
            best = (struct cycle){period, repeats};
    }
    return best;
}

/* ---- Groups ---- */

static int compare_stacks(const unspool_thread *left, const unspool_thread *right)
{
    int order = compare_numbers(left->frame_count, right->frame_count);
    order = order ? order : compare_numbers(left->end, right->end);
    order = order ? order : compare_texts(left->crash, right->crash);
    order = order ? order : compare_texts(left->remark, right->remark);
    order = order ? order : compare_texts(left->state, right->state);
    order = order ? order : compare_texts(left->wait_reason, right->wait_reason);
    order = order ? order : compare_sources(&left->creator, &right->creator);
    for (size_t depth = 0; !order && depth < left->frame_count; depth++)
        order = compare_frames(unspool_thread_frame_at(left, depth),
                               unspool_thread_frame_at(right, depth));
    return order;
}

static int compare_members(const void *left_entry, const void *right_entry)
{
    const struct group_member *left = *(struct group_member *const *)left_entry;
    const struct group_member *right = *(struct group_member *const *)right_entry;
    int order = compare_stacks(left->thread, right->thread);
    return order ? order : (left > right) - (left < right);
}

bool group_threads(struct group_member *members, size_t count)
{
    struct group_member **sorted = calloc(count + 1, sizeof(struct group_member *));
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &members[i];
    qsort(sorted, count, sizeof(struct group_member *), compare_members);
    for (size_t i = 0, first = 0; i < count; i++) {
        if (i && compare_stacks(sorted[i - 1]->thread, sorted[i]->thread) == 0)
            sorted[i - 1]->next = sorted[i];
        else
            first = i;
        sorted[first]->group_size++;
    }
    free(sorted);
    return true;
}
