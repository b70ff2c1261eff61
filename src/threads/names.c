/* Naming the frames. Opening debug info takes most of the time, so each module gets a thread. */
#include <stdlib.h>

#include "base/jobs.h"
#include "base/sort.h"
#include "names/frames.h"
#include "symbols/symbolizer.h"
#include "threads/languages.h"
#include "threads/shared_modules.h"

enum {
    MOST_FILES_WARNED_OF = 100,
};

struct request {
    uint64_t link_address;
    unspool_thread_frame *frame;
    struct image *image; /* May be NULL. */
};

/* The frames that lie in one module. */
struct naming {
    unspool_symbolizer *symbolizer;
    VEC(struct request) requests;
    struct arena sources;
    bool lacks_debug_file, is_out_of_memory;
};

struct namings {
    struct target *target;
    struct map by_module;
    VEC(struct naming *) list;
    size_t warning_count;
    unsigned want;
    atomic_size_t tasks_taken;
};

/* The result is the reader's or the target's. NULL if memory ran out. */
static unspool_symbolizer *symbolizer_of(struct target *target, unspool_module *module)
{
    struct shared_module *shared = target->shared ? us_shared_module(target->shared, module) : NULL;
    if (shared && shared->symbolizer)
        return shared->symbolizer;
    unspool_symbolizer_options options = {sizeof options, target->options.demangle,
                                          target->options.demangle_context, 1};
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, &options, NULL);
    if (shared)
        return shared->symbolizer = symbolizer;
    if (symbolizer && vec_push(&target->symbolizers, symbolizer))
        return symbolizer;
    unspool_symbolizer_free(symbolizer);
    return NULL;
}

static struct naming *naming_of(struct namings *namings, unspool_module *module)
{
    struct target *target = namings->target;
    struct naming *naming = us_map_get(&namings->by_module, module->stamp);
    if (naming)
        return naming;
    struct naming fresh = {.symbolizer = symbolizer_of(target, module)};
    if (!fresh.symbolizer)
        return NULL;
    naming = us_arena_copy(&target->arena, &fresh, sizeof fresh);
    return naming && vec_push(&namings->list, naming) &&
                   us_map_put(&namings->by_module, module->stamp, naming)
               ? naming
               : NULL;
}

static void request(struct namings *namings, unspool_module *module, struct request request)
{
    struct naming *naming = naming_of(namings, module);
    allocated(namings->target, naming && vec_push(&naming->requests, request));
}

static bool is_new_warning(const struct target *target, const char *subject)
{
    return !target->shared || us_is_new_warning(target->shared, subject);
}

/* Returns false if memory ran out. `miss` says why the frame has no name, if it has none. */
static bool name_frame(const struct namings *namings, struct name_source source,
                       struct request request, struct arena *arena, unspool_miss *miss)
{
    unspool_source_frame frames[UNSPOOL_MAX_SOURCE_FRAMES];
    unspool_source_info info;
    us_name_address(source, request.link_address, namings->want, frames, &info);
    *miss = info.frame_count ? UNSPOOL_MISS_NONE : info.miss;
    size_t count = info.frame_count;
    if (namings->target->options.flags & UNSPOOL_THREADS_NO_INLINE)
        count = MIN(count, 1);
    request.frame->sources =
        us_arena_copy(arena, frames + info.frame_count - count, count * sizeof *frames);
    request.frame->source_count = request.frame->sources ? (uint32_t)count : 0;
    return request.frame->sources && info.miss != UNSPOOL_MISS_NO_MEMORY;
}

static enum frame_address kind_of_frame(const struct thread *thread, size_t depth)
{
    const unspool_thread_frame *frame = &thread->frames.items[depth];
    if (frame->kind != UNSPOOL_ADDRESS_RETURN)
        return ADDRESS_OF_INSTRUCTION;
    bool has_interrupted = depth + 1 < thread->frames.count && frame[1].kind == UNSPOOL_ADDRESS_PC;
    return has_interrupted ? ADDRESS_BEFORE_SIGNAL : ADDRESS_AFTER_CALL;
}

/* The run-time address at which to look up a frame's name. */
static uint64_t address_to_name(const struct target *target, const struct thread *thread,
                                size_t depth)
{
    uint64_t address = thread->frames.items[depth].address;
    const struct region *region = us_space_region(target->space, address);
    uint64_t load_bias = region ? region->load_bias : 0;
    return load_bias + us_address_to_name(region ? region->module : NULL, address - load_bias,
                                          kind_of_frame(thread, depth));
}

/* Names generated code at once, and queues any other frame for its module. */
static void sort_frame(struct namings *namings, unspool_thread_frame *frame, uint64_t address)
{
    struct target *target = namings->target;
    const struct region *region = us_space_region(target->space, address);
    if (!region)
        return;
    struct image *image = image_of_tag(target, region->tag);
    if (image && image->trouble && !image->is_used && is_new_warning(target, image->trouble) &&
        namings->warning_count++ < MOST_FILES_WARNED_OF)
        us_warn(&target->warner, "%s", image->trouble);
    if (image)
        image->is_used = true;

    unspool_miss miss;
    if (region->code)
        allocated(target, name_frame(namings, (struct name_source){.code = region->code},
                                     (struct request){address - region->load_bias, frame, NULL},
                                     &target->arena, &miss));
    else if (region->module)
        request(namings, region->module,
                (struct request){address - region->load_bias, frame, image});
    else if (image && image->debug_only && image->placement.method == PLACED_BY_BASE)
        request(namings, image->debug_only,
                (struct request){address - image->placement.load_bias, frame, image});
}

static void answer(const struct namings *namings, struct naming *naming, struct request request)
{
    unspool_miss miss;
    naming->is_out_of_memory |=
        !name_frame(namings, (struct name_source){.symbolizer = naming->symbolizer}, request,
                    &naming->sources, &miss);
    naming->lacks_debug_file |= miss == UNSPOOL_MISS_NO_FILE;
}

static void answer_all(const struct namings *namings, struct naming *naming)
{
    struct request *requests = naming->requests.items;
    naming->is_out_of_memory = !us_sort_by_key(requests, naming->requests.count, sizeof *requests);
    for (size_t i = 0; i < naming->requests.count; i++) {
        if (i && requests[i].link_address == requests[i - 1].link_address) {
            requests[i].frame->sources = requests[i - 1].frame->sources;
            requests[i].frame->source_count = requests[i - 1].frame->source_count;
        } else {
            answer(namings, naming, requests[i]);
        }
    }
}

/* A thread that finds no module left helps with the others' sections. */
static void run_tasks(void *context, size_t job)
{
    (void)job;
    struct namings *namings = context;
    size_t count = namings->list.count;
    for (size_t task; (task = atomic_fetch_add(&namings->tasks_taken, 1)) < 2 * count;) {
        if (task < count)
            answer_all(namings, namings->list.items[task]);
        else
            us_symbolizer_read_ahead(namings->list.items[task - count]->symbolizer, namings->want);
    }
}

static void note_symbols(struct image *image, const unspool_thread_frame *frame)
{
    for (uint32_t i = 0; image && i < frame->source_count; i++) {
        image->has_names |= frame->sources[i].function != NULL;
        image->has_lines |= frame->sources[i].line != 0;
    }
}

static void finish(struct target *target, struct naming *naming)
{
    const char *path = naming->symbolizer->module->binary->path;
    if (naming->lacks_debug_file && is_new_warning(target, path))
        us_warn(&target->warner, "%s: its debug file was not found, so some frames have no names",
                path);
    for (size_t i = 0; i < naming->requests.count; i++)
        note_symbols(naming->requests.items[i].image, naming->requests.items[i].frame);
    if (!allocated(target,
                   !naming->is_out_of_memory && vec_push(&target->source_arenas, naming->sources)))
        us_arena_free(&naming->sources);
    free(naming->requests.items);
}

void us_name_frames(struct target *target)
{
    struct namings namings = {.target = target,
                              .want = UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS};
    if (target->options.flags & UNSPOOL_THREADS_NO_LINES)
        namings.want = UNSPOOL_WANT_SYMBOL;
    for (size_t i = 0; stack_at(target, i); i++) {
        struct thread *thread = stack_at(target, i);
        for (size_t depth = 0; depth < thread->frames.count; depth++) {
            if (us_needs_name(thread, depth))
                sort_frame(&namings, &thread->frames.items[depth],
                           address_to_name(target, thread, depth));
        }
    }
    if (namings.warning_count > MOST_FILES_WARNED_OF)
        us_warn(&target->warner, "and %zu more binaries like these",
                namings.warning_count - MOST_FILES_WARNED_OF);
    us_run_jobs(MIN(us_count_jobs(target->options.jobs), namings.list.count + 1), run_tasks,
                &namings);
    for (size_t i = 0; i < namings.list.count; i++)
        finish(target, namings.list.items[i]);
    for (size_t i = 0; stack_at(target, i); i++)
        us_drop_hidden_frames(target, stack_at(target, i));
    free(namings.list.items);
    us_map_free(&namings.by_module);
}
