#include "threads/languages.h"

#include <stdlib.h>

#include "base/sort.h"
#include "object/module.h"

struct added_frame {
    uint64_t native_index;
    unspool_thread_frame frame;
};

/* In place of the method of a native frame that is to be dropped. */
#define HIDDEN UINT8_MAX

/* ---- Runtimes ---- */

bool us_find_runtimes(struct target *target, struct target_runtimes *runtimes)
{
    bool is_any_cut = false;
    for (size_t i = 0; i < target->threads.count; i++)
        is_any_cut |= target->threads.items[i].shown.end != UNSPOOL_END_ROOT;
    for (const struct dict_entry *entry = target->images.newest; entry; entry = entry->older) {
        struct image *image = entry->value.pointer;
        if (image && is_any_cut && us_is_named_like_runtime(image->path))
            us_seek_image(target, image);
        const struct region *region =
            image && image->module && image->ranges.count
                ? us_space_region(target->space, image->ranges.items->start)
                : NULL;
        const struct runtime *runtime = region ? us_runtime_in(region->module, image->path) : NULL;
        if (!runtime ||
            (runtime->list_goroutines && !(target->options.flags & UNSPOOL_THREADS_GOROUTINES)))
            continue;
        struct target_runtime found = {
            runtime, .image = {region->module, region->load_bias, image->path, target->warner}};
        allocated(target, vec_push(&runtimes->list, found));
    }
    return runtimes->list.count > 0;
}

/* A core leaves out the pages of files that nothing can have written to. */
static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct target_runtimes *runtimes = context;
    if (us_read_target(runtimes->target, address, out, size))
        return true;
    for (size_t i = 0; i < runtimes->list.count; i++) {
        const struct runtime_image *image = &runtimes->list.items[i].image;
        const struct section *constants = us_object_section(image->module->binary, ".rodata");
        if (!constants)
            continue;
        struct cursor bytes =
            cursor_at(constants->stored, address - image->load_bias - constants->link_address);
        cursor_copy(&bytes, out, size);
        if (!bytes.failed)
            return true;
    }
    return false;
}

bool us_open_runtimes(struct target *target, struct target_runtimes *runtimes)
{
    for (size_t i = 0; i < runtimes->list.count; i++) {
        struct target_runtime *found = &runtimes->list.items[i];
        found->state = found->runtime->open(&found->image);
        if (!allocated(target, found->state))
            return false;
        if (found->runtime->walk)
            runtimes->walker = found;
    }
    runtimes->target = target;
    runtimes->stack.memory = (struct runtime_memory){read_memory, NULL, runtimes};
    runtimes->stack.space = target->space;
    return true;
}

void us_close_runtimes(struct target_runtimes *runtimes)
{
    for (size_t i = 0; i < runtimes->list.count; i++) {
        if (runtimes->list.items[i].state)
            runtimes->list.items[i].runtime->close(runtimes->list.items[i].state);
    }
    free(runtimes->list.items);
    free(runtimes->added.items);
    us_runtime_stack_free(&runtimes->stack);
}

/* ---- One thread ---- */

void us_begin_language_frames(struct target *target, struct target_runtimes *runtimes,
                              const struct thread *thread)
{
    struct runtime_stack *stack = &runtimes->stack;
    allocated(target, !stack->is_out_of_memory);
    clear_runtime_stack(stack);
    stack->registers = &thread->registers;
    stack->thread_id = thread->shown.id;
    stack->native = NULL;
    stack->native_count = runtimes->added.count = 0;
}

const char *us_keep_name(struct target *target, const char *name)
{
    if (!name)
        return NULL;
    const struct dict_entry *entry = us_dict_intern(&target->language_names, bytes_of_string(name));
    return allocated(target, entry) ? entry->key : NULL;
}

/* Takes one physical frame and the calls inlined into it. */
static unspool_thread_frame shown_frame(struct target *target, const char *language,
                                        const struct language_frame *levels, size_t count)
{
    unspool_thread_frame frame = {.module_name = language, .method = UNSPOOL_METHOD_RUNTIME};
    size_t first = target->options.flags & UNSPOOL_THREADS_NO_INLINE ? count - 1 : 0;
    unspool_source_frame *sources =
        us_arena_alloc(&target->arena, (count - first) * sizeof *sources);
    for (size_t i = first; allocated(target, sources) && i < count; i++) {
        bool has_line = !(target->options.flags & UNSPOOL_THREADS_NO_LINES);
        sources[frame.source_count++] = (unspool_source_frame){
            .function = us_keep_name(target, levels[i].function),
            .file = has_line ? us_keep_name(target, levels[i].file) : NULL,
            .line = has_line ? levels[i].line : 0,
        };
        if (levels[i].may_be_stale)
            frame.method = UNSPOOL_METHOD_RUNTIME_UNSURE;
    }
    frame.sources = sources;
    return frame;
}

static void take_frames(struct target *target, struct target_runtimes *runtimes,
                        const struct runtime *runtime)
{
    struct runtime_stack *stack = &runtimes->stack;
    const struct language_frame *frames = stack->frames.items;
    for (size_t first = 0, end = 0; first < stack->frames.count; first = end) {
        while (frames[end++].is_inlined && end < stack->frames.count)
            continue;
        struct added_frame added = {
            frames[first].native_index,
            shown_frame(target, runtime->name, frames + first, end - first)};
        allocated(target, vec_push(&runtimes->added, added));
    }
    stack->frames.count = 0;
}

static bool is_hidden(const struct target *target, const struct runtime_stack *stack, size_t index)
{
    uint8_t role = index < stack->roles.count ? stack->roles.items[index] : NATIVE_SHOWN;
    return role == NATIVE_REPLACED ||
           (role == NATIVE_INTERNAL && !(target->options.flags & UNSPOOL_THREADS_RUNTIME_FRAMES));
}

/* Fills the list from its end, so that each native frame moves only once. */
static void insert_frames(struct target *target, const struct target_runtimes *runtimes,
                          struct thread *thread)
{
    size_t native_left = thread->frames.count, added_left = runtimes->added.count;
    if (!allocated(target, vec_reserve(&thread->frames, added_left)))
        return;
    thread->frames.count += added_left;
    unspool_thread_frame *frames = thread->frames.items, runner = {0};
    for (size_t slot = thread->frames.count; slot--;) {
        const struct added_frame *added =
            added_left ? &runtimes->added.items[added_left - 1] : NULL;
        if (added && added->native_index >= native_left) {
            frames[slot] = added->frame;
            frames[slot].address = runner.address;
            frames[slot].kind = runner.kind;
            if (runner.method == UNSPOOL_METHOD_SCAN || runner.method == UNSPOOL_METHOD_AFTER_SCAN)
                frames[slot].method = UNSPOOL_METHOD_RUNTIME_UNSURE;
            added_left--;
        } else {
            frames[slot] = runner = frames[--native_left];
            if (is_hidden(target, &runtimes->stack, native_left))
                frames[slot].method = HIDDEN;
        }
    }
}

void us_add_language_frames(struct target *target, struct target_runtimes *runtimes,
                            struct thread *thread, const unspool_frame *native)
{
    struct runtime_stack *stack = &runtimes->stack;
    stack->native = native;
    stack->native_count = thread->frames.count;
    stack->end = thread->shown.end;
    if (runtimes->walker)
        take_frames(target, runtimes, runtimes->walker->runtime);
    for (size_t i = 0; i < runtimes->list.count; i++) {
        const struct target_runtime *found = &runtimes->list.items[i];
        if (found->runtime->find_frames)
            found->runtime->find_frames(found->state, stack);
        take_frames(target, runtimes, found->runtime);
    }
    thread->shown.remark = us_keep_name(target, stack->remark);
    allocated(target, !stack->is_out_of_memory);
    if (runtimes->added.count &&
        allocated(target, us_sort_by_key(runtimes->added.items, runtimes->added.count,
                                         sizeof *runtimes->added.items)))
        insert_frames(target, runtimes, thread);
}

void us_add_goroutine_frames(struct target *target, struct target_runtimes *runtimes,
                             const struct target_runtime *found, struct thread *goroutine,
                             const unspool_frame *native)
{
    struct runtime_stack *stack = &runtimes->stack;
    us_begin_language_frames(target, runtimes, goroutine);
    stack->native = native;
    stack->native_count = goroutine->frames.count;
    found->runtime->name_goroutine_frames(
        found->state, stack, !(target->options.flags & UNSPOOL_THREADS_RUNTIME_FRAMES));
    take_frames(target, runtimes, found->runtime);
    if (allocated(target, !stack->is_out_of_memory))
        insert_frames(target, runtimes, goroutine);
}

/* ---- Naming ---- */

bool us_needs_name(const struct thread *thread, size_t depth)
{
    uint8_t method = thread->frames.items[depth].method;
    return method != HIDDEN && method != UNSPOOL_METHOD_RUNTIME &&
           method != UNSPOOL_METHOD_RUNTIME_UNSURE;
}

void us_drop_hidden_frames(struct target *target, struct thread *thread)
{
    size_t kept = 0;
    for (size_t i = 0; i < thread->frames.count; i++) {
        if (thread->frames.items[i].method != HIDDEN)
            thread->frames.items[kept++] = thread->frames.items[i];
    }
    if (kept > target->options.max_frames)
        thread->shown.end = UNSPOOL_END_DEPTH_LIMIT;
    thread->shown.frame_count = thread->frames.count = MIN(kept, target->options.max_frames);
}
