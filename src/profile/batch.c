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

static bool add_sample(struct batch *batch, struct processes *processes,
                       const struct raw_sample *raw)
{
    const struct thread *thread = us_processes_thread(processes, raw->pid, raw->tid);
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
    };
    return sample.space && sample.kernel_space && vec_push(&batch->samples, sample);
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

bool us_batch_fill(struct batch *batch, unspool_recording *recording, const bool *wanted_events,
                   unspool_error *error)
{
    const struct perf_input *input = &recording->reader.input;
    struct happening happening;
    size_t stack_bytes = 0;
    recording->processes.jit_logs.turn = batch->number;
    /* Samples from a live pipe go out now, not when enough have come to fill the batch. */
    while (batch->samples.count < MOST_SAMPLES && stack_bytes < MOST_STACK_BYTES &&
           !(batch->samples.count && us_input_would_wait(input)) &&
           us_reader_next(&recording->reader, &happening)) {
        const struct raw_sample *raw = &happening.sample;
        if (happening.kind != HAPPENING_SAMPLE) {
            if (!apply_change(recording, &happening))
                return us_fail_memory(error);
        } else if (wanted_events && !wanted_events[raw->event->index]) {
            recording->unwanted_count++;
        } else if (add_sample(batch, &recording->processes, raw)) {
            stack_bytes += raw->leader->stack_copy_size + raw->chain.size;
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
    free(batch->blocks.items);
    free(batch->spaces.items);
}
