#include "export/firefox_waits.h"

#include "base/sort.h"

static uint32_t add_state_frame(struct model *model, const char *name, uint32_t category)
{
    struct model_function function = {us_model_string(model, bytes_of_string(name)), 0, NO_ID,
                                      .category = category};
    struct model_frame frame = {.function = (uint32_t)model->functions.count, .level_count = 1};
    model->is_out_of_memory |=
        !vec_push(&model->functions, function) || !vec_push(&model->frames, frame);
    return (uint32_t)model->frames.count - 1;
}

static uint32_t leaf_under(struct model *model, struct map *leaves, uint32_t parent, uint32_t frame)
{
    uint64_t edge = (uint64_t)parent << 32 | frame;
    uint32_t leaf = id_in_map(leaves, edge);
    if (leaf != NO_ID)
        return leaf;
    model->is_out_of_memory |=
        !put_id_in_map(leaves, edge, model->nodes.count) ||
        !vec_push(&model->nodes, (struct model_node){parent, frame, TRUST_EXACT});
    return (uint32_t)model->nodes.count - 1;
}

bool us_mark_waits_for_firefox(struct model *model)
{
    uint32_t runnable = add_state_frame(model, "[runnable]", CATEGORY_RUNNABLE);
    uint32_t blocked = add_state_frame(model, "[blocked]", CATEGORY_IDLE);
    struct map leaves = {0};
    for (size_t i = 0, count = model->samples.count; i < count && !model->is_out_of_memory; i++) {
        struct model_sample *end = &model->samples.items[i];
        if (end->state == UNSPOOL_THREAD_RUNNING)
            continue;
        end->node = leaf_under(model, &leaves, end->node,
                               end->state == UNSPOOL_THREAD_BLOCKED ? blocked : runnable);
        struct model_sample start = *end;
        start.time -= MIN(start.time, end->weights[WEIGHT_OWN]);
        memset(start.weights, 0, sizeof start.weights);
        model->first_time = MIN(model->first_time, start.time);
        model->is_out_of_memory |= !vec_push(&model->samples, start);
    }
    us_map_free(&leaves);
    model->is_out_of_memory |=
        !us_sort_by_key(model->samples.items, model->samples.count, sizeof *model->samples.items);
    return !model->is_out_of_memory;
}
