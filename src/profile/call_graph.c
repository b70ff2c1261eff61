#include "profile/call_graph.h"

#include <stdlib.h>

#include "base/error.h"
#include "profile/public_profile.h"

enum {
    KEYS_OF_FRAMES = UNSPOOL_GROUP_BY_MODULE | UNSPOOL_GROUP_BY_FUNCTION | UNSPOOL_GROUP_BY_FILE |
                     UNSPOOL_GROUP_BY_LINE,
};

/* What tells the profile's functions apart. Fields that it is not grouped by are 0. */
struct key {
    uint32_t name, module, file, program, thread_name; /* Strings. */
    uint32_t line;
    int32_t pid, tid;
};

/* The samples of the threads that the keys do not tell apart. Each group is weighed on its own. */
struct group {
    struct key key;
    uint32_t number;      /* From 1. */
    uint32_t last_sample; /* Plus one. `earlier_samples` leads on from it. */
};

/* A node of the model's call tree, with links to walk down the part that one group has. */
struct node {
    uint64_t weight;   /* Of its samples, and then of its descendants' too. */
    uint32_t function; /* An index into the profile's, which are not yet sorted. */
    uint32_t first_child, next_sibling;
    uint32_t group; /* The number of the group that the rest is about. */
};

struct known_function {
    uint32_t function, group;
};

struct analysis {
    const struct model *model;
    uint64_t keys;
    struct profile *profile;

    struct dict groups, functions; /* By struct key. */
    struct dict calls;             /* By their two functions. */
    const struct group *group;     /* The one that is being weighed. */
    uint32_t first_root;           /* Of that group. The others are its siblings. */

    /* These are indexed by the model's ids. */
    struct node *nodes;
    struct call **calls_to;       /* From the parent. NULL if the profile is to have no calls. */
    struct known_function *known; /* By frame if lines count, and else by function. */
    uint32_t *earlier_samples;
    const char **strings; /* The profile's copies. */
};

static const char *keep(struct profile *profile, const char *string)
{
    return us_arena_string(&profile->arena, string, strlen(string));
}

static struct dict_entry *intern_key(struct dict *dict, const struct key *key)
{
    return us_dict_intern(dict, (struct bytes){(const uint8_t *)key, sizeof *key});
}

/* ---- Functions and calls. Each of these gives NULL, NO_ID or false if memory ran out. ---- */

/* The empty string becomes NULL. */
static bool copy_string(struct analysis *analysis, uint32_t id, const char **copy)
{
    if (id && !analysis->strings[id])
        analysis->strings[id] = keep(analysis->profile, analysis->model->strings.items[id]);
    *copy = analysis->strings[id];
    return *copy || !id;
}

static const char *name_of_group(const unspool_function *group, uint64_t keys)
{
    const char *name = keys & UNSPOOL_GROUP_BY_FUNCTION      ? ""
                       : keys & UNSPOOL_GROUP_BY_FILE        ? group->file
                       : keys & UNSPOOL_GROUP_BY_MODULE      ? group->module
                       : keys & UNSPOOL_GROUP_BY_THREAD_NAME ? group->thread_name
                                                             : group->program;
    return name ? name : "[unknown]";
}

static bool add_function(struct analysis *analysis, const struct key *key)
{
    struct profile *profile = analysis->profile;
    unspool_function shown = {.pid = key->pid, .tid = key->tid, .line = key->line};
    if (!copy_string(analysis, key->name, &shown.name) ||
        !copy_string(analysis, key->module, &shown.module) ||
        !copy_string(analysis, key->file, &shown.file) ||
        !copy_string(analysis, key->program, &shown.program) ||
        !copy_string(analysis, key->thread_name, &shown.thread_name))
        return false;
    if (!shown.name)
        shown.name = name_of_group(&shown, analysis->keys);
    struct function *function =
        us_arena_copy(&profile->arena, &(struct function){.shown = shown}, sizeof *function);
    return function && vec_push(&profile->functions, function);
}

static struct key key_of_frame(const struct analysis *analysis, const struct model_frame *frame)
{
    const struct model *model = analysis->model;
    const struct model_function *function = &model->functions.items[frame->function];
    uint64_t keys = analysis->keys;
    struct key key = analysis->group->key;
    if (keys & (function->category == CATEGORY_MARKER ? KEYS_OF_FRAMES : UNSPOOL_GROUP_BY_FUNCTION))
        key.name = function->name;
    if ((keys & UNSPOOL_GROUP_BY_MODULE) && function->binary != NO_ID)
        key.module = model->binaries.items[function->binary].path;
    key.file = keys & UNSPOOL_GROUP_BY_FILE ? function->file : 0;
    key.line = keys & UNSPOOL_GROUP_BY_LINE ? frame->line : 0;
    return key;
}

/* The model has a function for each name and source file. Those of one key are merged here. */
static uint32_t function_of(struct analysis *analysis, uint32_t frame_id)
{
    const struct model_frame *frame = &analysis->model->frames.items[frame_id];
    struct known_function *known =
        &analysis->known[analysis->keys & UNSPOOL_GROUP_BY_LINE ? frame_id : frame->function];
    if (known->group == analysis->group->number)
        return known->function;
    struct key key = key_of_frame(analysis, frame);
    struct dict_entry *entry = intern_key(&analysis->functions, &key);
    if (entry && !entry->value.number && add_function(analysis, &key))
        entry->value.number = analysis->profile->functions.count;
    *known = (struct known_function){entry ? (uint32_t)entry->value.number - 1 : NO_ID,
                                     analysis->group->number};
    return known->function;
}

static struct function *function_at(const struct analysis *analysis, uint32_t node)
{
    return analysis->profile->functions.items[analysis->nodes[node].function];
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

/* ---- Groups of threads ---- */

/* Returns NULL if memory ran out. */
static struct group *group_of(struct analysis *analysis, const struct model_thread *thread)
{
    struct key key = {
        .program = analysis->keys & UNSPOOL_GROUP_BY_PROGRAM ? thread->program : 0,
        .thread_name = analysis->keys & UNSPOOL_GROUP_BY_THREAD_NAME ? thread->name : 0,
        .pid = analysis->keys & UNSPOOL_GROUP_BY_THREAD ? thread->pid : 0,
        .tid = analysis->keys & UNSPOOL_GROUP_BY_THREAD ? thread->tid : 0,
    };
    struct dict *groups = &analysis->groups;
    struct dict_entry *entry = intern_key(groups, &key);
    if (entry && !entry->value.pointer)
        entry->value.pointer =
            us_arena_copy(&groups->arena, &(struct group){key, (uint32_t)groups->by_hash.count, 0},
                          sizeof(struct group));
    return entry ? entry->value.pointer : NULL;
}

/* Returns false if memory ran out. */
static bool group_samples(struct analysis *analysis)
{
    const struct model *model = analysis->model;
    struct group *group = NULL;
    for (uint32_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        if ((!group || sample->thread != sample[-1].thread) &&
            !(group = group_of(analysis, &model->threads.items[sample->thread])))
            return false;
        analysis->earlier_samples[i] = group->last_sample;
        group->last_sample = i + 1;
    }
    return true;
}

/* ---- Weights ---- */

/* Adds a stack's nodes to the group's tree, from the leaf up. Returns false if memory ran out. */
static bool link_stack(struct analysis *analysis, uint32_t leaf)
{
    const struct model_node *tree = analysis->model->nodes.items;
    uint32_t group = analysis->group->number, child = NO_ID;
    for (uint32_t id = leaf; id != NO_ID; child = id, id = tree[id].parent) {
        struct node *node = &analysis->nodes[id];
        bool is_linked = node->group == group;
        if (!is_linked)
            *node = (struct node){0, function_of(analysis, tree[id].frame), NO_ID, NO_ID, group};
        if (node->function == NO_ID)
            return false;
        if (child != NO_ID) {
            analysis->nodes[child].next_sibling = node->first_child;
            node->first_child = child;
            if (analysis->calls_to &&
                !(analysis->calls_to[child] =
                      call_of(analysis, function_at(analysis, id), function_at(analysis, child))))
                return false;
        }
        if (is_linked)
            return true;
    }
    analysis->nodes[child].next_sibling = analysis->first_root;
    analysis->first_root = child;
    return true;
}

/* Returns false if memory ran out. */
static bool add_sample(struct analysis *analysis, const struct model_sample *sample)
{
    if (!link_stack(analysis, sample->node))
        return false;
    uint64_t weight = sample->weights[analysis->model->weight];
    unspool_function *leaf = &function_at(analysis, sample->node)->shown;
    analysis->nodes[sample->node].weight += weight;
    leaf->self += weight;
    leaf->self_count += sample->weights[WEIGHT_COUNT];
    analysis->profile->shown.total += weight;
    return true;
}

static void enter(const struct analysis *analysis, uint32_t node)
{
    function_at(analysis, node)->depth++;
    if (analysis->calls_to && analysis->calls_to[node])
        analysis->calls_to[node]->depth++;
}

/* In a recursion only the outermost node counts, as its weight includes the inner ones'. */
static void leave(const struct analysis *analysis, uint32_t node)
{
    struct function *function = function_at(analysis, node);
    struct call *call = analysis->calls_to ? analysis->calls_to[node] : NULL;
    if (!--function->depth)
        function->shown.total += analysis->nodes[node].weight;
    if (call && !--call->depth)
        call->shown.weight += analysis->nodes[node].weight;
}

/* Depth first, and with no recursion, as a stack may have millions of frames. */
static void add_totals(const struct analysis *analysis)
{
    struct node *nodes = analysis->nodes;
    for (uint32_t id = analysis->first_root; id != NO_ID;) {
        enter(analysis, id);
        uint32_t next = nodes[id].first_child;
        while (next == NO_ID && id != NO_ID) {
            const struct node *left = &nodes[id];
            leave(analysis, id);
            next = left->next_sibling;
            if ((id = analysis->model->nodes.items[id].parent) != NO_ID)
                nodes[id].weight += left->weight;
        }
        id = next;
    }
}

/* Returns false if memory ran out. */
static bool weigh_group(struct analysis *analysis, const struct group *group)
{
    analysis->group = group;
    analysis->first_root = NO_ID;
    for (uint32_t next = group->last_sample; next; next = analysis->earlier_samples[next - 1]) {
        if (!add_sample(analysis, &analysis->model->samples.items[next - 1]))
            return false;
    }
    add_totals(analysis);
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
    if (!profile->shown.event || !profile->shown.unit || !group_samples(analysis))
        return false;
    for (const struct dict_entry *entry = analysis->groups.newest; entry; entry = entry->older) {
        if (!weigh_group(analysis, entry->value.pointer))
            return false;
    }
    return us_put_profile_in_order(profile, &analysis->calls);
}

static unspool_profile *make_profile(const struct model *model, uint64_t keys, bool has_calls,
                                     unspool_error *error)
{
    size_t known_count =
        keys & UNSPOOL_GROUP_BY_LINE ? model->frames.count : model->functions.count;
    struct analysis analysis = {
        .model = model,
        .keys = keys,
        .profile = calloc(1, sizeof(struct profile)),
        .nodes = calloc(model->nodes.count + 1, sizeof(struct node)),
        .calls_to = has_calls ? calloc(model->nodes.count + 1, sizeof(struct call *)) : NULL,
        .known = calloc(known_count + 1, sizeof(struct known_function)),
        .earlier_samples = calloc(model->samples.count + 1, sizeof(uint32_t)),
        .strings = calloc(model->strings.count + 1, sizeof(const char *)),
    };
    unspool_profile *profile = (unspool_profile *)analysis.profile;
    if (model->is_out_of_memory || model->samples.count >= NO_ID || !profile || !analysis.nodes ||
        (has_calls && !analysis.calls_to) || !analysis.known || !analysis.earlier_samples ||
        !analysis.strings || !analyse(&analysis)) {
        us_fail_memory(error);
        unspool_profile_free(profile);
        profile = NULL;
    }
    free(analysis.nodes);
    free(analysis.calls_to);
    free(analysis.known);
    free(analysis.earlier_samples);
    free(analysis.strings);
    us_dict_free(&analysis.groups);
    us_dict_free(&analysis.functions);
    us_dict_free(&analysis.calls);
    return profile;
}

unspool_profile *us_profile_of_model(const struct model *model, unspool_error *error)
{
    return make_profile(model, UNSPOOL_GROUP_BY_FUNCTION | UNSPOOL_GROUP_BY_MODULE, true, error);
}

unspool_profile *us_groups_of_model(const struct model *model, uint64_t keys, unspool_error *error)
{
    keys |= (keys & UNSPOOL_GROUP_BY_FUNCTION ? UNSPOOL_GROUP_BY_MODULE : 0) |
            (keys & UNSPOOL_GROUP_BY_LINE ? UNSPOOL_GROUP_BY_FILE : 0) |
            (keys & UNSPOOL_GROUP_BY_THREAD ? UNSPOOL_GROUP_BY_THREAD_NAME : 0);
    return make_profile(model, keys, false, error);
}
