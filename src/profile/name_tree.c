#include "profile/name_tree.h"

#include <stdlib.h>

uint32_t us_name_tree_frame(struct name_tree *tree, struct bytes name, enum category category)
{
    struct model *model = tree->model;
    uint32_t string = us_model_string(model, name);
    uint32_t frame = id_in_map(&tree->frames_by_name, string);
    if (frame != NO_ID)
        return frame;
    frame = (uint32_t)model->frames.count;
    model->is_out_of_memory |=
        !vec_push(&model->functions, (struct model_function){string, 0, NO_ID, category}) ||
        !vec_push(&model->frames, (struct model_frame){.function = frame, .level_count = 1}) ||
        !put_id_in_map(&tree->frames_by_name, string, frame);
    return frame;
}

uint32_t us_name_tree_child(struct name_tree *tree, uint32_t parent, uint32_t frame)
{
    struct model *model = tree->model;
    uint64_t edge = (uint64_t)parent << 32 | frame;
    uint32_t node = id_in_map(&tree->nodes_by_edge, edge);
    if (node != NO_ID)
        return node;
    node = (uint32_t)model->nodes.count;
    model->is_out_of_memory |=
        !vec_push(&model->nodes, (struct model_node){parent, frame, TRUST_EXACT}) ||
        !put_id_in_map(&tree->nodes_by_edge, edge, node);
    return node;
}

uint32_t *us_name_tree_add_nodes(struct name_tree *tree, const struct model *model,
                                 const uint32_t *frames)
{
    uint32_t *nodes = calloc(model->nodes.count + 1, sizeof *nodes);
    for (size_t i = 0; nodes && i < model->nodes.count && !tree->model->is_out_of_memory; i++) {
        const struct model_node *node = &model->nodes.items[i];
        nodes[i] = us_name_tree_child(tree, node->parent == NO_ID ? NO_ID : nodes[node->parent],
                                      frames[model->frames.items[node->frame].function]);
    }
    tree->model->is_out_of_memory |= !nodes;
    return nodes;
}

void us_name_tree_add_thread(struct name_tree *tree)
{
    struct model *model = tree->model;
    uint32_t none = us_model_string(model, (struct bytes){0});
    model->is_out_of_memory |=
        !vec_push(&model->threads, (struct model_thread){.name = none, .program = none});
}

void us_name_tree_free(struct name_tree *tree)
{
    us_map_free(&tree->frames_by_name);
    us_map_free(&tree->nodes_by_edge);
}

uint32_t *us_merge_by_name(const struct model *model, struct model *names)
{
    struct name_tree tree = {.model = names};
    uint32_t *frames = calloc(model->functions.count + 1, sizeof *frames);
    names->is_out_of_memory |= !frames;
    for (size_t i = 0; i < model->functions.count && !names->is_out_of_memory; i++) {
        const struct model_function *function = &model->functions.items[i];
        frames[i] = us_name_tree_frame(&tree, bytes_of_string(model->strings.items[function->name]),
                                       function->category);
    }
    uint32_t *nodes = frames ? us_name_tree_add_nodes(&tree, model, frames) : NULL;
    us_name_tree_free(&tree);
    free(frames);
    if (!names->is_out_of_memory)
        return nodes;
    free(nodes);
    return NULL;
}
