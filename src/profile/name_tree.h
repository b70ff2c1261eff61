/* Building a model that has only names: one frame for each function, and no binaries or lines. */
#ifndef UNSPOOL_PROFILE_NAME_TREE_H
#define UNSPOOL_PROFILE_NAME_TREE_H

#include "profile/model.h"

/* To start a tree, zero it and set its model, which must be empty. */
struct name_tree {
    struct model *model;
    struct map frames_by_name, nodes_by_edge;
};

/*
 * These find or add. A function has the same id as its frame, and the category that it was first
 * given. They set the model's `is_out_of_memory`, after which their results mean nothing.
 */
uint32_t us_name_tree_frame(struct name_tree *tree, struct bytes name, enum category category);
uint32_t us_name_tree_child(struct name_tree *tree, uint32_t parent, uint32_t frame);

/*
 * Adds another model's call tree, given the tree's frame for each of its functions. Returns the
 * tree's node for each of its nodes, for the caller to free. It sets `is_out_of_memory` likewise.
 */
uint32_t *us_name_tree_add_nodes(struct name_tree *tree, const struct model *model,
                                 const uint32_t *frames);

/* Adds the one thread that such a model has: the first, with no name. */
void us_name_tree_add_thread(struct name_tree *tree);

/* Leaves the model as it is. */
void us_name_tree_free(struct name_tree *tree);

/*
 * Fills an empty model with the call tree of another's names, without samples. Returns, for the
 * caller to free, the new node of each of the other's. NULL if memory ran out.
 */
uint32_t *us_merge_by_name(const struct model *model, struct model *names);

#endif
