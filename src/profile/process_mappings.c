/* Applying the mappings that a source reports to their processes' address spaces. */
#include <unspool/code.h>

#include "base/words.h"
#include "jit/paths.h"
#include "profile/processes.h"
#include "unwind/space.h"

enum {
    HUGE_PAGE = 2 << 20,
};

/* A binary replaces any generated code. Code with no binary may have a runtime that names it. */
static bool note_code(struct process *process, const struct mapping *change,
                      const struct binary *binary)
{
    if (!process->program && binary->kind == BINARY_FILE)
        process->program = binary;
    if (!process->jit.runtime && binary->kind == BINARY_FILE)
        process->jit.runtime = us_jit_runtime_in(binary->path);
    bool needs_log = !binary->file || us_is_managed_image(binary_module(binary));
    if (needs_log && !is_kernel_kind(change->kind) && !process->jit.code_address &&
        (binary->kind == BINARY_ANONYMOUS || binary->path[0] == '/'))
        process->jit.code_address = change->start;
    return needs_log || unspool_space_remove_code(process->space, change->start, change->end, NULL);
}

static bool note_runtime(struct processes *processes, struct process *process,
                         const struct region *region)
{
    const struct binary *binary = region->tag;
    const struct runtime *runtime = region->module ? binary->file->runtime : NULL;
    return LIKELY(!runtime) || !(runtime->walk || runtime->find_frames) ||
           us_add_process_runtime(&processes->runtime_host, &process->runtimes, runtime, region);
}

static bool map_into(struct processes *processes, struct process *process,
                     const struct mapping *change)
{
    if (change->start == change->end)
        return true;
    uint64_t stamp = process->space->stamp;
    bool is_done;
    if (change->is_code) {
        struct mapping code = *change;
        code.elder_pid = process->elder_pid;
        code.is_in_64_bit_process =
            change->start <= UINT32_MAX &&
            us_space_region_from(process->space, LAYER_MAPPINGS, UINT64_C(1) << 32);
        const struct binary *binary = us_binary_of_mapping(processes->binaries, &code);
        struct region region = binary ? us_region_of_mapping(binary, change) : (struct region){0};
        is_done = binary && us_space_add(process->space, LAYER_MAPPINGS, &region, NULL) &&
                  note_code(process, change, binary) && note_runtime(processes, process, &region);
    } else {
        is_done = unspool_space_unmap(process->space, change->start, change->end, NULL);
    }
    if (process->space->stamp != stamp)
        process->snapshot = NULL;
    return is_done;
}

/*
 * Whether anonymous memory over a file's code is a copy of it, as programs make to get huge pages.
 * munmap() is never recorded, so memory over a library may instead have come after a dlclose().
 */
static bool is_copy_of(const struct process *process, const struct region *region,
                       const struct mapping *change)
{
    bool is_inside = region->start <= change->start && change->end <= region->end;
    return region->module && (region->tag == process->program || region->is_overlaid ||
                              (region->start == change->start && region->end == change->end) ||
                              (is_inside && (change->start | change->end) % HUGE_PAGE == 0));
}

static bool map_anonymous(struct processes *processes, struct process *process,
                          const struct mapping *change)
{
    struct mapping rest = *change;
    for (uint64_t next = change->start; next < change->end;) {
        const struct region *under =
            us_space_overlap(process->space, LAYER_MAPPINGS, next, change->end - 1);
        if (!under)
            break;
        struct region copy = *under;
        copy.start = MAX(under->start, change->start);
        copy.end = next = MIN(under->end, change->end);
        copy.is_overlaid = true;
        if (!is_copy_of(process, under, change))
            continue;
        rest.end = copy.start;
        process->snapshot = NULL;
        if (!us_space_add(process->space, LAYER_MAPPINGS, &copy, NULL) ||
            !map_into(processes, process, &rest))
            return false;
        rest.start = copy.end;
    }
    rest.end = change->end;
    return map_into(processes, process, &rest);
}

/* The vdso is the last code that an exec maps, so any later code is the new program's doing. */
static void advance_exec(struct process *process, const struct mapping *code)
{
    if (process->exec_stage == EXEC_FINISHING)
        process->exec_stage = EXEC_DONE;
    else if (process->exec_stage == EXEC_MAPPING && string_begins_with(code->path, "[vdso"))
        process->exec_stage = EXEC_FINISHING;
}

bool us_processes_map(struct processes *processes, const struct mapping *change, uint64_t time)
{
    struct process *process = &processes->kernel;
    if (!is_kernel_kind(change->kind)) {
        process = us_map_get(&processes->by_pid, (uint32_t)change->pid);
        struct thread *leader =
            process ? NULL : us_processes_thread(processes, change->pid, change->pid);
        process = leader ? leader->process : process;
    }
    if (process && change->is_code)
        advance_exec(process, change);
    if (process && change->is_code && change->is_jitdump)
        return us_add_jitdump(&processes->jit_logs, &process->jit, change, time);
    return process && (change->kind == BINARY_ANONYMOUS && !change->is_jitdump
                           ? map_anonymous(processes, process, change)
                           : map_into(processes, process, change));
}

bool us_processes_correct(struct processes *processes, const char *path, struct bytes build_id)
{
    const struct binary *mistaken = us_mistaken_binary(processes->binaries, path, build_id);
    for (size_t i = 0; mistaken && i < processes->by_pid.capacity; i++) {
        struct process *process = processes->by_pid.slots[i].value;
        const struct region *region =
            process ? us_space_region_from(process->space, LAYER_MAPPINGS, 0) : NULL;
        while (region) {
            struct mapping change = {BINARY_FILE,
                                     process->pid,
                                     region->start,
                                     region->end,
                                     region->start - region->file_bias,
                                     path,
                                     build_id,
                                     .is_code = true};
            if (region->tag == mistaken && !map_into(processes, process, &change))
                return false;
            region = us_space_region_from(process->space, LAYER_MAPPINGS, change.end);
        }
    }
    return true;
}
