/*
 * A live process. It is stopped only while its registers, mappings and stacks are copied. If a walk
 * then needs more than the copies, all is done again within one stop, with the binaries now open.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/sort.h"
#include "jit/perf_map.h"
#include "procfs/tasks.h"
#include "threads/linux/tracer.h"
#include "threads/target.h"
#include "unwind/evaluate.h"

enum {
    REGISTER_SET = 1,   /* NT_PRSTATUS */
    VECTOR_SET = 0x405, /* NT_ARM_SVE */
    RED_ZONE = 128,
    LARGEST_STACK_COPY = 256 << 10,
    MOST_STACK_BYTES = 256 << 20,
};

struct process {
    struct target *target;
    int32_t tid; /* Of any thread that lives: /proc shows nothing for one that has ended. */
    int memory;  /* Open on this program's memory, even if the pid is reused. */
    struct text maps, scratch;
    struct mapping_list mappings;
    struct arena stacks;
    size_t stack_budget, stuck_count;
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct process *process = context;
    return address <= INT64_MAX &&
           pread(process->memory, out, size, (off_t)address) == (ssize_t)size;
}

static const char *path_in_process(struct process *process, const char *name)
{
    struct text path = {0};
    us_text_format(&path, "/proc/%" PRId32 "%s", process->tid, name);
    return us_keep_text(process->target, &path);
}

/* ---- Registers ---- */

static struct bytes get_register_set(int32_t tid, long type, struct iovec room)
{
    bool is_read = ptrace(PTRACE_GETREGSET, tid, type, &room) == 0;
    return (struct bytes){room.iov_base, is_read ? room.iov_len : 0};
}

/* The kernel answers in the thread's own architecture, which may not be ours. */
static unspool_arch arch_of_register_set(struct bytes set)
{
    return set.size == 27 * sizeof(uint64_t)   ? UNSPOOL_ARCH_X86_64
           : set.size == 34 * sizeof(uint64_t) ? UNSPOOL_ARCH_AARCH64
           : set.size == 17 * sizeof(uint32_t) ? UNSPOOL_ARCH_X86
           : set.size == 18 * sizeof(uint32_t) ? UNSPOOL_ARCH_ARM
                                               : UNSPOOL_ARCH_UNKNOWN;
}

static void read_registers(struct target *target, struct thread *thread)
{
    uint64_t room[64];
    int32_t tid = (int32_t)thread->shown.id;
    struct bytes set = get_register_set(tid, REGISTER_SET, (struct iovec){room, sizeof room});
    unspool_arch arch = arch_of_register_set(set);
    target->arch = target->arch ? target->arch : arch;
    if (arch == target->arch)
        us_read_linux_registers(arch, set, &thread->registers);
    if (arch == UNSPOOL_ARCH_AARCH64)
        us_read_vector_length(get_register_set(tid, VECTOR_SET, (struct iovec){room, 16}),
                              &thread->registers);
}

/* "NUMBER ARGUMENT... SP PC" is all that the kernel shows of a thread that does not stop. */
static void read_blocked_registers(struct process *process, struct thread *thread)
{
    static const uint8_t x86_64_arguments[] = {5, 4, 1, 10, 8, 9};
    const struct arch *arch = us_arch(process->target->arch);
    struct cursor line =
        cursor_over(read_task_file((int32_t)thread->shown.id, "syscall", &process->scratch));
    uint64_t values[COUNT_OF(x86_64_arguments) + 2];
    size_t count = 0;
    for (cursor_word(&line); cursor_left(&line) > 1 && count < COUNT_OF(values);)
        values[count++] = cursor_hex(&line);
    if (line.failed || count < 2)
        return;
    register_set(&thread->registers, arch->pc, values[--count]);
    register_set(&thread->registers, arch->sp, values[--count]);
    for (size_t i = 0; process->target->arch == UNSPOOL_ARCH_X86_64 && i < count; i++)
        register_set(&thread->registers, x86_64_arguments[i], values[i]);
}

static unspool_arch arch_of_program(struct process *process)
{
    unspool_error error;
    unspool_module *program = unspool_module_open(path_in_process(process, "/exe"), NULL, &error);
    allocated(process->target, program || error.status != UNSPOOL_ERROR_NO_MEMORY);
    unspool_arch arch = program ? unspool_module_arch(program) : UNSPOOL_ARCH_UNKNOWN;
    unspool_module_close(program);
    return arch;
}

/* ---- While it is stopped ---- */

static void copy_stack(struct process *process, uint64_t sp)
{
    const struct maps_line *lines = process->mappings.lines.items;
    size_t below = count_keys_up_to(lines, process->mappings.lines.count, sizeof *lines, sp);
    if (!below || sp >= lines[below - 1].end)
        return;
    uint64_t start = sp - MIN(sp - lines[below - 1].start, RED_ZONE);
    size_t size = (size_t)MIN(lines[below - 1].end - start, LARGEST_STACK_COPY);
    uint8_t *copy = size <= process->stack_budget ? us_arena_alloc(&process->stacks, size) : NULL;
    if (copy && read_memory(process, start, copy, size)) {
        process->stack_budget -= size;
        us_add_memory(process->target, start, (struct bytes){copy, size});
    }
}

static bool copy_state(void *context, const struct tracee *tracees, size_t count,
                       unspool_error *error)
{
    struct process *process = context;
    struct target *target = process->target;
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = tracees[i].state == TRACEE_GONE
                                    ? NULL
                                    : us_add_thread(target, (uint64_t)tracees[i].tid);
        if (thread && tracees[i].state == TRACEE_STOPPED)
            read_registers(target, thread);
    }
    if (!target->threads.count)
        return us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s: it has ended", target->name);
    process->tid = (int32_t)target->threads.items->shown.id;
    target->arch = target->arch ? target->arch : arch_of_program(process);
    if (!us_arch(target->arch))
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: its architecture is not supported",
                       target->name);
    const char *memory_path = path_in_process(process, "/mem");
    process->memory = open(memory_path, O_RDONLY | O_CLOEXEC);
    if (process->memory < 0)
        return us_fail_errno(error, memory_path);

    us_parse_maps(target, read_task_file(process->tid, "maps", &process->maps), &process->mappings);
    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = &target->threads.items[i];
        if (!thread->registers.known) {
            read_blocked_registers(process, thread);
            process->stuck_count++;
        }
        copy_stack(process, thread->registers.value[us_arch(target->arch)->sp]);
    }
    return true;
}

/* ---- Afterwards ---- */

static void read_names(struct process *process)
{
    struct target *target = process->target;
    for (size_t i = 0; i < target->threads.count; i++) {
        unspool_thread *thread = &target->threads.items[i].shown;
        struct bytes line = read_task_file((int32_t)thread->id, "comm", &process->scratch);
        if (line.size)
            thread->name = us_keep_bytes(target, bytes_slice(line, 0, line.size - 1));
    }
}

static void walk(struct process *process)
{
    us_index_memory(process->target);
    us_add_mappings(process->target, &process->mappings);
    us_walk_threads(process->target);
}

static bool copy_and_walk(void *context, const struct tracee *tracees, size_t count,
                          unspool_error *error)
{
    bool is_copied = copy_state(context, tracees, count, error);
    if (is_copied)
        walk(context);
    return is_copied;
}

/* Forgets all that a stop has found, but keeps the binaries and the generated code. */
static void forget_state(struct process *process)
{
    struct target *target = process->target;
    for (size_t i = 0; i < target->threads.count; i++)
        free(target->threads.items[i].frames.items);
    for (struct dict_entry *entry = target->images.newest; entry; entry = entry->older) {
        if (entry->value.pointer)
            ((struct image *)entry->value.pointer)->ranges.count = 0;
    }
    allocated(target, us_space_remove(target->space, LAYER_MAPPINGS, 0, UINT64_MAX, NULL));
    target->threads.count = target->memory.count = target->jitdump_paths.count = 0;
    process->mappings.lines.count = process->stuck_count = 0;
    target->arch = UNSPOOL_ARCH_UNKNOWN; /* The process may exec before the next stop. */
    close(process->memory);
    process->memory = -1;
}

static bool walk_process(struct process *process, int32_t pid, unspool_error *error)
{
    struct target *target = process->target;
    if (!us_while_stopped(pid, copy_state, process, error))
        return false;
    struct text path = {0};
    us_add_perf_map_path(&path, read_task_file(process->tid, "status", &process->scratch));
    target->perf_map_path = us_keep_text(target, &path);
    target->pid = process->tid;
    target->guard = us_new_guard();
    us_find_process_user(&target->guard, target->pid, &target->guard.user);
    target->is_running = true;
    walk(process);
    target->is_running = false;
    if (target->has_walked_live_memory) {
        forget_state(process);
        if (!us_while_stopped(pid, copy_and_walk, process, error))
            return false;
    }
    read_names(process);
    if (process->stuck_count)
        us_warn(&target->warner,
                "%s: %zu of its threads did not stop, so few of their registers are known",
                target->name, process->stuck_count);
    return true;
}

bool us_walk_process(struct target *target, int32_t pid, unspool_error *error)
{
    struct process process = {target, .memory = -1, .stack_budget = MOST_STACK_BYTES};
    struct text name = {0};
    us_text_format(&name, "process %" PRId32, pid);
    target->name = us_keep_text(target, &name);
    target->read_live = read_memory;
    target->live_context = &process;
    bool is_walked = walk_process(&process, pid, error);
    allocated(target, !process.maps.failed && !process.scratch.failed);
    target->read_live = NULL;
    target->live_context = NULL;
    target->memory.count = 0;
    if (process.memory >= 0)
        close(process.memory);
    us_arena_free(&process.stacks);
    us_text_free(&process.maps);
    us_text_free(&process.scratch);
    free(process.mappings.lines.items);
    return is_walked;
}
