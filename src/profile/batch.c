#include "profile/batch.h"

#include <stdlib.h>

#include "profile/recording.h"

/* Small enough to stay in a processor's cache from one stage to the next. */
enum {
    MOST_SAMPLES = 256,
    MOST_STACK_BYTES = 1 << 20,
};

/* The space as it is now, for as long as the batch needs it. NULL if memory ran out. */
static const unspool_space *freeze(struct batch *batch, struct process *process)
{
    if (UNLIKELY(!process->frozen || process->frozen_for != batch->number)) {
        unspool_space *copy =
            vec_reserve(&batch->spaces, 1) ? unspool_space_copy(process->space, NULL) : NULL;
        if (copy)
            batch->spaces.items[batch->spaces.count++] = copy;
        process->frozen = copy;
        process->frozen_for = batch->number;
    }
    return process->frozen;
}

static bool add_sample(struct batch *batch, unspool_recording *recording,
                       const struct raw_sample *raw, bool wants_payload)
{
    struct processes *processes = &recording->processes;
    const struct thread *thread = us_processes_thread(processes, raw->pid, raw->tid);
    if (thread && recording->filter.is_set &&
        !us_filter_passes(&recording->filter, raw, thread->name))
        return true;
    if (!thread || !us_process_catch_up(processes, thread->process, raw->time))
        return false;
    if (raw->block->last_batch != batch->number) {
        if (!vec_push(&batch->blocks, raw->block))
            return false;
        us_block_hold(raw->block)->last_batch = batch->number;
    }
    struct sample sample = {
        .raw = *raw,
        .thread_name = thread->name,
        .space = freeze(batch, thread->process),
        .kernel_space = freeze(batch, &processes->kernel),
        .payload_offset = batch->kept.size,
    };
    if (wants_payload && raw->payload.size) {
        text_add(&batch->kept, raw->payload.data, raw->payload.size);
        batch->has_kernel_frames = true; /* A payload may name the kernel's functions too. */
    }
    return sample.space && sample.kernel_space && !batch->kept.failed &&
           vec_push(&batch->samples, sample);
}

static bool add_aside(struct batch *batch, unspool_recording *recording,
                      const struct happening *happening)
{
    const struct record *record = &happening->record;
    struct origin origin = us_record_origin(&recording_header(recording)->events, record);
    struct cursor subject = cursor_over(record->body);
    int32_t pid = (int32_t)cursor_u32(&subject), tid = (int32_t)cursor_u32(&subject);
    /* A record that the recorder made up has no origin, and goes under the thread it is about. */
    bool is_made_up = !origin.tid && pid > 0 &&
                      (happening->kind == HAPPENING_NAME || happening->kind == HAPPENING_MAPPING) &&
                      record->type != RECORD_KSYMBOL;
    const struct thread *thread = us_processes_thread(
        &recording->processes, is_made_up ? pid : origin.pid, is_made_up ? tid : origin.tid);
    if (!thread)
        return false;
    struct aside aside = {
        .position = batch->samples.count,
        .heading = {.raw = {origin.event, origin.event, happening->time, .pid = origin.pid,
                            .tid = origin.tid, .cpu = origin.cpu,
                            .payload.size = record->body.size - origin.size},
                    .thread_name = thread->name,
                    .payload_offset = batch->kept.size},
        .type = record->type,
        .misc = record->misc,
    };
    aside.passes_filter = us_filter_passes(&recording->filter, &aside.heading.raw, thread->name);
    text_add(&batch->kept, record->body.data, aside.heading.raw.payload.size);
    return !batch->kept.failed && vec_push(&batch->asides, aside);
}

static bool apply_change(unspool_recording *recording, const struct happening *happening)
{
    if (happening->kind == HAPPENING_MAPPING && happening->mapping.is_kernel)
        us_kernel_identify(&recording->kernel_so_far, &happening->mapping);
    return us_processes_apply(&recording->processes, happening);
}

static void note_kernel(struct batch *batch, const unspool_recording *recording)
{
    batch->kernel = recording->kernel_so_far;
    struct bytes id = us_header_build_id(&recording->reader.input.header, "[kernel.kallsyms]");
    if (id.size) {
        batch->kernel.build_id.size = (uint8_t)id.size;
        memcpy(batch->kernel.build_id.data, id.data, id.size);
    }
}

bool us_batch_fill(struct batch *batch, unspool_recording *recording,
                   const struct selection *selection, unspool_error *error)
{
    const struct perf_input *input = &recording->reader.input;
    struct happening happening;
    size_t stack_bytes = 0;
    recording->processes.jit_logs.turn = batch->number;
    /* Samples from a live pipe go out now, not when enough have come to fill the batch. */
    while ((batch_is_empty(batch) ||
            (batch->samples.count + batch->asides.count < MOST_SAMPLES &&
             stack_bytes < MOST_STACK_BYTES && !us_input_would_wait(input))) &&
           us_reader_next(&recording->reader, &happening)) {
        const struct raw_sample *raw = &happening.sample;
        if (happening.kind != HAPPENING_SAMPLE) {
            bool is_wanted = happening.kind != HAPPENING_BUILD_ID &&
                             (selection->aside_types >> happening.record.type & 1);
            if (!apply_change(recording, &happening) ||
                (is_wanted && !add_aside(batch, recording, &happening)))
                return us_fail_memory(error);
        } else if (selection->events && !selection->events[raw->event->index]) {
            recording->unwanted_count++;
        } else if (add_sample(batch, recording, raw, selection->wants_payloads)) {
            stack_bytes += (raw->register_abi ? raw->leader->stack_copy_size : 0) + raw->chain.size;
        } else {
            return us_fail_memory(error);
        }
    }
    batch->progress = input->done_size;
    note_kernel(batch, recording);
    return !input->failure.status ||
           us_fail(error, input->failure.status, "%s", input->failure.message);
}

void us_batch_release_input(struct batch *batch)
{
    while (batch->blocks.count)
        us_block_release(batch->blocks.items[--batch->blocks.count]);
    while (batch->spaces.count)
        unspool_space_free(batch->spaces.items[--batch->spaces.count]);
}

void us_batch_free(struct batch *batch)
{
    us_batch_release_input(batch);
    free(batch->samples.items);
    free(batch->frames.items);
    free(batch->asides.items);
    us_text_free(&batch->kept);
    free(batch->blocks.items);
    free(batch->spaces.items);
}
