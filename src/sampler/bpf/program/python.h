/* Copying a trace of CPython's frames, and the code objects in it that are new. See chain.h. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_PYTHON_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_PYTHON_H

#include "sampler/bpf/program/go.h"
#include "sampler/bpf/program/maps.h"
#include "sampler/bpf/program/pids.h"

#include "runtimes/python/chain.h"

enum {
    REMEMBERED_THREADS = 1 << 12,
    REMEMBERED_CODES = 1 << 14,
};

/* By pid. The sampler keeps it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MOST_INTERPRETERS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_layout));
} interpreters SEC(".maps");

/* Anything here may be overwritten, which costs only time. */
struct python_memory {
    __u64 threads[REMEMBERED_THREADS]; /* The state of each, by tid. */
    __u64 codes[REMEMBERED_CODES];     /* Hashes of those that have been sent. */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_memory));
} python_memories SEC(".maps");

struct python_workspace {
    struct python_walk walk;
    struct python_thread_id id;
    __u64 process_hash;
    __u32 unsent_count; /* Of the pieces of the last code object. */
    bool has_thread, is_lost;
    struct { /* Laid out as a struct bpf_piece. */
        struct bpf_message message;
        __u64 is_cut, address;
        struct python_trace trace;
        struct python_entry entries[MOST_TRACE_ENTRIES];
    } piece;
};

/* The loader gives it one value for each hook. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_workspace));
} python_work SEC(".maps");

struct python_copier {
    const struct python_layout *layout;
    struct python_workspace *work;
    struct python_memory *memory;
    struct bpf_piece *piece;
};

/* ---- Code objects ---- */

static __always_inline void send_object(struct python_copier *copier, __u64 address, __u64 size)
{
    struct bpf_piece *piece = copier->piece;
    size = (size + 7) & -8ULL;
    barrier_var(size);
    if (size > LARGEST_PIECE || bpf_probe_read_user(piece->bytes, size, (const void *)address))
        return;
    piece->address = address;
    copier->work->is_lost |=
        bpf_ringbuf_output(&messages, piece, __builtin_offsetof(struct bpf_piece, bytes) + size,
                           BPF_RB_NO_WAKEUP) != 0;
}

/* The object itself goes first, and then its parts. */
static __always_inline void send_next_of_code(struct python_copier *copier)
{
    struct python_walk *walk = &copier->work->walk;
    enum code_part part = --copier->work->unsent_count;
    __u64 address = walk->last_code, size = copier->layout->code_size;
    if (part < CODE_PARTS) {
        address = address_of_part(copier->layout, &walk->code, part);
        size = size_of_part(copier->layout, NULL, walk, part);
    }
    send_object(copier, address, size);
}

/* If the sample is then lost, the profiler reads the code from the process itself. */
static __always_inline void plan_code_if_new(struct python_copier *copier)
{
    struct python_workspace *work = copier->work;
    __u64 hash = mix_word(mix_word(work->process_hash, work->walk.last_code), work->walk.last_key);
    __u64 *slot = &copier->memory->codes[hash % REMEMBERED_CODES];
    if (*slot == hash)
        return;
    *slot = hash;
    work->unsent_count = CODE_PARTS + 1;
    work->piece.trace.has_new_code = true;
}

/* ---- Frames ---- */

/* The first try is of the state that the thread had before. */
static long try_next_thread(__u32 index, struct python_copier *copier)
{
    struct python_workspace *work = copier->work;
    if (index == 1)
        work->walk.thread = 0;
    if (!work->walk.thread)
        return index && !enter_interpreter(copier->layout, NULL, &work->walk);
    if (!try_python_thread(copier->layout, NULL, &work->walk, &work->id))
        return 0;
    work->has_thread = true;
    return 1;
}

static __always_inline bool find_python_thread(struct python_copier *copier)
{
    struct python_workspace *work = copier->work;
    __u64 *remembered = &copier->memory->threads[work->id.tid % REMEMBERED_THREADS];
    work->has_thread = false;
    begin_python_search(copier->layout, NULL, &work->walk);
    work->walk.thread = *remembered;
    bpf_loop(MOST_PYTHON_THREADS, try_next_thread, copier, 0);
    *remembered = work->walk.thread;
    return work->has_thread;
}

static __always_inline void add_entry(struct python_workspace *work, struct python_entry entry)
{
    __u64 count = work->piece.trace.count;
    barrier_var(count);
    if (count < MOST_TRACE_ENTRIES) {
        work->piece.entries[count] = entry;
        work->piece.trace.count = count + 1;
    }
}

/* A loop within this one would take more of the 512 bytes of stack that nested calls share. */
static long trace_frame(__attribute__((unused)) __u32 index, struct python_copier *copier)
{
    struct python_workspace *work = copier->work;
    struct python_walk *walk = &work->walk;
    if (work->unsent_count) {
        send_next_of_code(copier);
        return 0;
    }
    if (walk->end != PYTHON_GOES_ON || work->piece.trace.count + 2 > MOST_TRACE_ENTRIES)
        return 1;
    step_python_walk(copier->layout, NULL, walk);
    if (walk->found.address) {
        add_entry(work, walk->found);
        plan_code_if_new(copier);
    }
    if (walk->anchor)
        add_entry(work, (struct python_entry){walk->anchor, .offset = PYTHON_ANCHOR});
    return 0;
}

/* ---- Samples ---- */

/* These two are calls of their own, to keep their stack out of the loops' way. */

static __noinline __u64 hash_of_process(struct task_struct *task, __u32 pid)
{
    return mix_word(pid, BPF_CORE_READ(task, group_leader, start_time) +
                             BPF_CORE_READ(task, self_exec_id));
}

/* A new child has its parent's layout, as the sampler hears of the fork only at its next round. */
static __noinline const struct python_layout *layout_of(const struct bpf_control *control,
                                                        struct task_struct *task, __u32 pid)
{
    const struct python_layout *layout = bpf_map_lookup_elem(&interpreters, &pid);
    struct task_struct *parent = BPF_CORE_READ(task, real_parent);
    if (layout || BPF_CORE_READ(parent, self_exec_id) != BPF_CORE_READ(task, self_exec_id))
        return layout;
    pid = pid_of(control, parent);
    return bpf_map_lookup_elem(&interpreters, &pid);
}

/*
 * The hook's piece must have the sample's message. Returns false if the buffer had no room. As a
 * global function, this is verified only once, however many paths lead to it.
 */
__noinline int copy_python_frames(__u32 hook, __u32 pid, __u32 tid)
{
    const struct bpf_control *control = bpf_map_lookup_elem(&controls, &(__u32){0});
    struct bpf_piece *piece = bpf_map_lookup_elem(&pieces, &hook);
    if (!control || !piece)
        return true;
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct python_copier copier = {layout_of(control, task, pid), .piece = piece};
    if (!copier.layout)
        return true;
    copier.work = bpf_map_lookup_elem(&python_work, &hook);
    copier.memory = bpf_map_lookup_elem(&python_memories, &(__u32){0});
    struct python_workspace *work = copier.work;
    if (!work || !copier.memory)
        return true;
    work->id = (struct python_thread_id){thread_pointer_of(task), tid};
    if (!find_python_thread(&copier))
        return true;

    work->process_hash = hash_of_process(task, pid);
    work->is_lost = false;
    work->unsent_count = 0;
    work->piece.message = piece->message;
    work->piece.is_cut = piece->is_cut;
    work->piece.address = PYTHON_TRACE_ADDRESS;
    work->piece.trace =
        (struct python_trace){copier.layout->runtime, .first_frame = work->walk.frame};
    bpf_loop(MOST_TRACE_ENTRIES * (CODE_PARTS + 2), trace_frame, &copier, 0);
    work->piece.trace.end = work->walk.end;
    work->piece.trace.last_cframe = work->walk.cframe;
    __u64 size = sizeof work->piece - sizeof work->piece.entries +
                 work->piece.trace.count * sizeof *work->piece.entries;
    barrier_var(size);
    return !work->is_lost && size <= sizeof work->piece &&
           !bpf_ringbuf_output(&messages, &work->piece, size, BPF_RB_NO_WAKEUP);
}

#endif
