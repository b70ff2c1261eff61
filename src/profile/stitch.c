#include "profile/stitch.h"

#include <stdlib.h>

#define NO_WAY_TO_ROOT UINT32_MAX

struct caller_link {
    uint64_t address, sp;
    struct caller_link *caller; /* NULL if no sample shows one. */
    uint32_t callers_to_root;   /* Once it is measured. NO_WAY_TO_ROOT if samples show none. */
    uint8_t kind;
    bool is_measured;
    bool is_root;
    bool is_disputed; /* Samples show different callers. */
};

struct caller_links {
    struct map by_frame;
    struct arena arena;
};

static uint64_t key_of(int32_t tid, const unspool_frame *frame)
{
    return hash_mix(hash_mix(hash_mix((uint32_t)tid) ^ frame->address) ^ frame->sp);
}

/* ---- Joining ---- */

/* Whether these frames are among a link's callers, in order. Frame pointers may skip some. */
static bool are_callers(const struct caller_link *link, size_t link_count,
                        const unspool_frame *frames, size_t count)
{
    size_t matched = 0;
    while (matched < count && link_count--) {
        link = link->caller;
        matched += link->address == frames[matched].address;
    }
    return matched == count;
}

struct joint us_find_joint(const struct caller_links *links, int32_t tid,
                           const unspool_frame *frames, size_t count, size_t max_frames)
{
    if (!count)
        return (struct joint){0};
    /* Frames from the kernel's chain have no sp, and are replaced by the joined ones. */
    size_t walked = count;
    while (walked > 1 && !frames[walked - 1].sp)
        walked--;
    const unspool_frame *last = &frames[walked - 1];
    const struct caller_link *link = us_map_get(&links->by_frame, key_of(tid, last));
    bool is_known = link && link->address == last->address && link->sp == last->sp;
    size_t joined = is_known && link->callers_to_root != NO_WAY_TO_ROOT &&
                            link->callers_to_root <= max_frames - walked
                        ? link->callers_to_root
                        : 0;
    return joined && are_callers(link, joined, frames + walked, count - walked)
               ? (struct joint){link, walked, joined}
               : (struct joint){0};
}

void us_copy_joined_frames(const struct joint *joint, unspool_frame *frames)
{
    const struct caller_link *link = joint->link;
    for (size_t i = 0; i < joint->joined_count; i++) {
        link = link->caller;
        frames[i] = (unspool_frame){link->address, link->sp, .kind = link->kind,
                                    .method = UNSPOOL_METHOD_JOINED};
    }
}

/* ---- Learning ---- */

/* A sample is rendered as this heading, and then its callers' frames. */
struct heading {
    int32_t tid;
    uint32_t count;
    bool is_whole;
};

static void render(__attribute__((unused)) void *context, const struct batch *batch,
                   __attribute__((unused)) struct workspace *workspace, struct text *out)
{
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        const unspool_frame *frames = frames_of_sample(batch, sample);
        /* Frames from the kernel's chain have no sp, and joined ones are no evidence. */
        size_t first = sample->kernel_frame_count + 1, end = first;
        while (end < sample->frame_count && frames[end].sp &&
               frames[end].method != UNSPOOL_METHOD_JOINED)
            end++;
        struct heading heading = {sample->tid, (uint32_t)(end - first),
                                  end == sample->frame_count && sample->end == UNSPOOL_END_ROOT};
        if (heading.count) {
            text_add(out, &heading, sizeof heading);
            text_add(out, frames + first, heading.count * sizeof *frames);
        }
    }
}

static struct caller_link *link_of(struct caller_links *links, int32_t tid,
                                   const unspool_frame *frame)
{
    struct caller_link *link = us_map_get(&links->by_frame, key_of(tid, frame));
    if (link)
        return link;
    link = us_arena_copy(&links->arena,
                         &(struct caller_link){frame->address, frame->sp, .kind = frame->kind},
                         sizeof *link);
    return link && us_map_put(&links->by_frame, key_of(tid, frame), link) ? link : NULL;
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    for (struct cursor samples = cursor_over(rendered); cursor_left(&samples);) {
        struct heading heading;
        cursor_copy(&samples, &heading, sizeof heading);
        struct caller_link *callee = NULL;
        while (heading.count--) {
            unspool_frame frame;
            cursor_copy(&samples, &frame, sizeof frame);
            struct caller_link *link = link_of(context, heading.tid, &frame);
            if (!link)
                return us_fail_memory(error);
            link->is_root |= !heading.count && heading.is_whole;
            if (callee) {
                callee->is_disputed |= callee->caller && callee->caller != link;
                callee->caller = link;
            }
            callee = link;
        }
    }
    return true;
}

/* Measures a link and its callers. No link is measured twice, however many lead to it. */
static void measure_way_to_root(struct caller_link *first)
{
    uint32_t count = 0;
    struct caller_link *last = first;
    for (; !last->is_measured; last = last->caller, count++) {
        last->is_measured = true;
        last->callers_to_root = last->is_root && !last->is_disputed ? 0 : NO_WAY_TO_ROOT;
        if (last->is_root || last->is_disputed || !last->caller)
            break;
    }
    if (last->callers_to_root == NO_WAY_TO_ROOT)
        return;
    for (struct caller_link *link = first; count; link = link->caller)
        link->callers_to_root = last->callers_to_root + count--;
}

struct caller_links *us_learn_caller_links(struct profiler *profiler, unspool_error *error)
{
    struct caller_links *links = calloc(1, sizeof *links);
    struct sink sink = {links, render, commit, .skips_names = true, .keeps_steps = true};
    if (!(links ? profiler_feed_all(profiler, &sink, error) : us_fail_memory(error))) {
        us_caller_links_free(links);
        return NULL;
    }
    for (size_t i = 0; i < links->by_frame.capacity; i++) {
        if (links->by_frame.slots[i].value)
            measure_way_to_root(links->by_frame.slots[i].value);
    }
    return links;
}

void us_caller_links_free(struct caller_links *links)
{
    if (links) {
        us_map_free(&links->by_frame);
        us_arena_free(&links->arena);
    }
    free(links);
}
