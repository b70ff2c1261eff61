#include "export/flame_layout.h"

#include <stdlib.h>

#include "profile/name_tree.h"

enum {
    MOST_BOXES = 5000,
    MOST_BOXES_IN_ROW = 1000,
};

/* A box that is shown. Sorting these puts each after its parent, and siblings in order of name. */
struct place {
    uint32_t parent, node;
    const char *name;
};

static void add_to(struct flame_box *sum, const struct flame_box *box)
{
    for (size_t state = 0; state < STATE_COUNT; state++)
        sum->weights[state] += box->weights[state];
    sum->old_weight += box->old_weight;
    sum->width += box->width;
}

/* `boxes` has one for each node of the tree of names. */
static void weigh(const struct model *model, const uint32_t *name_nodes,
                  struct flame_layout *layout, struct flame_box *boxes)
{
    const struct model *names = &layout->names;
    for (size_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        struct flame_box *box = &boxes[name_nodes[sample->node]];
        if (!sample->event)
            box->weights[MIN(sample->state, STATE_COUNT - 1U)] += sample->weights[model->weight];
        else if (model->is_difference)
            box->old_weight += sample->weights[model->weight];
    }
    for (uint32_t i = 0; i < names->nodes.count; i++) {
        uint32_t parent = names->nodes.items[i].parent;
        boxes[i].name = names->strings.items[function_of_node(names, i)->name];
        boxes[i].category = function_of_node(names, i)->category;
        boxes[i].row = parent == NO_ID ? 0 : boxes[parent].row + 1;
        boxes[i].width = MAX(weight_of_box(&boxes[i]), boxes[i].old_weight);
    }
    for (size_t i = names->nodes.count; i--;) {
        uint32_t parent = names->nodes.items[i].parent;
        add_to(parent == NO_ID ? &layout->all : &boxes[parent], &boxes[i]);
    }
}

static bool is_shown(const struct flame_layout *layout, const struct flame_box *box)
{
    return box->width >= layout->least_width && box->row < MOST_FLAME_ROWS;
}

/* Raises the least width until few enough boxes are left. Returns how many. */
static size_t choose_boxes(struct flame_layout *layout, const struct flame_box *boxes)
{
    layout->least_width = layout->all.width / MOST_BOXES_IN_ROW + 1;
    for (;; layout->least_width += layout->least_width / 2 + 1) {
        size_t count = 0;
        for (size_t i = 0; i < layout->names.nodes.count; i++)
            count += is_shown(layout, &boxes[i]);
        /* Weights whose sum has wrapped around could keep the count high for ever. */
        if (count <= MOST_BOXES || layout->least_width > UINT64_MAX / 2)
            return count;
    }
}

static int compare_places(const void *a, const void *b)
{
    const struct place *first = a, *second = b;
    if (first->parent != second->parent)
        return first->parent + 1 < second->parent + 1 ? -1 : 1; /* NO_ID comes first. */
    return strcmp(first->name, second->name);
}

/* Returns false if memory ran out. */
static bool place_boxes(struct flame_layout *layout, struct flame_box *boxes)
{
    size_t count = choose_boxes(layout, boxes);
    struct place *places = calloc(count + 1, sizeof *places), *next = places;
    if (!places || !vec_reserve(&layout->boxes, count)) {
        free(places);
        return false;
    }
    for (uint32_t i = 0; i < layout->names.nodes.count; i++) {
        if (is_shown(layout, &boxes[i]))
            *next++ = (struct place){layout->names.nodes.items[i].parent, i, boxes[i].name};
        else if (boxes[i].width >= layout->least_width)
            layout->omits_deep = true;
        else if (boxes[i].width)
            layout->omits_narrow = true;
    }
    qsort(places, count, sizeof *places, compare_places);
    uint64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        struct flame_box *box = &boxes[places[i].node];
        if (places[i].parent != NO_ID && (!i || places[i].parent != places[i - 1].parent))
            start = boxes[places[i].parent].start;
        box->start = start;
        start += box->width;
        layout->row_count = MAX(layout->row_count, box->row + 1);
        layout->boxes.items[layout->boxes.count++] = *box;
    }
    free(places);
    return true;
}

bool us_lay_out_flames(const struct model *model, struct flame_layout *layout)
{
    *layout = (struct flame_layout){.all = {"all", .category = CATEGORY_MARKER}};
    uint32_t *name_nodes = us_merge_by_name(model, &layout->names);
    struct flame_box *boxes =
        name_nodes ? calloc(layout->names.nodes.count + 1, sizeof *boxes) : NULL;
    if (boxes)
        weigh(model, name_nodes, layout, boxes);
    bool is_done = boxes && place_boxes(layout, boxes);
    free(boxes);
    free(name_nodes);
    return is_done;
}

void us_flame_layout_free(struct flame_layout *layout)
{
    free(layout->boxes.items);
    us_model_clear(&layout->names);
}
