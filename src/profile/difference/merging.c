/* Putting the samples of two models on one call tree. */
#include <stdlib.h>

#include "profile/difference/difference.h"
#include "profile/name_tree.h"

/*
 * A long wait or a large allocation is measured, not met by chance. Each counts as samples of at
 * most this weight.
 */
enum {
    LONGEST_SAMPLED_WAIT = 1000000,
    LARGEST_SAMPLED_ALLOCATION = 1 << 20,
};

/* Samples come as a Poisson process would, so the variance is the sum of their squared weights. */
static double variance_of(const struct compared_model *side, const struct model_sample *sample)
{
    uint64_t weight = sample->weights[side->model->weight], period = weight;
    if (side->period)
        period = side->period;
    else if (sample->state != UNSPOOL_THREAD_RUNNING)
        period = MIN(weight, LONGEST_SAMPLED_WAIT);
    else if (strcmp(model_unit(side->model, side->model->weight), UNIT_BYTES) == 0)
        period = MIN(weight, LARGEST_SAMPLED_ALLOCATION);
    return (double)weight * (double)period;
}

static void add_samples(struct difference *difference, const struct compared_model *compared,
                        enum side side, const uint32_t *nodes)
{
    const struct model *model = compared->model;
    struct model *merged = &difference->model;
    for (size_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        struct amounts *stack = &difference->stacks[nodes[sample->node]];
        stack->weights[side] += sample->weights[model->weight];
        stack->variances[side] += variance_of(compared, sample);
    }
    for (uint32_t node = 0; node < merged->nodes.count; node++) {
        struct model_sample sample = {.weights = {difference->stacks[node].weights[side]},
                                      .node = node,
                                      .event = (uint8_t)side};
        if (sample.weights[WEIGHT_OWN])
            merged->is_out_of_memory |= !vec_push(&merged->samples, sample);
    }
    merged->sample_count += model->sample_count;
    merged->lost_count += model->lost_count;
    merged->is_out_of_memory |= !vec_push(&merged->events, &difference->event);
}

/* The difference outlives its recordings, so it has its own copy of their event. */
static void copy_event(struct difference *difference, const struct model *model)
{
    struct model *merged = &difference->model;
    const char *name = model->weight == WEIGHT_COUNT ? "samples" : model->event->name;
    uint32_t name_id = us_model_string(merged, bytes_of_string(name));
    uint32_t unit_id = us_model_string(merged, bytes_of_string(model_unit(model, model->weight)));
    if (merged->is_out_of_memory)
        return;
    unspool_weight_type type = {merged->strings.items[name_id], merged->strings.items[unit_id]};
    difference->weight_types[WEIGHT_OWN] = type;
    difference->weight_types[WEIGHT_COUNT] = (unspool_weight_type){"samples", UNIT_COUNT};
    difference->event = (unspool_event){type.name, difference->weight_types, MOST_WEIGHTS};
    merged->event = &difference->event;
    difference->shown.event = type.name;
    difference->shown.unit = type.unit;
}

bool us_merge_sides(struct difference *difference, const struct compared_model *sides,
                    const struct warner *warner)
{
    struct model *merged = &difference->model;
    struct name_tree tree = {.model = merged};
    uint32_t *frames[SIDES] = {0}, *nodes[SIDES] = {0};
    merged->is_difference = true;
    us_name_tree_add_thread(&tree);
    /* A recording says more of its event than a folded file does. */
    copy_event(difference, sides[sides[SIDE_NEW].period ? SIDE_OLD : SIDE_NEW].model);
    bool is_done = us_name_in_common(sides, &tree, frames, warner);
    for (enum side side = 0; is_done && side < SIDES; side++)
        is_done = (nodes[side] = us_name_tree_add_nodes(&tree, sides[side].model, frames[side])) &&
                  !merged->is_out_of_memory;
    is_done =
        is_done && (difference->stacks = calloc(merged->nodes.count + 1, sizeof(struct amounts)));
    for (enum side side = 0; side < SIDES; side++) {
        if (is_done)
            add_samples(difference, &sides[side], side, nodes[side]);
        free(frames[side]);
        free(nodes[side]);
    }
    us_name_tree_free(&tree);
    return is_done && !merged->is_out_of_memory;
}
