#include "profile/model_rendering.h"

static enum trust trust_of(const unspool_frame *frame)
{
    if (frame->method == UNSPOOL_METHOD_JOINED)
        return TRUST_JOINED;
    return is_guessed(frame) && location_is_unwound(frame->tag) ? TRUST_GUESSED : TRUST_EXACT;
}

void us_describe_location(const struct model_builder *builder, const struct location *location,
                          struct location_names *names, struct text *out)
{
    us_name_location(builder->profiler, location, builder->model->has_lines, names);
    struct description description = {location, names->frame_count, 0};
    size_t start = out->size;
    text_add(out, &description, sizeof description);
    for (size_t depth = 0; depth < names->frame_count; depth++) {
        const unspool_source_frame *source = &names->frames[names->frame_count - 1 - depth];
        text_add_u32(out, builder->model->has_lines ? source->line : 0);
        if (source->function)
            text_add_string(out, source->function);
        else
            us_add_stand_in_name(location, depth > 0, out);
        text_add_char(out, '\0');
        text_add_string(out, source->file ? source->file : "");
        text_add_char(out, '\0');
    }
    description.size_of_frames = out->size - start - sizeof description;
    text_patch(out, start, &description, sizeof description);
}

/* Naming is slow, so it is done here and not by the one thread that commits. */
static void prepare(const struct model_builder *builder, struct location *location,
                    struct workspace *workspace)
{
    const void *none = NULL;
    if (atomic_compare_exchange_strong(&location->rendering, &none,
                                       number_as_pointer(RENDERING_PREPARED)))
        us_describe_location(builder, location, &workspace->names, &workspace->scratch);
}

static void add_token(struct text *out, token value)
{
    text_add(out, &value, sizeof value);
}

/* An unlisted event is a hybrid processor's for another kind of core, and counts as the first. */
static uint8_t index_of_event(const struct model *model, const unspool_event *event)
{
    for (size_t i = 1; i < model->events.count; i++) {
        if (model->events.items[i] == event)
            return (uint8_t)i;
    }
    return 0;
}

void us_render_for_model(void *context, const struct batch *batch, struct workspace *workspace,
                         struct text *out)
{
    struct text *descriptions = &workspace->scratch;
    descriptions->size = 0;
    text_add_u64(out, 0);
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        const unspool_frame *frames = frames_of_sample(batch, sample);
        struct heading heading = {
            .sample = {sample->time, .state = sample->state & 7U, .end = sample->end & 15U},
            .thread = {sample->pid, sample->tid},
            .thread_name = sample->thread_name,
            .cgroup = sample->cgroup,
            .program = sample->program,
        };
        heading.sample.event =
            index_of_event(((const struct model_builder *)context)->model, sample->event);
        memcpy(heading.sample.weights, sample->weights, sizeof sample->weights);
        size_t start = out->size;
        text_add(out, &heading, sizeof heading);
        if (sample->end > UNSPOOL_END_ROOT)
            add_token(out, (token)sample->end << FRAME_SHIFT);
        for (size_t depth = sample->frame_count; depth--;) {
            struct location *location = (struct location *)frames[depth].tag;
            uintptr_t rendering = (uintptr_t)location_rendering(location);
            if (UNLIKELY(!rendering))
                prepare(context, location, workspace);
            token place = rendering < RENDERING_FIRST_FRAME
                              ? (token)location
                              : (rendering - RENDERING_FIRST_FRAME) << FRAME_SHIFT | TOKEN_IS_FRAME;
            add_token(out, place | trust_of(&frames[depth]));
            if (UNLIKELY(is_last_joined(frames, depth))) {
                add_token(out, MARKER_JOINED << FRAME_SHIFT);
                heading.sample.is_joined = true;
            }
        }
        heading.token_count = (out->size - start - sizeof heading) / sizeof(token);
        text_patch(out, start, &heading, sizeof heading);
    }
    text_patch(out, 0, &(uint64_t){out->size - sizeof(uint64_t)}, sizeof(uint64_t));
    if (descriptions->size)
        text_add(out, descriptions->data, descriptions->size);
    out->failed |= descriptions->failed;
}
