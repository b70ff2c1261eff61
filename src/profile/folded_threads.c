#include "profile/folded_threads.h"

#include <stdlib.h>

#include "profile/naming.h"

static const char *name_of_node(const struct model *model, uint32_t node)
{
    return model->strings.items[function_of_node(model, node)->name];
}

static bool begins_stacks(const struct model *model, uint32_t node)
{
    static const char *const entries[] = {
        "_start",
        "__libc_start_main",
        "__libc_start_call_main",
        "start_thread",
        "thread_start",
        "clone",
        "clone3",
        "__clone",
        "__clone3",
        "__GI___clone",
        "__GI___clone3",
        "ret_from_fork",
        "ret_from_fork_asm",
        "runtime.goexit",
        "runtime.goexit.abi0",
    };
    const char *name = name_of_node(model, node);
    struct bytes unversioned = {(const uint8_t *)name, strcspn(name, "@")};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (bytes_equal(unversioned, bytes_of_string(entries[i])))
            return true;
    }
    return function_of_node(model, node)->category == CATEGORY_MARKER;
}

static bool is_unnamed(const struct model *model, uint32_t node)
{
    return us_binary_of_stand_in(name_of_node(model, node)).size;
}

bool us_roots_are_threads(const struct model *model)
{
    const struct model_node *nodes = model->nodes.items;
    for (uint32_t node = 0; node < model->nodes.count; node++) {
        uint32_t root = nodes[node].parent;
        /* A stripped program's entry point has no name. */
        if (root != NO_ID && nodes[root].parent != NO_ID &&
            nodes[nodes[root].parent].parent == NO_ID && is_unnamed(model, root))
            root = nodes[root].parent;
        if (root != NO_ID && nodes[root].parent == NO_ID && begins_stacks(model, node) &&
            !begins_stacks(model, root) && !is_unnamed(model, root))
            return true;
    }
    return false;
}

/* What becomes of a node. */
struct move {
    uint32_t thread, node;
    bool is_root, is_sampled;
};

/* A root that is a whole stack also stays a frame, as its sample needs one. */
static bool move_nodes(struct model *model, struct move *moves)
{
    size_t kept = 0;
    model->threads.count = 0;
    for (size_t i = 0; i < model->nodes.count; i++) {
        struct model_node node = model->nodes.items[i];
        moves[i].is_root = node.parent == NO_ID;
        if (moves[i].is_root) {
            uint32_t name = function_of_frame(model, node.frame)->name;
            int32_t id = (int32_t)model->threads.count + 1;
            moves[i].thread = (uint32_t)model->threads.count;
            if (id == MOST_MODEL_THREADS ||
                !vec_push(&model->threads, (struct model_thread){id, id, name, .program = name}))
                return false;
        } else {
            moves[i].thread = moves[node.parent].thread;
            node.parent = moves[node.parent].is_root ? NO_ID : moves[node.parent].node;
        }
        if (!moves[i].is_root || moves[i].is_sampled) {
            moves[i].node = (uint32_t)kept;
            model->nodes.items[kept++] = node;
        }
    }
    model->nodes.count = kept;
    return true;
}

bool us_take_roots_as_threads(struct model *model)
{
    struct move *moves = calloc(model->nodes.count + 1, sizeof *moves);
    for (size_t i = 0; moves && i < model->samples.count; i++)
        moves[model->samples.items[i].node].is_sampled = true;
    bool is_done = moves && move_nodes(model, moves);
    for (size_t i = 0; is_done && i < model->samples.count; i++) {
        struct model_sample *sample = &model->samples.items[i];
        sample->thread = moves[sample->node].thread & (MOST_MODEL_THREADS - 1U);
        sample->node = moves[sample->node].node;
    }
    free(moves);
    return is_done;
}
