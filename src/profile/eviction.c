#include "profile/eviction.h"

#include <stdlib.h>

#include "base/sort.h"
#include "base/stamp.h"

enum {
    /* A process is busy if one of this many latest batches has a sample of it. */
    RECENT_BATCHES = 16,
};

/* ---- Marking the binaries that processes still use ---- */

static void mark(const void *tag, enum binary_use use, uint64_t last_used)
{
    struct binary *binary = (struct binary *)tag;
    if (binary) {
        binary->use = MAX(binary->use, use);
        binary->last_used = MAX(binary->last_used, last_used);
    }
}

static bool is_busy(const struct profiler *profiler, const struct process *process)
{
    return !profiler->evicts_from_busy && !process->has_exited && process->last_batch &&
           process->last_batch + RECENT_BATCHES > profiler->binaries.batch_number;
}

static void mark_process(const struct profiler *profiler, const struct process *process)
{
    enum binary_use use = is_busy(profiler, process) ? USE_BUSY : USE_MAPPED;
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        for (const struct region *region = us_space_region_from(process->space, layer, 0); region;
             region = us_space_region_from(process->space, layer, region->end))
            mark(region->tag, use, process->last_batch);
    }
    mark(process->program, use, process->last_batch);
    if (process->jit.perf_map)
        mark(process->jit.perf_map->binary, use, process->last_batch);
    for (const struct jit_log *log = process->jit.dumps; log; log = log->next)
        mark(log->binary, use, process->last_batch);
    for (const struct jit_log *log = process->jit.stored; log; log = log->next)
        mark(log->binary, use, process->last_batch);
}

static void mark_all(struct profiler *profiler)
{
    struct binaries *binaries = &profiler->binaries;
    for (size_t i = 0; i < binaries->list.count; i++) {
        struct binary *binary = binaries->list.items[i];
        binary->use = binary->kind == BINARY_LANGUAGE ? USE_MAPPED : USE_NONE;
        if (binary->file)
            binary->file->untrimmed_holders = binary->file->holders;
    }
    /* A process whose pid has been taken by another is reached only through its threads. */
    const struct map *threads = &profiler->processes.threads_by_tid;
    uint64_t stamp = us_new_stamp();
    for (size_t i = 0; i < threads->capacity; i++) {
        const struct thread *thread = threads->slots[i].value;
        if (thread && thread->process->marking_stamp != stamp) {
            thread->process->marking_stamp = stamp;
            mark_process(profiler, thread->process);
        }
    }
    mark_process(profiler, &profiler->processes.kernel);
    mark(profiler->whole_kernel.tag, USE_MAPPED, profiler->processes.kernel.last_batch);
}

/* ---- Evicting the others ---- */

struct candidate {
    uint64_t last_used;
    struct binary **slot; /* In the list of binaries. */
};

/* Returns false if memory ran out. */
static bool evict_binary(struct binaries *binaries, struct binary **slot, bool may_forget)
{
    struct binary *binary = *slot;
    struct binary_file *file = binary->file;
    bool is_forgotten = may_forget && binary->use == USE_NONE;
    /* Renderings may point to a file's names, so only its last holder trims it. */
    bool trims_file = file && --file->untrimmed_holders == 0 && file->holders > is_forgotten;
    if (is_forgotten) {
        us_forget_binary(binaries, binary);
        *slot = NULL;
    } else {
        us_drop_locations(binaries, binary);
    }
    return !trims_file || us_trim_file(binaries, file);
}

static bool evict_oldest(struct profiler *profiler, struct candidate *candidates, size_t goal,
                         bool may_forget)
{
    struct binaries *binaries = &profiler->binaries;
    size_t count = 0;
    for (size_t i = 0; i < binaries->list.count; i++) {
        struct binary **slot = &binaries->list.items[i];
        if ((*slot)->use != USE_BUSY)
            candidates[count++] = (struct candidate){(*slot)->last_used, slot};
    }
    if (!us_sort_by_key(candidates, count, sizeof *candidates))
        return false;
    bool has_memory = us_free_unused_jit_logs(&profiler->processes.jit_logs);
    for (size_t i = 0; i < count; i++) {
        const struct binary *binary = *candidates[i].slot;
        bool is_of_dead_process = binary->kind == BINARY_ANONYMOUS && binary->use == USE_NONE;
        if (is_of_dead_process || profiler_size(profiler) > goal)
            has_memory &= evict_binary(binaries, candidates[i].slot, may_forget);
    }
    return has_memory;
}

static void trim_idle_runtimes(struct profiler *profiler, size_t goal)
{
    const struct map *processes = &profiler->processes.by_pid;
    for (size_t i = 0; i < processes->capacity && profiler_size(profiler) > goal; i++) {
        const struct process *process = processes->slots[i].value;
        if (process && !is_busy(profiler, process))
            us_trim_runtimes(process->runtimes);
    }
}

bool us_evict(struct profiler *profiler, size_t goal, bool may_forget)
{
    struct binaries *binaries = &profiler->binaries;
    mark_all(profiler);
    struct candidate *candidates = calloc(binaries->list.count, sizeof *candidates);
    bool has_memory = candidates && us_forget_unused_thread_names(&profiler->processes) &&
                      evict_oldest(profiler, candidates, goal, may_forget);
    free(candidates);
    trim_idle_runtimes(profiler, goal);

    size_t kept = 0;
    for (size_t i = 0; i < binaries->list.count; i++) {
        if (binaries->list.items[i])
            binaries->list.items[kept++] = binaries->list.items[i];
    }
    binaries->list.count = kept;
    return has_memory;
}
