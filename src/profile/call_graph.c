#include "profile/call_graph.h"

#include <stdlib.h>

#include "base/error.h"

/* A run of an array of calls. */
struct calls {
    const unspool_call *first;
    size_t count;
};

struct function {
    unspool_function shown;
    struct calls callers, callees;
    size_t depth; /* While the tree is walked: how many times it is on the path from the root. */
};

struct call {
    unspool_call shown;
    size_t depth; /* As for a function. */
};

struct profile {
    unspool_profile shown;
    VEC(struct function *) functions;
    unspool_call *by_callee, *by_caller; /* Each has all the calls. */
    struct arena arena;
};

/* A node of the model's call tree, with links to walk down it. */
struct node {
    uint64_t weight; /* Of its samples, and then of its descendants' too. */
    struct function *function;
    struct call *call; /* From its parent; NULL for a root. */
    uint32_t first_child, next_sibling;
};

struct analysis {
    const struct model *model;
    struct profile *profile;
    struct node *nodes;
    const char **module_paths;    /* By the model's binaries. */
    struct map functions_by_name; /* And by module. */
    struct dict calls;            /* By their two functions. */
};

static const char *keep(struct profile *profile, const char *string)
{
    return us_arena_string(&profile->arena, string, strlen(string));
}

/* ---- Functions and calls. Each of these gives NULL if memory ran out. ---- */

static struct function *new_function(struct analysis *analysis, const struct model_function *source)
{
    const struct model *model = analysis->model;
    struct profile *profile = analysis->profile;
    struct function made = {.shown.name = keep(profile, model->strings.items[source->name])};
    if (source->binary != NO_ID) {
        const char **path = &analysis->module_paths[source->binary];
        if (!*path)
            *path = keep(profile, model->strings.items[model->binaries.items[source->binary].path]);
        if (!(made.shown.module = *path))
            return NULL;
    }
    struct function *function = us_arena_copy(&profile->arena, &made, sizeof made);
    return function && made.shown.name && vec_push(&profile->functions, function) ? function : NULL;
}

/* The model has a function for each name and source file. Those of one name are merged here. */
static struct function *function_of(struct analysis *analysis, const struct model_node *node)
{
    const struct model *model = analysis->model;
    const struct model_function *source =
        &model->functions.items[model->frames.items[node->frame].function];
    uint32_t path = source->binary == NO_ID ? NO_ID : model->binaries.items[source->binary].path;
    uint64_t key = (uint64_t)path << 32 | source->name;
    struct function *function = us_map_get(&analysis->functions_by_name, key);
    if (function)
        return function;
    function = new_function(analysis, source);
    return function && us_map_put(&analysis->functions_by_name, key, function) ? function : NULL;
}

static struct call *call_of(struct analysis *analysis, const struct function *caller,
                            const struct function *callee)
{
    const unspool_function *ends[] = {&caller->shown, &callee->shown};
    struct dict_entry *entry =
        us_dict_intern(&analysis->calls, (struct bytes){(const uint8_t *)ends, sizeof ends});
    if (entry && !entry->value.pointer)
        entry->value.pointer = us_arena_copy(
            &analysis->calls.arena, &(struct call){{0, ends[0], ends[1]}, 0}, sizeof(struct call));
    return entry ? entry->value.pointer : NULL;
}

/* ---- Weights ---- */

/* Returns false if memory ran out. */
static bool link_nodes(struct analysis *analysis)
{
    const struct model *model = analysis->model;
    for (uint32_t id = 0; id < model->nodes.count; id++) {
        struct node *node = &analysis->nodes[id];
        *node = (struct node){.function = function_of(analysis, &model->nodes.items[id]),
                              .first_child = NO_ID,
                              .next_sibling = NO_ID};
        if (!node->function)
            return false;
        if (model->nodes.items[id].parent == NO_ID)
            continue;
        struct node *parent = &analysis->nodes[model->nodes.items[id].parent];
        node->next_sibling = parent->first_child;
        parent->first_child = id;
        if (!(node->call = call_of(analysis, parent->function, node->function)))
            return false;
    }
    return true;
}

static void weigh_nodes(struct analysis *analysis)
{
    const struct model *model = analysis->model;
    for (size_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        uint64_t weight = sample->weights[model->weight];
        analysis->nodes[sample->node].weight += weight;
        analysis->nodes[sample->node].function->shown.self += weight;
        analysis->profile->shown.total += weight;
    }
    for (size_t id = model->nodes.count; id--;) {
        if (model->nodes.items[id].parent != NO_ID)
            analysis->nodes[model->nodes.items[id].parent].weight += analysis->nodes[id].weight;
    }
}

/* In a recursion only the outermost node counts, as its weight includes the inner ones'. */
static void enter(const struct node *node)
{
    if (!node->function->depth++)
        node->function->shown.total += node->weight;
    if (node->call && !node->call->depth++)
        node->call->shown.weight += node->weight;
}

static void leave(const struct node *node)
{
    node->function->depth--;
    if (node->call)
        node->call->depth--;
}

/* Depth first, and with no recursion, as a stack may have millions of frames. */
static void add_totals_under(const struct analysis *analysis, uint32_t root)
{
    const struct node *nodes = analysis->nodes;
    for (uint32_t id = root; id != NO_ID;) {
        enter(&nodes[id]);
        uint32_t next = nodes[id].first_child;
        for (; next == NO_ID && id != NO_ID; id = analysis->model->nodes.items[id].parent) {
            leave(&nodes[id]);
            next = nodes[id].next_sibling;
        }
        id = next;
    }
}

/* ---- Order. Ties go by name, so that it does not depend on the order of the samples. ---- */

static int compare_falling(uint64_t first, uint64_t second)
{
    return (first < second) - (first > second);
}

static int compare_names(const unspool_function *first, const unspool_function *second)
{
    int order = strcmp(first->name, second->name);
    return order ? order
                 : strcmp(first->module ? first->module : "", second->module ? second->module : "");
}

static int compare_functions(const void *a, const void *b)
{
    const unspool_function *first = &(*(struct function *const *)a)->shown,
                           *second = &(*(struct function *const *)b)->shown;
    int order = compare_falling(first->self, second->self);
    order = order ? order : compare_falling(first->total, second->total);
    return order ? order : compare_names(first, second);
}

static int compare_by_callee(const void *a, const void *b)
{
    const unspool_call *first = a, *second = b;
    int order = compare_falling((uintptr_t)first->callee, (uintptr_t)second->callee);
    order = order ? order : compare_falling(first->weight, second->weight);
    return order ? order : compare_names(first->caller, second->caller);
}

static int compare_by_caller(const void *a, const void *b)
{
    const unspool_call *first = a, *second = b;
    int order = compare_falling((uintptr_t)first->caller, (uintptr_t)second->caller);
    order = order ? order : compare_falling(first->weight, second->weight);
    return order ? order : compare_names(first->callee, second->callee);
}

static void extend(struct calls *calls, const unspool_call *call)
{
    if (!calls->count++)
        calls->first = call;
}

/* Returns false if memory ran out. */
static bool list_calls(struct profile *profile, const struct dict *calls)
{
    size_t count = 0;
    profile->by_callee = calloc(calls->by_hash.count + 1, sizeof(unspool_call));
    profile->by_caller = calloc(calls->by_hash.count + 1, sizeof(unspool_call));
    if (!profile->by_callee || !profile->by_caller)
        return false;
    for (const struct dict_entry *entry = calls->newest; entry; entry = entry->older, count++)
        profile->by_callee[count] = profile->by_caller[count] =
            ((const struct call *)entry->value.pointer)->shown;
    qsort(profile->by_callee, count, sizeof(unspool_call), compare_by_callee);
    qsort(profile->by_caller, count, sizeof(unspool_call), compare_by_caller);
    for (size_t i = 0; i < count; i++) {
        extend(&((struct function *)profile->by_callee[i].callee)->callers, &profile->by_callee[i]);
        extend(&((struct function *)profile->by_caller[i].caller)->callees, &profile->by_caller[i]);
    }
    return true;
}

/* Returns false if memory ran out. */
static bool analyse(struct analysis *analysis)
{
    const struct model *model = analysis->model;
    struct profile *profile = analysis->profile;
    profile->shown = (unspool_profile){.sample_count = model->sample_count,
                                       .lost_count = model->lost_count,
                                       .event = keep(profile, model->event->name),
                                       .unit = keep(profile, model_unit(model, model->weight))};
    if (!profile->shown.event || !profile->shown.unit || !link_nodes(analysis))
        return false;
    weigh_nodes(analysis);
    for (uint32_t id = 0; id < model->nodes.count; id++) {
        if (model->nodes.items[id].parent == NO_ID)
            add_totals_under(analysis, id);
    }
    if (profile->functions.count)
        qsort(profile->functions.items, profile->functions.count, sizeof(struct function *),
              compare_functions);
    return list_calls(profile, &analysis->calls);
}

unspool_profile *us_profile_of_model(const struct model *model, unspool_error *error)
{
    struct analysis analysis = {
        .model = model,
        .profile = calloc(1, sizeof(struct profile)),
        .nodes = calloc(model->nodes.count + 1, sizeof(struct node)),
        .module_paths = calloc(model->binaries.count + 1, sizeof(const char *)),
    };
    unspool_profile *profile = (unspool_profile *)analysis.profile;
    if (model->is_out_of_memory || !profile || !analysis.nodes || !analysis.module_paths ||
        !analyse(&analysis)) {
        us_fail_memory(error);
        unspool_profile_free(profile);
        profile = NULL;
    }
    free(analysis.nodes);
    free(analysis.module_paths);
    us_map_free(&analysis.functions_by_name);
    us_dict_free(&analysis.calls);
    return profile;
}

/* ---- The public interface ---- */

const unspool_function *unspool_profile_function_at(const unspool_profile *shown, size_t index)
{
    const struct profile *profile = (const struct profile *)shown;
    return index < profile->functions.count ? &profile->functions.items[index]->shown : NULL;
}

const unspool_call *unspool_function_caller_at(const unspool_function *function, size_t index)
{
    const struct calls *callers = &((const struct function *)function)->callers;
    return index < callers->count ? &callers->first[index] : NULL;
}

const unspool_call *unspool_function_callee_at(const unspool_function *function, size_t index)
{
    const struct calls *callees = &((const struct function *)function)->callees;
    return index < callees->count ? &callees->first[index] : NULL;
}

void unspool_profile_free(unspool_profile *shown)
{
    struct profile *profile = (struct profile *)shown;
    if (!profile)
        return;
    free(profile->functions.items);
    free(profile->by_callee);
    free(profile->by_caller);
    us_arena_free(&profile->arena);
    free(profile);
}
