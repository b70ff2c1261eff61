#include "profile/stitch.h"

#include <stdlib.h>

#include "profile/pipeline.h"

struct links {
    struct map by_frame;
    struct arena arena;
};

static uint64_t key_of(int32_t tid, const unspool_frame *frame)
{
    return hash_mix(hash_mix(hash_mix((uint32_t)tid) ^ frame->address) ^ frame->sp);
}

const struct link *us_find_link(const struct links *links, int32_t tid, const unspool_frame *frame)
{
    const struct link *link = us_map_get(&links->by_frame, key_of(tid, frame));
    return link && link->address == frame->address && link->sp == frame->sp ? link : NULL;
}

size_t us_count_to_root(const struct link *link, size_t most)
{
    for (size_t count = 0; link && !link->is_disputed && count <= most;
         count++, link = link->caller) {
        if (link->is_root)
            return count;
    }
    return 0;
}

/* A sample is rendered as this, and then its callers. */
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
        const unspool_frame *frames = batch->frames.items + sample->first_frame;
        /* Frames from the kernel's chain have no sp, and joined ones are no evidence. */
        size_t first = sample->kernel_frame_count + 1, end = first;
        while (end < sample->frame_count && frames[end].sp &&
               frames[end].method != UNSPOOL_METHOD_JOINED)
            end++;
        struct heading heading = {sample->raw.tid, (uint32_t)(end - first),
                                  end == sample->frame_count && sample->end == UNSPOOL_END_ROOT};
        if (heading.count) {
            text_add(out, &heading, sizeof heading);
            text_add(out, frames + first, heading.count * sizeof *frames);
        }
    }
}

static struct link *link_of(struct links *links, int32_t tid, const unspool_frame *frame)
{
    struct link *link = us_map_get(&links->by_frame, key_of(tid, frame));
    if (link)
        return link;
    link =
        us_arena_copy(&links->arena, &(struct link){frame->address, frame->sp, .kind = frame->kind},
                      sizeof *link);
    return link && us_map_put(&links->by_frame, key_of(tid, frame), link) ? link : NULL;
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    for (struct cursor samples = cursor_over(rendered); cursor_left(&samples);) {
        struct heading heading;
        cursor_copy(&samples, &heading, sizeof heading);
        struct link *callee = NULL;
        while (heading.count--) {
            unspool_frame frame;
            cursor_copy(&samples, &frame, sizeof frame);
            struct link *link = link_of(context, heading.tid, &frame);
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

struct links *us_learn_links(unspool_recording *recording, unspool_error *error)
{
    struct links *links = calloc(1, sizeof *links);
    if (!links)
        us_fail_memory(error);
    else if (us_run_pipeline(
                 recording,
                 &(struct sink){
                     links, {.wants_stacks = true, .wants_no_names = true}, render, commit},
                 error))
        return links;
    us_links_free(links);
    return NULL;
}

void us_links_free(struct links *links)
{
    if (links) {
        us_map_free(&links->by_frame);
        us_arena_free(&links->arena);
    }
    free(links);
}
