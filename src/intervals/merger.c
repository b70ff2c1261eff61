#include "intervals/merger.h"

#include <stdlib.h>

/* What the merged model has of an interval's entry. It is copied once a chosen sample needs it. */
struct copy {
    uint32_t id;
    bool is_made;
    bool is_guessed; /* For a node: its stack holds a guess. */
};

struct copier {
    struct merger *merger;
    struct model *model;
    const struct model *tables;
    struct copy *frames, *nodes, *threads, *strings;
};

static uint32_t copy_string(const struct copier *copier, uint32_t id)
{
    struct copy *copy = &copier->strings[id];
    if (!copy->is_made)
        copy->id =
            us_model_string(copier->model, bytes_of_string(copier->tables->strings.items[id]));
    copy->is_made = true;
    return copy->id;
}

static uint32_t copy_binary(const struct copier *copier, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    struct model_binary binary = copier->tables->binaries.items[id];
    binary.path = copy_string(copier, binary.path);
    binary.build_id = copy_string(copier, binary.build_id);
    return us_model_binary(copier->model, &copier->merger->binary_ids, binary);
}

static uint32_t copy_function(const struct copier *copier, uint32_t id)
{
    struct model_function function = copier->tables->functions.items[id];
    function.name = copy_string(copier, function.name);
    function.file = copier->model->has_lines ? copy_string(copier, function.file) : 0;
    function.binary = copy_binary(copier, function.binary);
    return us_model_function(copier->model, &copier->merger->function_ids, function);
}

/* Copies the frames of one address, and gives the first. */
static uint32_t copy_frames(const struct copier *copier, uint32_t first)
{
    struct merger *merger = copier->merger;
    struct model *model = copier->model;
    if (copier->frames[first].is_made)
        return copier->frames[first].id;
    const struct model_frame *frames = &copier->tables->frames.items[first];
    uint16_t count = merger->skips_inlined ? 1 : frames->level_count;
    struct text *key = &merger->key;
    key->size = 0;
    text_add_u64(key, model->has_lines ? frames->address : 0);
    for (size_t i = 0; i < count; i++) {
        text_add_u32(key, copy_function(copier, frames[i].function));
        text_add_u32(key, model->has_lines ? frames[i].line : 0);
    }
    model->is_out_of_memory |= key->failed || model->frames.count >= NO_ID >> 3;
    uint32_t id =
        us_model_intern(model, &merger->first_frames, text_bytes(key), model->frames.count);
    if (id == model->frames.count) {
        struct cursor fields = cursor_over(text_bytes(key));
        struct model_frame frame = {.address = cursor_u64(&fields), .level_count = count};
        for (; frame.depth < count; frame.depth++) {
            frame.function = cursor_u32(&fields);
            frame.line = cursor_u32(&fields);
            model->is_out_of_memory |= !vec_push(&model->frames, frame);
        }
    }
    copier->frames[first] = (struct copy){id, .is_made = true};
    return id;
}

/* Gives the node of the address's innermost frame. */
static uint32_t copy_node(const struct copier *copier, uint32_t parent, struct model_node node)
{
    struct model *model = copier->model;
    uint32_t first = copy_frames(copier, node.frame);
    uint64_t edge = (uint64_t)parent << 32 | first << 2 | node.trust;
    uint32_t id = id_in_map(&copier->merger->nodes_by_edge, edge);
    if (id != NO_ID || model->is_out_of_memory)
        return id;
    id = add_nodes_of_address(model, parent, first, node.trust);
    model->is_out_of_memory |= !put_id_in_map(&copier->merger->nodes_by_edge, edge, id);
    return id;
}

static struct copy copy_stack(const struct copier *copier, uint32_t leaf)
{
    struct merger *merger = copier->merger;
    const struct model_node *nodes = copier->tables->nodes.items;
    merger->unmade.count = 0;
    for (; leaf != NO_ID && !copier->nodes[leaf].is_made; leaf = nodes[leaf].parent)
        copier->model->is_out_of_memory |= !vec_push(&merger->unmade, leaf);
    struct copy copy = leaf == NO_ID ? (struct copy){NO_ID, .is_made = true} : copier->nodes[leaf];
    while (merger->unmade.count && !copier->model->is_out_of_memory) {
        uint32_t next = merger->unmade.items[--merger->unmade.count];
        copy.id = copy_node(copier, copy.id, nodes[next]);
        copy.is_guessed |= nodes[next].trust == TRUST_GUESSED;
        copier->nodes[next] = copy;
    }
    return copy;
}

static uint32_t copy_thread(const struct copier *copier, uint32_t id)
{
    struct model *model = copier->model;
    struct copy *copy = &copier->threads[id];
    if (copy->is_made)
        return copy->id;
    struct model_thread thread = us_model_copy_thread(model, copier->tables, id);
    copy->is_made = true;
    copy->id = us_model_thread(model, &copier->merger->thread_ids, thread);
    return copy->id;
}

/* ---- Samples ---- */

/* Also cuts a span to the chosen times. */
static bool is_chosen(const struct copier *copier, struct model_sample *stored)
{
    const struct filter *filter = copier->merger->filter;
    if (!filter->is_set)
        return true;
    const struct model_thread *thread = &copier->tables->threads.items[stored->thread];
    const char *const *strings = copier->tables->strings.items;
    struct sample sample = {stored->time,           {stored->weights[WEIGHT_OWN]},
                            .pid = thread->pid,     .tid = thread->tid,
                            .state = stored->state, .is_span = has_spans(copier->model->event)};
    if (sample.is_span) {
        struct time_span part = us_filter_part_of_span(filter, &sample);
        stored->time = part.end;
        stored->weights[WEIGHT_OWN] = part.length;
    }
    return us_filter_passes(filter, &sample,
                            us_dict_find(&filter->comms, bytes_of_string(strings[thread->name]))) &&
           us_filter_passes_labels(
               filter, strings[thread->executable ? thread->executable : thread->program],
               strings[thread->container], strings[thread->unit]);
}

static void count_sample(const struct merger *merger, const struct model_sample *sample,
                         bool is_guessed)
{
    unspool_recording_summary *summary = merger->summary;
    summary->samples++;
    summary->unwound += sample->end != UNSPOOL_END_NONE &&
                        sample->end != UNSPOOL_END_NO_USER_STACK &&
                        sample->end != UNSPOOL_END_UNAVAILABLE;
    summary->ends[sample->end] += sample->end != UNSPOOL_END_NONE;
    summary->guessed += is_guessed;
    summary->joined += sample->is_joined;
    if (has_spans(merger->model->event)) {
        summary->state_times[sample->state] += sample->weights[WEIGHT_OWN];
        if (sample->end == UNSPOOL_END_UNAVAILABLE)
            summary->time_without_stack += sample->weights[WEIGHT_OWN];
    }
}

static void merge_sample(const struct copier *copier, struct model_sample sample)
{
    struct merger *merger = copier->merger;
    if (!is_chosen(copier, &sample))
        return;
    struct copy stack = copy_stack(copier, sample.node);
    sample.node = stack.id;
    sample.thread = copy_thread(copier, sample.thread) & (MOST_MODEL_THREADS - 1U);
    merger->has_overflowed |= __builtin_add_overflow(
        merger->total_weight, sample.weights[WEIGHT_OWN], &merger->total_weight);
    count_sample(merger, &sample, stack.is_guessed);
    us_model_add_sample(copier->model, &merger->samples_by_stack, &sample,
                        !copier->model->has_timeline);
}

void us_merge_interval(struct merger *merger, const struct interval *interval)
{
    const struct model *tables = &interval->tables;
    struct copier copier = {merger, merger->model, .tables = tables};
    copier.frames = calloc(tables->frames.count + tables->nodes.count + tables->threads.count +
                               tables->strings.count,
                           sizeof(struct copy));
    merger->model->is_out_of_memory |= !copier.frames;
    if (!copier.frames)
        return;
    copier.nodes = copier.frames + tables->frames.count;
    copier.threads = copier.nodes + tables->nodes.count;
    copier.strings = copier.threads + tables->threads.count;
    for (size_t i = 0; i < tables->samples.count && !merger->model->is_out_of_memory; i++)
        merge_sample(&copier, tables->samples.items[i]);
    free(copier.frames);
}

void us_merger_free(struct merger *merger)
{
    us_dict_free(&merger->binary_ids);
    us_dict_free(&merger->function_ids);
    us_dict_free(&merger->thread_ids);
    us_dict_free(&merger->first_frames);
    us_map_free(&merger->nodes_by_edge);
    us_map_free(&merger->samples_by_stack);
    us_text_free(&merger->key);
    free(merger->unmade.items);
}
