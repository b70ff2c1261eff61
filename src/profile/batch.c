#include "profile/batch.h"

#include <stdlib.h>

#include "profile/profiler.h"

/* A copy of a process's address space as it is now. NULL if memory ran out. */
static const unspool_space *snapshot_of(struct batch *batch, struct process *process)
{
    if (UNLIKELY(!process->snapshot || process->last_batch != batch->number)) {
        unspool_space *copy =
            vec_reserve(&batch->spaces, 1) ? unspool_space_copy(process->space, NULL) : NULL;
        if (copy)
            batch->spaces.items[batch->spaces.count++] = copy;
        process->snapshot = copy;
        process->last_batch = batch->number;
    }
    return process->snapshot;
}

/* Returns false if memory ran out. */
static bool hold_runtimes(struct batch *batch, struct sample *sample, const struct process *process)
{
    struct process_runtime *runtimes = sample->runtimes = process->runtimes;
    if (batch->runtimes.count && batch->runtimes.items[batch->runtimes.count - 1] == runtimes)
        return true;
    us_seek_runtime_memory(runtimes, process->pid, sample->time);
    if (!vec_push(&batch->runtimes, runtimes))
        return false;
    runtimes->holders++;
    return true;
}

bool us_batch_add(struct batch *batch, struct profiler *profiler, const struct sample *sample)
{
    struct processes *processes = &profiler->processes;
    const struct thread *thread = us_processes_thread(processes, sample->pid, sample->tid);
    if (!thread)
        return false;
    /* A waker is shown if the wait that it ended is. */
    bool is_filtered = profiler->filter.is_set && !sample->is_waker;
    if (is_filtered && !us_filter_passes(&profiler->filter, sample, thread->name))
        return true;
    if (!us_process_catch_up(processes, thread->process, sample->time, sample->pc) ||
        !vec_push(&batch->samples, *sample))
        return false;
    struct sample *added = &batch->samples.items[batch->samples.count - 1];
    if (is_filtered && sample->is_span) {
        struct time_span part = us_filter_part_of_span(&profiler->filter, sample);
        added->time = part.end;
        added->weights[WEIGHT_OWN] = part.length;
    }
    if (UNLIKELY(thread->process->exec_stage) &&
        us_space_region(thread->process->space, sample->pc))
        thread->process->exec_stage = EXEC_DONE;
    added->exec_stage = (uint8_t)thread->process->exec_stage;
    added->has_exited = thread->exit_number != 0;
    added->has_generated_code = thread->process->jit.code_address != 0;
    if (UNLIKELY(thread->process->runtimes) && !hold_runtimes(batch, added, thread->process))
        return false;
    if (UNLIKELY(processes->reads_cgroups) &&
        !us_refresh_cgroup(&thread->process->cgroup, sample->pid, sample->time,
                           &processes->thread_names))
        return false;
    added->cgroup = thread->process->cgroup.labels;
    added->thread_name = thread->name;
    added->program = thread->process->program;
    added->space = snapshot_of(batch, thread->process);
    added->kernel_space = snapshot_of(batch, &processes->kernel);
    return added->space && added->kernel_space;
}

bool us_batch_is_full(const struct batch *batch, const struct profiler *profiler)
{
    return batch->samples.count + batch->other_count >= MOST_RECORDS_IN_BATCH ||
           batch->samples.count >= batch->most_samples ||
           batch->captured_size >= MOST_CAPTURED_BYTES ||
           profiler->processes.new_programs.count >= MOST_RECORDS_IN_BATCH ||
           profiler_must_pause(profiler);
}

void us_batch_end_walks(struct batch *batch, const struct profiler *profiler)
{
    if (batch->source_data)
        profiler->source->release_captures(batch->source_data);
    while (batch->spaces.count)
        unspool_space_free(batch->spaces.items[--batch->spaces.count]);
    while (batch->runtimes.count)
        us_release_runtimes(batch->runtimes.items[--batch->runtimes.count]);
}

void us_batch_free(struct batch *batch, const struct profiler *profiler)
{
    us_batch_end_walks(batch, profiler);
    if (batch->source_data)
        profiler->source->free_data(batch->source_data);
    free(batch->samples.items);
    free(batch->frames.items);
    free(batch->spaces.items);
    free(batch->runtimes.items);
    free(batch->language_steps.items);
    free(batch);
}
