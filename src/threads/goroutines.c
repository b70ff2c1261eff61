/* Walking the goroutines that a runtime lists, and putting the one that crashed first. */
#include "runtimes/goroutines.h"

#include <stdlib.h>

#include "base/sort.h"
#include "threads/languages.h"
#include "unwind/evaluate.h"

enum {
    LARGEST_STACK_COPY = 64 << 10, /* A walk reads the rest word by word. */
    MOST_GOROUTINE_FRAMES = 1 << 23,
};

struct reader {
    struct target *target;
    const struct arch *arch;
    struct target_runtimes *runtimes;
    const struct target_runtime *runtime;
    struct walks *walks;
    struct thread scratch; /* Has the frames of a walk, of which few are kept. */
    uint8_t *stack_copy;
    size_t frame_count;
    bool lacks_list;
};

/* ---- Walking one ---- */

static struct bytes stack_of(const struct reader *reader, const struct goroutine *goroutine)
{
    struct bytes saved = us_saved_memory_at(reader->target, goroutine->sp);
    size_t size = (size_t)MIN(goroutine->stack_top - goroutine->sp, LARGEST_STACK_COPY);
    if (saved.size || !us_read_target(reader->target, goroutine->sp, reader->stack_copy, size))
        return saved;
    return (struct bytes){reader->stack_copy, size};
}

static unspool_frame *walk_from_saved(struct reader *reader, const struct goroutine *goroutine)
{
    const struct arch *arch = reader->arch;
    unspool_registers *registers = &reader->scratch.registers;
    registers->known = 0;
    register_set(registers, arch->pc, goroutine->pc);
    register_set(registers, arch->sp, goroutine->sp);
    if (arch_has_link_register(arch) && goroutine->link)
        register_set(registers, arch->return_column, goroutine->link);
    unspool_frame *native =
        us_walk_plainly(reader->walks, &reader->scratch, stack_of(reader, goroutine));
    if (reader->scratch.frames.count && !reader->target->is_out_of_memory)
        reader->scratch.frames.items->kind = native->kind = (uint8_t)goroutine->kind;
    return native;
}

static unspool_frame *walk_from_thread(struct reader *reader, const struct goroutine *goroutine)
{
    reader->scratch.registers = reader->target->threads.items[goroutine->thread->index].registers;
    uint64_t sp = goroutine->thread->sp;
    return us_walk_plainly(reader->walks, &reader->scratch, us_saved_memory_at(reader->target, sp));
}

static uint64_t root_of(const struct thread *thread)
{
    return thread->shown.end == UNSPOOL_END_ROOT && thread->frames.count
               ? thread->frames.items[thread->frames.count - 1].address
               : 0;
}

/*
 * A goroutine in a call of C code is walked from its thread, which shows that code too, but only if
 * that walk comes back to the goroutine's own stack.
 */
static unspool_frame *walk(struct reader *reader, const struct goroutine *goroutine)
{
    if (goroutine->thread && !goroutine->sp)
        return walk_from_thread(reader, goroutine);
    unspool_frame *native = walk_from_saved(reader, goroutine);
    uint64_t root = root_of(&reader->scratch);
    if (!goroutine->thread || !root)
        return native;
    native = walk_from_thread(reader, goroutine);
    return root_of(&reader->scratch) == root ? native : walk_from_saved(reader, goroutine);
}

static void keep_frames(struct reader *reader, struct thread *kept)
{
    struct target *target = reader->target;
    struct thread *scratch = &reader->scratch;
    size_t room = MOST_GOROUTINE_FRAMES - MIN(reader->frame_count, MOST_GOROUTINE_FRAMES - 1);
    size_t count = MIN(scratch->frames.count, room);
    kept->shown.end = count < scratch->frames.count ? UNSPOOL_END_DEPTH_LIMIT : scratch->shown.end;
    if (!count || !allocated(target, vec_reserve(&kept->frames, count)))
        return;
    memcpy(kept->frames.items, scratch->frames.items, count * sizeof *kept->frames.items);
    reader->frame_count += kept->shown.frame_count = kept->frames.count = count;
    vec_shrink(&kept->frames);
}

static void add_goroutine(struct reader *reader, const struct goroutine *goroutine)
{
    struct target *target = reader->target;
    const unspool_thread *runner =
        goroutine->thread ? &target->threads.items[goroutine->thread->index].shown : NULL;
    bool has_lines = !(target->options.flags & UNSPOOL_THREADS_NO_LINES);
    struct thread added = {
        .shown = {
            .id = goroutine->id,
            .crash = runner ? runner->crash : NULL,
            .remark = goroutine->is_locked ? "locked to thread" : NULL,
            .state = us_keep_name(target, goroutine->state),
            .wait_reason = us_keep_name(target, goroutine->wait_reason),
            .waited_seconds = goroutine->waited_seconds,
            .thread_id = runner ? runner->id : 0,
            .parent_id = goroutine->parent_id,
            .creator = {.function = us_keep_name(target, goroutine->creator.function),
                        .file = has_lines ? us_keep_name(target, goroutine->creator.file) : NULL,
                        .line = has_lines ? goroutine->creator.line : 0},
        }};
    if (!allocated(target, vec_reserve(&target->goroutines, 1)))
        return;
    const unspool_frame *native = walk(reader, goroutine);
    if (!target->is_out_of_memory)
        us_add_goroutine_frames(target, reader->runtimes, reader->runtime, &reader->scratch,
                                native);
    /* Hidden frames may number millions, and help to name a neighbour only in a thread's walk. */
    if (!runner)
        us_drop_hidden_frames(target, &reader->scratch);
    keep_frames(reader, &added);
    target->goroutines.items[target->goroutines.count++] = added;
}

/* ---- All of them ---- */

static void move_crash(struct target *target, size_t faulting)
{
    struct thread *threads = target->threads.items;
    const char *crash = threads->shown.crash;
    threads->shown.crash = NULL;
    threads[faulting].shown.crash = crash;
}

static void read_runtime(struct reader *reader, struct goroutine_listing listing)
{
    struct target *target = reader->target;
    const char *path = reader->runtime->image.path;
    listing.has_crashed = target->threads.items->shown.crash != NULL;
    reader->runtime->runtime->list_goroutines(reader->runtime->state, &listing);
    allocated(target, !listing.is_out_of_memory);
    reader->lacks_list |= listing.lacks_list;
    if (listing.faulting_thread)
        move_crash(target, listing.faulting_thread->index);
    for (size_t i = 0; i < listing.goroutines.count && !target->is_out_of_memory; i++)
        add_goroutine(reader, &listing.goroutines.items[i]);
    if (listing.unreadable_count)
        us_warn(&target->warner, "%s: %zu entries of its list of goroutines cannot be read", path,
                listing.unreadable_count);
    if (listing.excess_count)
        us_warn(&target->warner, "%s: only its first %d goroutines are read, and not %zu more",
                path, MOST_GOROUTINES, listing.excess_count);
    free(listing.goroutines.items);
}

void us_add_goroutines(struct target *target, struct target_runtimes *runtimes, struct walks *walks)
{
    size_t count = target->threads.count;
    struct reader reader = {target, us_arch(target->arch), runtimes, .walks = walks,
                            .stack_copy = malloc(LARGEST_STACK_COPY)};
    struct stopped_thread *threads = calloc(count, sizeof *threads);
    for (size_t i = 0; threads && i < count; i++)
        threads[i] =
            (struct stopped_thread){target->threads.items[i].registers.value[reader.arch->sp], i};
    bool had_crash = target->threads.items->shown.crash;
    if (allocated(target, threads && reader.stack_copy &&
                              us_sort_by_key(threads, count, sizeof *threads))) {
        for (size_t i = 0; i < runtimes->list.count; i++) {
            reader.runtime = &runtimes->list.items[i];
            if (reader.runtime->runtime->list_goroutines)
                read_runtime(&reader, (struct goroutine_listing){&runtimes->stack.memory, threads,
                                                                 .thread_count = count});
        }
    }
    /* A plugin has a runtime too, which never starts. */
    if (reader.lacks_list && !target->goroutines.count)
        us_warn(&target->warner, "%s: Go's list of goroutines is not in what can be read of it",
                target->name);
    if (had_crash && !target->threads.items->shown.crash)
        us_sort_threads(target, target->threads.items, count);
    us_sort_threads(target, target->goroutines.items, target->goroutines.count);
    free(reader.scratch.frames.items);
    free(reader.stack_copy);
    free(threads);
}
