/* Renders a batch of samples and side-band records as the records of our file. */
#include "perf/continuation.h"
#include "perf/data/data.h"
#include "perf/labels.h"
#include "perf/language_notes.h"
#include "perf/notes.h"

enum {
    MOST_FIXED_BYTES = 128,           /* Of a sample, with the heading of its continuation. */
    FRAMES_BEFORE_CONTINUATION = 256, /* perf shows 127 by default. */
};

/* How a sample's stack is divided between its chain and its continuation. */
struct stack_layout {
    size_t kernel_count, user_count; /* In the chain. */
    struct stack_labels labels;
    struct bytes continuation;
};

static void add_side_band(const struct side_band_record *record, struct text *out)
{
    const struct raw_sample *raw = &record->origin;
    struct bytes body = raw->payload;
    size_t start = begin_record(out, record->type, record->misc);
    text_add(out, body.data, MIN(body.size, LARGEST_RECORD - MOST_FIXED_BYTES));
    if (record->type == RECORD_LOST && body.size >= sizeof(uint64_t))
        text_patch(out, start + RECORD_HEADER_SIZE, &(uint64_t){raw->event->index + 1},
                   sizeof(uint64_t));
    add_pair(out, raw->pid, raw->tid);
    text_add_u64(out, raw->time);
    if (stored_fields(raw->event) & SAMPLE_CPU)
        text_add_u64(out, raw->cpu);
    text_add_u64(out, raw->event->index + 1);
    end_record(out, start);
}

static void add_addresses(uint64_t context, const unspool_frame *frames, size_t count,
                          struct text *out)
{
    if (count)
        text_add_u64(out, context);
    for (size_t i = 0; i < count; i++)
        text_add_u64(out, frames[i].address);
}

/* Counts how many of the first `most` frames fit in a record, and takes their size from `room`. */
static size_t count_frames_that_fit(const struct sample *sample, const unspool_frame *frames,
                                    size_t most, size_t *room)
{
    size_t count = 0;
    for (uint64_t sp = 0; count < most; count++) {
        size_t size = sizeof(uint64_t);
        if (count >= sample->kernel_frame_count) {
            size += us_size_of_frame_labels(&frames[count], sp);
            sp = frames[count].sp;
        }
        if (size > *room)
            break;
        *room -= size;
    }
    return count;
}

/* The layout's continuation lies in `scratch`. */
static struct stack_layout lay_out_stack(const struct sample *sample, const unspool_frame *frames,
                                         size_t room, struct text *scratch)
{
    size_t count = count_frames_that_fit(sample, frames, sample->frame_count, &(size_t){room});
    bool is_too_deep = count < sample->frame_count;
    if (UNLIKELY(is_too_deep))
        count = count_frames_that_fit(
            sample, frames, MIN(count, sample->kernel_frame_count + FRAMES_BEFORE_CONTINUATION),
            &room);
    struct stack_layout layout = {
        .kernel_count = MIN(sample->kernel_frame_count, count),
        /* A reader that knows no continuations sees a stack that is cut. */
        .labels = {.end = is_too_deep ? UNSPOOL_END_DEPTH_LIMIT : sample->end,
                   .is_unwound = location_is_unwound(frames[sample->frame_count - 1].tag),
                   .was_copy_full = sample->was_copy_full},
    };
    layout.user_count = count - layout.kernel_count;
    if (LIKELY(!is_too_deep) || !layout.user_count)
        return layout;

    size_t rest = sample->frame_count - count, most = layout.user_count * MOST_CONTINUED_PER_FRAME;
    scratch->size = 0;
    us_add_continuation(scratch, rest > most ? UNSPOOL_END_DEPTH_LIMIT : sample->end,
                        frames + count, MIN(rest, most));
    layout.continuation = text_bytes(scratch);
    layout.labels.is_continued = true;
    layout.labels.is_continuation_in_notes = scratch->size > room;
    return layout;
}

static void add_stack(const struct stack_layout *layout, const unspool_frame *frames,
                      struct bytes payload, struct text *out)
{
    size_t kernel_count = layout->kernel_count, user_count = layout->user_count;
    text_add_u64(out, kernel_count + (kernel_count > 0) + user_count + (user_count > 0));
    add_addresses(CONTEXT_KERNEL, frames, kernel_count, out);
    add_addresses(CONTEXT_USER, frames + kernel_count, user_count, out);
    us_add_labelled_payload(out, payload, layout->labels, frames + kernel_count, user_count,
                            layout->continuation);
}

static void add_sample(const struct batch *batch, const struct sample *sample,
                       const struct raw_sample *raw, struct text *scratch, struct text *out)
{
    const unspool_frame *frames = frames_of_sample(batch, sample);
    uint64_t fields = stored_fields(raw->event);
    struct bytes payload = raw->payload;
    payload.size = MIN(payload.size, LARGEST_RECORD - 2 * MOST_FIXED_BYTES);
    if (UNLIKELY(sample->step_count))
        us_add_language_notes(batch, sample, raw->time, scratch, out);
    struct stack_layout layout = {0};
    if (fields & SAMPLE_CALLCHAIN)
        layout = lay_out_stack(sample, frames, LARGEST_RECORD - MOST_FIXED_BYTES - payload.size,
                               scratch);
    if (UNLIKELY(layout.labels.is_continuation_in_notes))
        us_add_notes_in_parts(out, NOTE_CONTINUATION, layout.continuation, raw->time);
    out->failed |= scratch->failed;

    size_t start = begin_record(out, RECORD_SAMPLE, raw->mode);
    text_add_u64(out, raw->event->index + 1);
    text_add_u64(out, raw->ip);
    add_pair(out, raw->pid, raw->tid);
    text_add_u64(out, raw->time);
    if (fields & SAMPLE_CPU)
        text_add_u64(out, raw->cpu);
    text_add_u64(out, raw->period);
    if (fields & SAMPLE_CALLCHAIN) {
        add_stack(&layout, frames, payload, out);
    } else if (fields & SAMPLE_RAW) {
        size_t padding = (sizeof(uint32_t) - payload.size) % sizeof(uint64_t);
        text_add_u32(out, (uint32_t)(payload.size + padding));
        text_add(out, payload.data, payload.size);
        text_add_zeros(out, padding);
    }
    end_record(out, start);
}

void us_render_records(__attribute__((unused)) void *context, const struct batch *batch,
                       struct workspace *workspace, struct text *out)
{
    const struct perf_batch *records = batch->source_data;
    size_t count = batch->samples.count;
    text_add_u64(out, count ? batch->samples.items[0].time : 0);
    text_add_u64(out, count ? batch->samples.items[count - 1].time : 0);
    for (size_t i = 0, next = 0; i <= count; i++) {
        for (; next < records->side_band.count && records->side_band.items[next].position == i;
             next++)
            add_side_band(&records->side_band.items[next], out);
        if (i < count)
            add_sample(batch, &batch->samples.items[i], &records->samples.items[i],
                       &workspace->scratch, out);
    }
}
