#include "perf/continuation.h"

#include "perf/labels.h"
#include "perf/notes.h"
#include "profile/sample.h"

enum {
    SHORTEST_REPEAT = 4,
    REMEMBERED_RUNS = 1 << 12,
    LARGEST_PART = LARGEST_NOTE - 16, /* This leaves room for the part's offset. */
    LARGEST_CONTINUATION = 64 << 20,
};

/* ---- Writing ---- */

static uint64_t sp_step(const unspool_frame *frames, size_t index)
{
    return frames[index].sp - (index ? frames[index - 1].sp : 0);
}

static size_t slot_of_run(const unspool_frame *run)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < SHORTEST_REPEAT; i++)
        hash = hash_mix(hash ^ run[i].address) + (i ? sp_step(run, i) : 0);
    return hash_mix(hash) % REMEMBERED_RUNS;
}

/* How many of the frames from `later` on are like those from `earlier` on. */
static size_t length_of_repeat(const unspool_frame *frames, size_t count, size_t earlier,
                               size_t later)
{
    size_t end = later;
    for (; end < count; end++, earlier++) {
        if (frames[end].address != frames[earlier].address ||
            label_of_frame(&frames[end]) != label_of_frame(&frames[earlier]) ||
            sp_step(frames, end) != sp_step(frames, earlier))
            break;
    }
    return end - later;
}

static void add_single_frame(struct text *out, const unspool_frame *frames, size_t index)
{
    uint64_t distance = frames[index].address - (index ? frames[index - 1].address : 0);
    us_text_add_uleb(out, 0);
    us_text_add_uleb(out, distance << 1 ^ -(distance >> 63));
    text_add_char(out, (char)label_of_frame(&frames[index]));
    us_text_add_uleb(out, sp_step(frames, index));
}

void us_add_continuation(struct text *out, unspool_end end, const unspool_frame *frames,
                         size_t count)
{
    uint32_t run_starts[REMEMBERED_RUNS] = {0};
    text_add_char(out, (char)end);
    for (size_t i = 0; i < count;) {
        size_t earlier = 0, length = 0;
        if (i && count - i >= SHORTEST_REPEAT) {
            uint32_t *start = &run_starts[slot_of_run(frames + i)];
            earlier = *start;
            length = length_of_repeat(frames, count, earlier, i);
            *start = (uint32_t)i;
        }
        if (length < SHORTEST_REPEAT) {
            add_single_frame(out, frames, i++);
            continue;
        }
        us_text_add_uleb(out, length);
        us_text_add_uleb(out, i - earlier);
        i += length;
    }
}

void us_add_notes_in_parts(struct text *out, uint16_t kind, struct bytes data, uint64_t time)
{
    struct text part = {0};
    for (size_t offset = 0; offset < data.size; offset += LARGEST_PART) {
        part.size = 0;
        us_text_add_uleb(&part, offset);
        text_add(&part, data.data + offset, MIN(data.size - offset, LARGEST_PART));
        add_note(out, (struct note){kind, time, text_bytes(&part)});
    }
    out->failed |= part.failed;
    us_text_free(&part);
}

/* ---- Reading ---- */

bool us_gather_part(struct text *gathered, struct bytes note_data)
{
    struct cursor part = cursor_over(note_data);
    uint64_t offset = cursor_uleb(&part);
    if (!offset)
        gathered->size = 0;
    if (offset == gathered->size && offset + cursor_left(&part) <= LARGEST_CONTINUATION)
        text_add(gathered, part.at, cursor_left(&part));
    return !gathered->failed;
}

/* `frame` must hold the frame before, or zeros. */
static void read_single_frame(struct cursor *steps, unspool_frame *frame)
{
    uint64_t zigzag = cursor_uleb(steps);
    frame->address += zigzag >> 1 ^ -(zigzag & 1);
    us_read_frame_labels(steps, frame);
}

size_t us_count_continued_frames(struct bytes continuation, size_t most)
{
    struct cursor steps = cursor_at(continuation, 1);
    size_t count = 0;
    while (cursor_left(&steps)) {
        uint64_t length = cursor_uleb(&steps);
        if (!length)
            read_single_frame(&steps, &(unspool_frame){0});
        else if (cursor_uleb(&steps) - 1 >= count)
            return 0;
        if (MAX(length, 1) > most - count)
            return 0;
        count += (size_t)MAX(length, 1);
    }
    return steps.failed ? 0 : count;
}

unspool_end us_expand_continuation(struct bytes continuation, unspool_frame *frames, size_t count)
{
    struct cursor steps = cursor_over(continuation);
    uint8_t end = cursor_u8(&steps);
    for (size_t i = 0; i < count;) {
        uint64_t length = cursor_uleb(&steps);
        if (!length) {
            frames[i] = i ? frames[i - 1] : (unspool_frame){0};
            read_single_frame(&steps, &frames[i++]);
            continue;
        }
        for (size_t earlier = i - (size_t)cursor_uleb(&steps); length-- && i < count;
             i++, earlier++) {
            frames[i] = frames[earlier];
            frames[i].sp = frames[i - 1].sp + sp_step(frames, earlier);
        }
    }
    return end <= LAST_END ? (unspool_end)end : UNSPOOL_END_NONE;
}
