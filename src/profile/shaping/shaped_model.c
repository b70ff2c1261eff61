/* Copies into a new model the samples that a shape keeps, and only what their stacks need. */
#include <stdlib.h>

#include "profile/shaping/outline.h"

struct copier {
    const struct model *model;
    struct model *shaped;
    struct judge judge;
    struct outline outline;

    uint32_t *binary_ids, *thread_ids; /* By the model's. Each is an id plus one. */
    struct dict function_ids;
    struct dict first_frames; /* By a run of the model's frames. */
    struct map nodes;         /* By a root and a node of the outline. */
    struct map named_nodes;   /* By a parent and a name: for frames that the model does not have. */
    VEC(uint32_t) unmade, run;
};

static uint32_t copy_string(struct copier *copier, uint32_t id)
{
    return us_model_string(copier->shaped, bytes_of_string(copier->model->strings.items[id]));
}

static uint32_t copy_binary(struct copier *copier, uint32_t id)
{
    struct model *shaped = copier->shaped;
    if (id == NO_ID)
        return NO_ID;
    if (!copier->binary_ids[id]) {
        struct model_binary binary = copier->model->binaries.items[id];
        binary.path = copy_string(copier, binary.path);
        binary.build_id = copy_string(copier, binary.build_id);
        shaped->is_out_of_memory |= !vec_push(&shaped->binaries, binary);
        copier->binary_ids[id] = (uint32_t)shaped->binaries.count;
    }
    return copier->binary_ids[id] - 1;
}

static uint32_t copy_thread(struct copier *copier, uint32_t id)
{
    struct model *shaped = copier->shaped;
    if (!copier->thread_ids[id]) {
        struct model_thread thread = us_model_copy_thread(shaped, copier->model, id);
        shaped->is_out_of_memory |= !vec_push(&shaped->threads, thread);
        copier->thread_ids[id] = (uint32_t)shaped->threads.count;
    }
    return copier->thread_ids[id] - 1;
}

static void add_frame(struct copier *copier, struct model_function function,
                      struct model_frame frame)
{
    struct model *shaped = copier->shaped;
    frame.function = us_model_function(shaped, &copier->function_ids, function);
    shaped->is_out_of_memory |= !vec_push(&shaped->frames, frame);
}

static uint32_t add_node(struct model *shaped, struct model_node node)
{
    shaped->is_out_of_memory |= !vec_push(&shaped->nodes, node);
    return (uint32_t)shaped->nodes.count - 1;
}

static uint32_t named_node(struct copier *copier, uint32_t parent, const char *name,
                           enum category category)
{
    struct model *shaped = copier->shaped;
    struct model_function function = {us_model_string(shaped, bytes_of_string(name)), 0, NO_ID,
                                      category};
    uint64_t key = (uint64_t)parent << 32 | function.name;
    uint32_t node = id_in_map(&copier->named_nodes, key);
    if (node == NO_ID) {
        node = add_node(shaped,
                        (struct model_node){parent, (uint32_t)shaped->frames.count, TRUST_EXACT});
        add_frame(copier, function, (struct model_frame){.level_count = 1});
        shaped->is_out_of_memory |= !put_id_in_map(&copier->named_nodes, key, node);
    }
    return node;
}

/* ---- Runs: what is left of one address's inlined frames. A model keeps them together. ---- */

/* Lists the frames of the run that ends at an outline's node, from there on. Gives its parent. */
static uint32_t list_run(struct copier *copier, uint32_t end)
{
    const struct model_node *nodes = copier->outline.nodes.items;
    copier->run.count = 0;
    for (const struct model_node *node = &nodes[end];; node = &nodes[node->parent]) {
        copier->shaped->is_out_of_memory |= !vec_push(&copier->run, node->frame);
        uint32_t outermost = node->frame - copier->model->frames.items[node->frame].depth;
        if (node->parent == NO_ID || nodes[node->parent].frame < outermost ||
            nodes[node->parent].frame >= node->frame)
            return node->parent;
    }
}

/* Gives the first of the run's new frames. */
static uint32_t copy_run(struct copier *copier)
{
    struct model *shaped = copier->shaped;
    size_t count = copier->run.count;
    struct bytes key = {(uint8_t *)copier->run.items, count * sizeof(uint32_t)};
    uint32_t first = us_model_intern(shaped, &copier->first_frames, key, shaped->frames.count);
    if (first != shaped->frames.count)
        return first;
    for (size_t depth = 0; depth < count; depth++) {
        struct model_frame frame =
            copier->model->frames.items[copier->run.items[count - 1 - depth]];
        struct model_function function = copier->model->functions.items[frame.function];
        function.name =
            us_model_string(shaped, bytes_of_string(us_shown_name(&copier->judge, function.name)));
        function.file = copy_string(copier, function.file);
        function.binary = copy_binary(copier, function.binary);
        frame.depth = (uint16_t)depth;
        frame.level_count = (uint16_t)count;
        add_frame(copier, function, frame);
    }
    return first;
}

/* The new node for an outline's node, under a root that may be NO_ID. */
static uint32_t copy_stack(struct copier *copier, uint32_t root, uint32_t leaf)
{
    struct model *shaped = copier->shaped;
    uint64_t root_key = (uint64_t)(root + 1) << 32;
    uint32_t node = NO_ID;
    copier->unmade.count = 0;
    for (uint32_t end = leaf;
         end != NO_ID && (node = id_in_map(&copier->nodes, root_key | end)) == NO_ID;
         end = list_run(copier, end))
        shaped->is_out_of_memory |= !vec_push(&copier->unmade, end);
    node = node == NO_ID ? root : node;

    while (copier->unmade.count && !shaped->is_out_of_memory) {
        uint32_t end = copier->unmade.items[--copier->unmade.count];
        list_run(copier, end);
        uint32_t first = copy_run(copier);
        for (uint32_t level = 0; level < copier->run.count; level++)
            node = add_node(shaped, (struct model_node){node, first + level,
                                                        copier->outline.nodes.items[end].trust});
        shaped->is_out_of_memory |= !put_id_in_map(&copier->nodes, root_key | end, node);
    }
    return node;
}

/* ---- Samples ---- */

static void copy_sample(struct copier *copier, struct model_sample sample)
{
    const struct model *model = copier->model;
    struct model *shaped = copier->shaped;
    struct outcome outcome = copier->outline.outcomes[sample.node];
    uint32_t program = shaped->is_by_program ? model->threads.items[sample.thread].program : 0;
    bool is_in_focused_program = program && us_verdict_on(&copier->judge, program).is_focused;
    if (copier->judge.shape->focus.count && !outcome.is_focused && !is_in_focused_program) {
        uint64_t count = model->has_timeline ? 1 : sample.weights[WEIGHT_COUNT];
        shaped->sample_count -= MIN(count, shaped->sample_count);
        return;
    }
    uint32_t root =
        program ? named_node(copier, NO_ID, model->strings.items[program], CATEGORY_USER) : NO_ID;
    bool had_code = function_of_node(model, sample.node)->category != CATEGORY_MARKER;
    sample.node = copy_stack(copier, root, outcome.node);
    if (had_code && !outcome.shows_code)
        sample.node = named_node(copier, sample.node, HIDDEN_NAME, CATEGORY_USER);
    sample.thread = copy_thread(copier, sample.thread) & (MOST_MODEL_THREADS - 1U);
    shaped->is_out_of_memory |= !vec_push(&shaped->samples, sample);
}

static void copy_whole_profile(const struct model *model, struct model *shaped)
{
    *shaped = (struct model){
        .event = model->event,
        .weight = model->weight,
        .has_lines = model->has_lines,
        .has_timeline = model->has_timeline,
        .sample_count = model->sample_count,
        .first_time = model->first_time,
        .last_time = model->last_time,
        .start_time = model->start_time,
        .end_time = model->end_time,
        .unix_time_offset = model->unix_time_offset,
        .is_out_of_memory = model->is_out_of_memory,
    };
    us_model_add_lost(shaped, model->lost_count, lost_host_of(model));
    for (size_t i = 0; i < model->events.count; i++)
        shaped->is_out_of_memory |= !vec_push(&shaped->events, model->events.items[i]);
    for (size_t i = 0; i < model->heap_levels.count; i++)
        shaped->is_out_of_memory |= !vec_push(&shaped->heap_levels, model->heap_levels.items[i]);
}

static void free_copier(struct copier *copier)
{
    us_judge_free(&copier->judge);
    us_outline_free(&copier->outline);
    free(copier->binary_ids);
    free(copier->thread_ids);
    us_dict_free(&copier->function_ids);
    us_dict_free(&copier->first_frames);
    us_map_free(&copier->nodes);
    us_map_free(&copier->named_nodes);
    free(copier->unmade.items);
    free(copier->run.items);
}

bool us_shape_model(const unspool_shape *shape, const struct model *model, struct model *shaped,
                    const struct warner *warner, const char *source_name, unspool_error *error)
{
    struct copier copier = {
        .model = model,
        .shaped = shaped,
        .binary_ids = calloc(model->binaries.count + 1, sizeof(uint32_t)),
        .thread_ids = calloc(model->threads.count + 1, sizeof(uint32_t)),
    };
    copy_whole_profile(model, shaped);
    shaped->is_by_program = shape->flags & UNSPOOL_SHAPE_BY_PROGRAM;
    bool is_ready = !shaped->is_out_of_memory && copier.binary_ids && copier.thread_ids &&
                    us_judge_init(&copier.judge, shape, model) &&
                    us_outline_model(&copier.outline, &copier.judge);
    for (size_t i = 0; is_ready && i < model->samples.count && !shaped->is_out_of_memory; i++)
        copy_sample(&copier, model->samples.items[i]);

    bool is_done = is_ready && !shaped->is_out_of_memory && !copier.judge.is_out_of_memory;
    if (is_done && warner && model->samples.count)
        us_warn_of_idle_patterns(&copier.judge, warner, source_name);
    free_copier(&copier);
    return is_done || us_fail_memory(error);
}
