#include "profile/wakers.h"

#include "profile/language_locations.h"
#include "profile/profiler.h"

/* The batch must have room for the frame. Frees the name. */
static bool add_marker(struct profiler *profiler, struct batch *batch, struct text *name)
{
    struct language_frame frame = {.function = us_text_string(name)};
    struct language_location *location =
        name->failed
            ? NULL
            : us_location_of_language_frames(&profiler->binaries, profiler->wakers, &frame, 1);
    us_text_free(name);
    batch->frames.items[batch->frames.count++] = (unspool_frame){.tag = location};
    return location != NULL;
}

static void repeat_frames(struct batch *batch, const struct sample *sample)
{
    memcpy(batch->frames.items + batch->frames.count, frames_of_sample(batch, sample),
           sample->frame_count * sizeof *batch->frames.items);
    batch->frames.count += sample->frame_count;
}

static bool join(struct profiler *profiler, struct batch *batch, const struct sample *waker,
                 struct sample *wait)
{
    size_t first = batch->frames.count;
    if (!vec_reserve(&batch->frames, waker->frame_count + wait->frame_count + 2))
        return false;
    repeat_frames(batch, waker);
    struct text name = {0};
    if (waker->end > UNSPOOL_END_ROOT) {
        us_add_name_of_end(waker->end, &name);
        if (!add_marker(profiler, batch, &name))
            return false;
    }
    text_add_string(&name, "[woken by ");
    if (waker->tid)
        us_add_name_of_thread(waker->thread_name, waker->tid, &name);
    else
        text_add_string(&name, "an interrupt");
    text_add_char(&name, ']');
    if (!add_marker(profiler, batch, &name))
        return false;
    repeat_frames(batch, wait);
    wait->first_frame = first;
    wait->frame_count = batch->frames.count - first;
    wait->kernel_frame_count = waker->kernel_frame_count;
    return true;
}

bool us_join_wakers(struct profiler *profiler, struct batch *batch)
{
    struct sample *samples = batch->samples.items;
    size_t kept = 0;
    for (size_t i = 0; i < batch->samples.count; i++) {
        if (!samples[i].is_waker)
            samples[kept++] = samples[i];
        else if (i + 1 < batch->samples.count && samples[i + 1].follows_waker &&
                 !join(profiler, batch, &samples[i], &samples[i + 1]))
            return false;
    }
    batch->samples.count = kept;
    return true;
}
