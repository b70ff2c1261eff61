/* Giving the caller a recording's samples one at a time, with their frames named. */
#include <stdlib.h>

#include "recording/recording.h"

/*
 * A batch is rendered as the public structs themselves: each sample, its frames, and then their
 * sources. The pointers between them are set when the sample is given out.
 */
struct named_sample {
    _Alignas(8) unspool_sample shown;
    uint64_t weights[MOST_WEIGHTS];
    size_t size; /* With all that follows it. */
    unspool_sample_frame frames[];
};

/* A location's rendering. */
struct named_location {
    uint32_t count;
    _Alignas(8) unspool_source_frame sources[];
};

struct sample_iterator {
    struct profiler *profiler;
    struct text samples;
    size_t offset; /* Of the next one to give out. */
};

static const struct named_location *name_location(struct profiler *profiler,
                                                  const struct location *location,
                                                  struct workspace *workspace)
{
    struct location_names *names = &workspace->names;
    us_name_location(profiler, location, true, names);
    bool is_known = names->frame_count > 1 || names->frames[0].function || names->frames[0].file;
    struct named_location named = {is_known ? (uint32_t)names->frame_count : 0};
    struct text *text = &workspace->scratch;
    text->size = 0;
    text_add(text, &named, sizeof named);
    text_add(text, names->frames, named.count * sizeof *names->frames);
    return us_keep_rendering(&profiler->binaries, location, text);
}

static void add_sample(struct profiler *profiler, const struct sample *sample,
                       const unspool_frame *frames, struct workspace *workspace, struct text *out)
{
    size_t start = out->size, first_frame = start + offsetof(struct named_sample, frames);
    text_add_zeros(out, first_frame - start + sample->frame_count * sizeof(unspool_sample_frame));
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct location *location = frames[i].tag;
        const struct named_location *named = location_rendering(location);
        if (!named && !(named = name_location(profiler, location, workspace))) {
            out->failed = true;
            return;
        }
        text_add(out, named->sources, named->count * sizeof *named->sources);
        unspool_sample_frame frame = {
            frames[i].address, location->binary ? location->binary->path : NULL,
            .source_count = named->count, .kind = frames[i].kind, .method = frames[i].method};
        text_patch(out, first_frame + i * sizeof frame, &frame, sizeof frame);
    }
    text_add_zeros(out, (start - out->size) % _Alignof(struct named_sample));

    struct named_sample named = {
        .shown = {sample->time, sample->event,
                  .thread_name = sample->thread_name ? sample->thread_name->key : NULL,
                  .frame_count = sample->frame_count, .pid = sample->pid, .tid = sample->tid,
                  .cpu = sample->cpu, .state = sample->state, .end = sample->end},
        .size = out->size - start,
    };
    memcpy(named.weights, sample->weights, sizeof named.weights);
    text_patch(out, start, &named, offsetof(struct named_sample, frames));
}

static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    const struct sample_iterator *iterator = context;
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        add_sample(iterator->profiler, sample, frames_of_sample(batch, sample), workspace, out);
    }
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct sample_iterator *iterator = context;
    text_add(&iterator->samples, rendered.data, rendered.size);
    return !iterator->samples.failed || us_fail_memory(error);
}

static const unspool_sample *take_sample(struct sample_iterator *iterator)
{
    struct named_sample *sample = (void *)(iterator->samples.data + iterator->offset);
    iterator->offset += sample->size;
    sample->shown.weights = sample->weights;
    const unspool_source_frame *sources = (void *)(sample->frames + sample->shown.frame_count);
    for (size_t i = 0; i < sample->shown.frame_count; i++) {
        sample->frames[i].sources = sources;
        sources += sample->frames[i].source_count;
    }
    return &sample->shown;
}

const unspool_sample *unspool_recording_next_sample(unspool_recording *recording,
                                                    unspool_error *error)
{
    if (!recording->iterator) {
        if (!us_recording_gives_samples(recording, "single samples", error) ||
            !us_recording_use(recording, error))
            return NULL;
        if (!(recording->iterator = calloc(1, sizeof *recording->iterator))) {
            us_fail_memory(error);
            return NULL;
        }
        recording->iterator->profiler = &recording->profiler;
    }
    struct sample_iterator *iterator = recording->iterator;
    while (iterator->offset == iterator->samples.size) {
        iterator->offset = iterator->samples.size = 0;
        unspool_feeding result = us_profiler_feed_some(
            iterator->profiler, &(struct sink){iterator, render, .commit = commit}, error);
        if (result == UNSPOOL_FEEDING_FAILED) {
            iterator->samples.size = 0;
            return NULL;
        }
        if (result == UNSPOOL_FEEDING_ENDED && !iterator->samples.size) {
            if (error)
                *error = (unspool_error){UNSPOOL_OK, ""};
            return NULL;
        }
    }
    return take_sample(iterator);
}

const unspool_sample_frame *unspool_sample_frame_at(const unspool_sample *sample, size_t index)
{
    return index < sample->frame_count ? &((const struct named_sample *)sample)->frames[index]
                                       : NULL;
}

void us_sample_iterator_free(struct sample_iterator *iterator)
{
    if (iterator)
        us_text_free(&iterator->samples);
    free(iterator);
}
