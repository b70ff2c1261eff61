#include "profile/shaping/outline.h"

#include <stdlib.h>

enum {
    LONGEST_LOOP = 128, /* In frames, of a recursion that is folded. */
    TRUST_BITS = 2,
};

struct outliner {
    struct outline *outline;
    struct judge *judge;
    struct map nodes_by_edge;
    /* By the model's frames: equal for one function in one binary. NULL if nothing is folded. */
    uint64_t *function_keys;
    VEC(bool) is_recursive; /* By the outline's nodes: a caller has the same function. */
    bool is_out_of_memory;
};

static bool is_among_callers(const struct outliner *outliner, uint32_t parent, uint32_t frame)
{
    const struct model_node *nodes = outliner->outline->nodes.items;
    for (uint32_t node = parent, distance = 0; node != NO_ID && distance < LONGEST_LOOP;
         node = nodes[node].parent, distance++) {
        if (outliner->function_keys[nodes[node].frame] == outliner->function_keys[frame])
            return true;
    }
    return false;
}

/* After a lack of memory it gives the parent. */
static uint32_t child_of(struct outliner *outliner, uint32_t parent, uint32_t frame, uint8_t trust)
{
    struct outline *outline = outliner->outline;
    uint64_t edge = (uint64_t)parent << 32 | frame << TRUST_BITS | trust;
    uint32_t node = id_in_map(&outliner->nodes_by_edge, edge);
    if (node != NO_ID)
        return node;
    bool is_recursive = outliner->function_keys && is_among_callers(outliner, parent, frame);
    if (vec_push(&outliner->is_recursive, is_recursive) &&
        vec_push(&outline->nodes, (struct model_node){parent, frame, trust}) &&
        put_id_in_map(&outliner->nodes_by_edge, edge, outline->nodes.count - 1))
        return (uint32_t)outline->nodes.count - 1;
    outliner->is_out_of_memory = true;
    return parent;
}

/*
 * Where a frame goes if recursion is folded. A loop back to its function is cut out, unless the
 * loop holds the first call of another function. So every function stays on the stack, and every
 * call that is left was really made.
 */
static uint32_t parent_after_folding(const struct outliner *outliner, uint32_t parent,
                                     uint32_t frame)
{
    const struct model_node *nodes = outliner->outline->nodes.items;
    for (uint32_t node = parent, distance = 0; node != NO_ID && distance < LONGEST_LOOP;
         node = nodes[node].parent, distance++) {
        if (outliner->function_keys[nodes[node].frame] == outliner->function_keys[frame])
            return nodes[node].parent;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is as long as `nodes`. */
        if (!outliner->is_recursive.items[node])
            break;
    }
    return parent;
}

/* If it is unsure that a hidden frame called the next, it is as unsure that its caller did. */
static uint32_t pass_on_doubt(struct outliner *outliner, uint32_t caller, uint8_t trust)
{
    if (caller == NO_ID || outliner->outline->nodes.items[caller].trust >= trust)
        return caller;
    struct model_node node = outliner->outline->nodes.items[caller];
    return child_of(outliner, node.parent, node.frame, trust);
}

static struct outcome outcome_of(struct outliner *outliner, const struct model_node *node)
{
    const struct model *model = outliner->judge->model;
    const struct model_function *function = function_of_frame(model, node->frame);
    struct verdict verdict = us_verdict_on(outliner->judge, function->name);
    struct outcome outcome = node->parent == NO_ID ? (struct outcome){.node = NO_ID}
                                                   : outliner->outline->outcomes[node->parent];
    outcome.is_focused |= verdict.is_focused;
    /* Without its marker, a cut stack would pass for a whole one. */
    bool is_marker = function->category == CATEGORY_MARKER;
    if (verdict.is_hidden && !is_marker) {
        outcome.node = pass_on_doubt(outliner, outcome.node, node->trust);
        return outcome;
    }
    outcome.shows_code |= !is_marker;
    if (outliner->function_keys)
        outcome.node = parent_after_folding(outliner, outcome.node, node->frame);
    outcome.node = child_of(outliner, outcome.node, node->frame, node->trust);
    return outcome;
}

/* NULL if memory ran out. */
static uint64_t *list_function_keys(struct judge *judge)
{
    const struct model *model = judge->model;
    uint64_t *keys = calloc(model->frames.count + 1, sizeof *keys);
    for (uint32_t i = 0; keys && i < model->frames.count; i++) {
        const struct model_function *function = function_of_frame(model, i);
        keys[i] = (uint64_t)function->binary << 32 | us_verdict_on(judge, function->name).identity;
    }
    return keys;
}

bool us_outline_model(struct outline *outline, struct judge *judge)
{
    const struct model *model = judge->model;
    *outline = (struct outline){.outcomes = calloc(model->nodes.count + 1, sizeof(struct outcome))};
    struct outliner outliner = {outline, judge, .is_out_of_memory = !outline->outcomes};
    if (judge->shape->flags & UNSPOOL_SHAPE_FOLD_RECURSION)
        outliner.is_out_of_memory |= !(outliner.function_keys = list_function_keys(judge));
    for (size_t i = 0; i < model->nodes.count && !outliner.is_out_of_memory; i++)
        outline->outcomes[i] = outcome_of(&outliner, &model->nodes.items[i]);
    free(outliner.function_keys);
    free(outliner.is_recursive.items);
    us_map_free(&outliner.nodes_by_edge);
    return !outliner.is_out_of_memory;
}

void us_outline_free(struct outline *outline)
{
    free(outline->nodes.items);
    free(outline->outcomes);
}
