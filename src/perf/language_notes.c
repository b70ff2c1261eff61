#include "perf/language_notes.h"

#include "perf/continuation.h"
#include "perf/notes.h"
#include "profile/profiler.h"

/* A step's low bits are an enum native_role, or else this. */
enum {
    STEP_OF_LANGUAGE = 3,
    STEP_KIND_BITS = 2,
    FRAME_MAY_BE_STALE = 1,
};

void us_add_language_notes(const struct batch *batch, const struct sample *sample, uint64_t time,
                           struct text *scratch, struct text *out)
{
    const struct language_step *steps = steps_of_sample(batch, sample);
    scratch->size = 0;
    us_text_add_uleb(scratch, sample->step_count);
    for (const struct language_step *step = steps; step < steps + sample->step_count; step++) {
        if (step->location) {
            us_text_add_uleb(scratch, (step->may_be_stale ? FRAME_MAY_BE_STALE : 0U)
                                              << STEP_KIND_BITS |
                                          STEP_OF_LANGUAGE);
            text_add_u64(scratch, step->location->id);
        } else {
            us_text_add_uleb(scratch, (uint64_t)step->native_count << STEP_KIND_BITS | step->role);
        }
    }
    us_add_notes_in_parts(out, NOTE_LANGUAGE_STEPS, text_bytes(scratch), time);
    out->failed |= scratch->failed;
}

/* NULL if memory ran out. */
static struct language_location *location_of(struct profiler *profiler, uint64_t id,
                                             struct stored_language_frame *stored)
{
    if (!stored->binary &&
        !(stored->binary = us_binary_of_language(&profiler->binaries, stored->language)))
        return NULL;
    if (!stored->location || stored->drop_count != stored->binary->drop_count) {
        stored->location =
            us_language_location(&profiler->binaries, stored->binary, id, stored->levels);
        stored->drop_count = stored->binary->drop_count;
    }
    return stored->location;
}

static enum steps_status read_step(struct profiler *profiler, struct cursor *steps,
                                   struct language_step *step)
{
    uint64_t code = cursor_uleb(steps), operand = code >> STEP_KIND_BITS;
    uint8_t kind = code & STEP_OF_LANGUAGE;
    if (kind != STEP_OF_LANGUAGE) {
        *step = (struct language_step){NULL, (uint32_t)operand, .role = kind};
        return steps->failed || operand > UINT32_MAX ? STEPS_DAMAGED : STEPS_READ;
    }
    uint64_t id = cursor_u64(steps);
    struct stored_language_frame *stored =
        us_map_get(&profiler->source->stored_names->language_frames, id);
    if (steps->failed || !stored)
        return STEPS_DAMAGED;
    *step = (struct language_step){location_of(profiler, id, stored),
                                   .may_be_stale = operand & FRAME_MAY_BE_STALE};
    return step->location ? STEPS_READ : STEPS_LACK_MEMORY;
}

enum steps_status us_read_language_steps(struct profiler *profiler, struct batch *batch,
                                         struct bytes steps)
{
    struct cursor rest = cursor_over(steps);
    size_t first = batch->language_steps.count;
    enum steps_status status = STEPS_READ;
    for (uint64_t left = cursor_uleb(&rest); left && status == STEPS_READ; left--) {
        struct language_step step;
        status = read_step(profiler, &rest, &step);
        if (status == STEPS_READ && !vec_push(&batch->language_steps, step))
            status = STEPS_LACK_MEMORY;
    }
    if (status != STEPS_READ)
        batch->language_steps.count = first;
    struct sample *sample = &batch->samples.items[batch->samples.count - 1];
    sample->first_step = (uint32_t)first;
    sample->step_count = (uint32_t)(batch->language_steps.count - first);
    batch->captured_size += sample->step_count * sizeof(struct language_step);
    return status;
}
