/* Folded stacks: a line "thread;root;...;leaf WEIGHT" for each distinct stack of names. */
#include <stdlib.h>

#include "export/formats.h"

enum {
    RUN_SIZE = 1024 * sizeof(uint32_t),
    SHORT_NAME = 64,
};

typedef uint32_t name_id;

/* In a stack's key, an id with this bit stands for a run of names. */
#define RUN_BIT (UINT32_C(1) << 31)

struct folded {
    const struct export_request *request;
    name_id end_names[LAST_END + 1], joined_name;

    pthread_mutex_t lock; /* Guards the names. */
    struct dict names;    /* Each value is the name's id plus one. */
    VEC(const struct dict_entry *) names_by_id;

    struct dict weights; /* By stack: the ids of its names, root first. */

    /* Deep stacks are cut into runs of RUN_SIZE bytes, which a recursion's stacks share. */
    struct dict runs; /* Each value is the run's index plus one. */
    VEC(const struct dict_entry *) runs_by_index;
    struct text key;

    /* For the output: every name with a ';' after it, and where each starts, by id. */
    struct text spellings;
    size_t *spelling_starts;
};

/* A location's rendering: the names of its inline chain, outermost first. */
struct name_chain {
    uint32_t count;
    name_id names[];
};

/* A lone name is kept in the rendering's pointer itself, above this bit. */
#define LONE_NAME_BIT 1

/* A sample is rendered as this heading, and then the ids of its stack. */
struct sample_heading {
    uint64_t hash, weight, stack_size;
};

/* Removes the name that ends `text` from `start` on, and gives its id. May set `text->failed`. */
static name_id intern_name(struct folded *folded, struct text *text, size_t start)
{
    struct bytes name = bytes_slice(text_bytes(text), start, text->size - start);
    for (size_t i = start; i < text->size; i++) {
        if (UNLIKELY(text->data[i] == ';'))
            text->data[i] = ':';
    }
    text->size = start;

    pthread_mutex_lock(&folded->lock);
    struct dict_entry *entry = us_dict_intern(&folded->names, name);
    if (entry && !entry->value.number && vec_push(&folded->names_by_id, entry))
        entry->value.number = folded->names_by_id.count;
    uint64_t number = entry ? entry->value.number : 0;
    pthread_mutex_unlock(&folded->lock);
    text->failed |= !number;
    return (name_id)(number - 1);
}

/* Replaces the name that ends `text` with its id. */
static void replace_with_id(struct folded *folded, struct text *text, size_t start)
{
    name_id id = intern_name(folded, text, start);
    text_add(text, &id, sizeof id);
}

/* NULL if memory ran out. */
static const struct name_chain *
render_location(struct folded *folded, const struct location *location, struct workspace *workspace)
{
    struct profiler *profiler = folded->request->profiler;
    struct location_names *names = &workspace->names;
    us_name_location(profiler, location, false, names);
    struct text *text = &workspace->scratch;
    text->size = 0;
    text_add(text, &(struct name_chain){(uint32_t)names->frame_count}, sizeof(struct name_chain));
    for (size_t i = names->frame_count; i--;) {
        size_t start = text->size;
        if (names->frames[i].function)
            us_text_add_printable(text, names->frames[i].function);
        else
            us_add_stand_in_name(location, i + 1 < names->frame_count, text);
        replace_with_id(folded, text, start);
    }
    if (names->frame_count > 1 || text->failed)
        return us_keep_rendering(&profiler->binaries, location, text);
    uintptr_t name = ((const struct name_chain *)text->data)->names[0];
    const void *lone = number_as_pointer(name << 1 | LONE_NAME_BIT);
    set_location_rendering(location, lone);
    return lone;
}

static void add_stack(struct folded *folded, const struct batch *batch, const struct sample *sample,
                      struct workspace *workspace, struct text *out)
{
    const unspool_frame *frames = frames_of_sample(batch, sample);
    for (size_t i = sample->frame_count; i--;) {
        const struct name_chain *chain = location_rendering(frames[i].tag);
        if (UNLIKELY(!chain) && !(chain = render_location(folded, frames[i].tag, workspace))) {
            out->failed = true;
            return;
        }
        if (LIKELY((uintptr_t)chain & LONE_NAME_BIT))
            text_add_u32(out, (name_id)((uintptr_t)chain >> 1));
        else
            text_add(out, chain->names, chain->count * sizeof(name_id));
        if (UNLIKELY(is_last_joined(frames, i)))
            text_add_u32(out, folded->joined_name);
    }
}

static name_id name_of_thread(struct folded *folded, const struct sample *sample, struct text *out)
{
    size_t start = out->size;
    us_add_name_of_thread(sample->thread_name, sample->tid, out);
    return intern_name(folded, out, start);
}

static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    struct folded *folded = context;
    name_id thread = 0;
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        prefetch_locations(batch, i + 1);
        if (!i || !sample->thread_name || sample->thread_name != sample[-1].thread_name)
            thread = name_of_thread(folded, sample, out);

        size_t start = out->size;
        struct sample_heading heading = {.weight = sample->weights[folded->request->weight]};
        text_add(out, &heading, sizeof heading);
        text_add(out, &thread, sizeof thread);
        if (sample->end > UNSPOOL_END_ROOT)
            text_add(out, &folded->end_names[sample->end], sizeof(name_id));
        add_stack(folded, batch, sample, workspace, out);
        if (out->failed)
            return;
        heading.stack_size = out->size - start - sizeof heading;
        heading.hash =
            us_hash_bytes(bytes_slice(text_bytes(out), start + sizeof heading, heading.stack_size));
        memcpy(out->data + start, &heading, sizeof heading);
    }
}

/* The entry of a stack with at least one whole run. NULL if memory ran out. */
static struct dict_entry *intern_deep_stack(struct folded *folded, struct bytes stack)
{
    struct cursor ids = cursor_over(stack);
    folded->key.size = 0;
    while (cursor_left(&ids) >= RUN_SIZE) {
        struct dict_entry *run = us_dict_intern(&folded->runs, cursor_bytes(&ids, RUN_SIZE));
        if (!run || (!run->value.number && !vec_push(&folded->runs_by_index, run)))
            return NULL;
        if (!run->value.number)
            run->value.number = folded->runs_by_index.count;
        text_add_u32(&folded->key, RUN_BIT | (uint32_t)(run->value.number - 1));
    }
    text_add(&folded->key, ids.at, cursor_left(&ids));
    return folded->key.failed ? NULL : us_dict_intern(&folded->weights, text_bytes(&folded->key));
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct folded *folded = context;
    for (struct cursor samples = cursor_over(rendered); cursor_left(&samples);) {
        us_dict_prefetch(&folded->weights, cursor_u64(&samples));
        cursor_skip(&samples, sizeof(uint64_t));
        cursor_skip(&samples, cursor_u64(&samples));
    }
    for (struct cursor samples = cursor_over(rendered); cursor_left(&samples);) {
        uint64_t hash = cursor_u64(&samples), weight = cursor_u64(&samples);
        struct bytes ids = cursor_bytes(&samples, cursor_u64(&samples));
        struct dict_entry *stack = LIKELY(ids.size < RUN_SIZE)
                                       ? us_dict_intern_hashed(&folded->weights, ids, hash)
                                       : intern_deep_stack(folded, ids);
        if (!stack)
            return us_fail_memory(error);
        stack->value.number += weight;
    }
    return true;
}

/* Returns false if memory ran out. */
static bool spell_names(struct folded *folded)
{
    size_t count = folded->names_by_id.count;
    if (!(folded->spelling_starts = calloc(count + 1, sizeof(size_t))))
        return false;
    for (size_t id = 0; id < count; id++) {
        const struct dict_entry *name = folded->names_by_id.items[id];
        text_add(&folded->spellings, name->key, name->key_size);
        text_add_char(&folded->spellings, ';');
        folded->spelling_starts[id + 1] = folded->spellings.size;
    }
    text_add_zeros(&folded->spellings, SHORT_NAME);
    return !folded->spellings.failed;
}

/* A deep stack of long names is too large to be held, so this may write part of a line. */
static bool add_names(const struct folded *folded, struct cursor ids, struct text *text,
                      unspool_error *error)
{
    while (cursor_left(&ids)) {
        if (!output_flush_if_full(&folded->request->output, text, error))
            return false;
        const size_t *start = &folded->spelling_starts[cursor_u32(&ids)];
        const char *name = folded->spellings.data + start[0];
        size_t size = start[1] - start[0];
        /* A copy of one fixed size has no branch to mispredict. */
        if (size <= SHORT_NAME && text_reserve(text, SHORT_NAME)) {
            memcpy(text->data + text->size, name, SHORT_NAME);
            text->size += size;
        } else {
            text_add(text, name, size);
        }
    }
    return true;
}

static bool add_line(const struct folded *folded, const struct dict_entry *stack, struct text *text,
                     unspool_error *error)
{
    struct cursor ids = cursor_over(dict_key(stack)), ahead = ids;
    for (name_id id; (id = cursor_u32(&ahead)) & RUN_BIT; ids = ahead) {
        struct bytes run = dict_key(folded->runs_by_index.items[id - RUN_BIT]);
        if (!add_names(folded, cursor_over(run), text, error))
            return false;
    }
    if (!add_names(folded, ids, text, error))
        return false;
    if (text->size)
        text->data[text->size - 1] = ' '; /* In place of the last ';'. */
    us_text_add_decimal(text, stack->value.number, 0, ' ');
    text_add_char(text, '\n');
    return true;
}

/* The lines are in the order in which the stacks first appeared. */
static bool write_lines(const struct folded *folded, unspool_error *error)
{
    size_t count = folded->weights.by_hash.count, unfilled = count;
    const struct dict_entry **stacks = calloc(count + 1, sizeof *stacks);
    if (!stacks)
        return us_fail_memory(error);
    for (const struct dict_entry *stack = folded->weights.newest; stack; stack = stack->older)
        stacks[--unfilled] = stack;

    struct text text = {0};
    bool is_written = true;
    for (size_t i = unfilled; is_written && i < count; i++)
        is_written = add_line(folded, stacks[i], &text, error);
    is_written = is_written && output_flush(&folded->request->output, &text, error);
    us_text_free(&text);
    free(stacks);
    return is_written;
}

static bool name_ends(struct folded *folded)
{
    struct text text = {0};
    for (size_t end = UNSPOOL_END_ROOT + 1; end < COUNT_OF(folded->end_names); end++) {
        us_add_name_of_end((unspool_end)end, &text);
        folded->end_names[end] = intern_name(folded, &text, 0);
    }
    text_add_string(&text, JOINED_NAME);
    folded->joined_name = intern_name(folded, &text, 0);
    bool is_done = !text.failed;
    us_text_free(&text);
    return is_done;
}

bool us_write_folded(const struct export_request *request, unspool_error *error)
{
    if (request->model || request->load || shape_of_request(request))
        return us_write_folded_model(request, error);
    struct folded folded = {.request = request, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct sink sink = {&folded, render, .commit = commit};
    bool is_done = (name_ends(&folded) || us_fail_memory(error)) &&
                   profiler_feed_all(request->profiler, &sink, error) &&
                   (spell_names(&folded) || us_fail_memory(error)) && write_lines(&folded, error);
    us_text_free(&folded.spellings);
    free(folded.spelling_starts);
    us_dict_free(&folded.weights);
    us_dict_free(&folded.runs);
    free(folded.runs_by_index.items);
    us_text_free(&folded.key);
    us_dict_free(&folded.names);
    free(folded.names_by_id.items);
    pthread_mutex_destroy(&folded.lock);
    return is_done;
}
