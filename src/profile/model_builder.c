/* Commits rendered batches in order, so that ids do not depend on the number of threads. */
#include "profile/model_builder.h"

#include <stdlib.h>

#include "base/file.h"
#include "profile/language_locations.h"
#include "profile/model_rendering.h"
#include "profile/wakers.h"

/*
 * Each stack that differs near its root adds a node for every frame, and a stored file holds a
 * million frames in a few KB. So once the tree is this large, very deep stacks are cut.
 */
enum {
    MOST_NODES_FOR_DEEP_STACKS = 1 << 24,
    DEEPEST_STACK_IN_FULL_TREE = 1 << 14,
};

struct path_entry {
    token token;
    uint32_t node;
};

static uint32_t string_of(struct model *model, const char *string)
{
    return us_model_string(model, bytes_of_string(string ? string : ""));
}

/* Frees the text. */
static uint32_t string_of_text(struct model *model, struct text *text)
{
    uint32_t id = us_model_string(model, text_bytes(text));
    model->is_out_of_memory |= text->failed;
    us_text_free(text);
    return id;
}

/* A runtime or a log names files for any process, so it is trusted only under our own command. */
static uint32_t author_of(const struct model_builder *builder, const struct binary *binary)
{
    if (!binary->file)
        return builder->profiler->source->is_of_command ? TRUSTED_USER : ANY_USER;
    unspool_module *module = binary->file->module;
    const struct object *debug = once_is_done(&module->debug_sought) ? module->debug : NULL;
    return lesser_user(module->binary->guard.user, debug ? debug->guard.user : TRUSTED_USER);
}

/* The key is not the binary's pointer, as a binary may be evicted and then opened again. */
static uint32_t binary_of(struct model_builder *builder, const struct binary *binary)
{
    struct model *model = builder->model;
    if (!binary)
        return NO_ID;
    if (binary == builder->last_binary)
        return builder->last_binary_id;
    uint64_t key[] = {us_hash_bytes(binary->identity), us_hash_bytes(binary->build_id)};
    uint32_t id =
        us_model_intern(model, &builder->binary_ids, (struct bytes){(uint8_t *)key, sizeof key},
                        model->binaries.count);
    if (id == model->binaries.count) {
        struct text build_id = {0};
        us_text_add_hex_bytes(&build_id, binary->build_id);
        struct model_binary entry = {.path = string_of(model, binary->path),
                                     .author = author_of(builder, binary),
                                     .lacks_file = !binary->file};
        entry.build_id = string_of_text(model, &build_id);
        model->is_out_of_memory |= !vec_push(&model->binaries, entry);
    }
    builder->last_binary = binary;
    builder->last_binary_id = id;
    return id;
}

static void add_frame(struct model_builder *builder, struct model_function function,
                      struct model_frame frame)
{
    struct model *model = builder->model;
    frame.function = us_model_function(model, &builder->function_ids, function);
    model->is_out_of_memory |=
        model->frames.count >= NO_ID >> FRAME_SHIFT || !vec_push(&model->frames, frame);
}

static enum category category_of(const struct location *location)
{
    const struct binary *binary = location->binary;
    if (!binary)
        return CATEGORY_USER;
    if (binary->kind == BINARY_LANGUAGE)
        return us_is_stale_marker(location) || strcmp(binary->path, WAKERS_BINARY) == 0
                   ? CATEGORY_MARKER
                   : CATEGORY_LANGUAGE;
    if (binary->kind == BINARY_ANONYMOUS || binary->is_generated || location->code ||
        (location->is_in_module && binary->file->module->binary->is_generated))
        return CATEGORY_JIT;
    return is_kernel_kind(binary->kind) ? CATEGORY_KERNEL : CATEGORY_USER;
}

/* Gives its frames. A later batch may have met the location first, so then it is described anew. */
static struct cursor find_description(struct model_builder *builder,
                                      const struct location *location,
                                      struct description *description)
{
    for (struct cursor *left = &builder->descriptions; cursor_left(left);) {
        struct cursor rest = *left;
        cursor_copy(&rest, description, sizeof *description);
        struct bytes frames = cursor_bytes(&rest, description->size_of_frames);
        if (description->location == location)
            return cursor_over(frames);
        if ((uintptr_t)location_rendering(description->location) == RENDERING_PREPARED)
            break; /* Its turn is still to come. */
        *left = rest;
    }
    builder->own_description.size = 0;
    us_describe_location(builder, location, &builder->names, &builder->own_description);
    builder->model->is_out_of_memory |= builder->own_description.failed;
    struct cursor own = cursor_over(text_bytes(&builder->own_description));
    cursor_copy(&own, description, sizeof *description);
    return own;
}

/* With no lines, locations that have the same names share their frames, so the tree stays small. */
static uint32_t find_like_frames(struct model_builder *builder, const struct location *location,
                                 struct cursor frames)
{
    struct model *model = builder->model;
    struct text *key = &builder->key;
    key->size = 0;
    text_add_u32(key, binary_of(builder, location->binary));
    text_add_u32(key, category_of(location));
    text_add(key, frames.at, cursor_left(&frames));
    model->is_out_of_memory |= key->failed;
    return us_model_intern(model, &builder->frames_by_names, text_bytes(key), model->frames.count);
}

/* Gives the id of the first. */
static uint32_t add_frames_of_location(struct model_builder *builder,
                                       const struct location *location)
{
    struct model *model = builder->model;
    struct description description;
    struct cursor frames = find_description(builder, location, &description);
    uint64_t address =
        location->is_in_module || location->code ? location->link_address : location->file_offset;
    struct model_function function = {.category = category_of(location)};
    uint32_t first = (uint32_t)model->frames.count;
    uint32_t like = model->has_lines ? first : find_like_frames(builder, location, frames);
    if (like < first)
        return like;
    for (size_t depth = 0; depth < description.frame_count && !model->is_out_of_memory; depth++) {
        uint32_t line = cursor_u32(&frames);
        function.name = us_model_string(model, cursor_until(&frames, '\0'));
        function.file = us_model_string(model, cursor_until(&frames, '\0'));
        if (!depth)
            function.binary = binary_of(builder, location->binary);
        add_frame(builder, function,
                  (struct model_frame){address - (address && location_is_return(location)), 0, line,
                                       (uint16_t)depth, (uint16_t)description.frame_count});
    }
    return first;
}

static uint32_t first_frame_of_location(struct model_builder *builder, struct location *location)
{
    uintptr_t rendering = (uintptr_t)location_rendering(location);
    if (UNLIKELY(rendering < RENDERING_FIRST_FRAME)) {
        rendering = RENDERING_FIRST_FRAME + add_frames_of_location(builder, location);
        set_location_rendering(location, number_as_pointer(rendering));
    }
    return (uint32_t)(rendering - RENDERING_FIRST_FRAME);
}

static uint32_t frame_of_marker(struct model_builder *builder, size_t marker)
{
    struct model *model = builder->model;
    if (!builder->marker_frames[marker]) {
        builder->marker_frames[marker] = (uint32_t)model->frames.count + 1;
        struct text name = {0};
        if (marker == MARKER_JOINED)
            text_add_string(&name, JOINED_NAME);
        else
            us_add_name_of_end((unspool_end)marker, &name);
        add_frame(builder,
                  (struct model_function){string_of_text(model, &name), 0, NO_ID, CATEGORY_MARKER},
                  (struct model_frame){.level_count = 1});
    }
    return builder->marker_frames[marker] - 1;
}

/* The node of the token's innermost frame. */
static uint32_t child_of(struct model_builder *builder, uint32_t parent, token next)
{
    struct model *model = builder->model;
    uint8_t trust = next & TRUST_MASK;
    uint32_t first =
        next & TOKEN_IS_FRAME ? (uint32_t)(next >> FRAME_SHIFT)
        : next >> FRAME_SHIFT <= LAST_MARKER
            ? frame_of_marker(builder, next >> FRAME_SHIFT)
            : first_frame_of_location(builder, (struct location *)number_as_pointer(next - trust));
    if (model->is_out_of_memory)
        return NO_ID;
    /* Most nodes have one child, which follows them. Only other children are in the map. */
    uint32_t level_count = model->frames.items[first].level_count, following = parent + 1;
    bool has_others = following < model->nodes.count;
    uint64_t edge = (uint64_t)parent << 32 | first << TRUST_BITS | trust;
    if (has_others) {
        const struct model_node *child = &model->nodes.items[following];
        uint32_t node = child->parent == parent && child->frame == first && child->trust == trust
                            ? parent + level_count
                            : id_in_map(&builder->nodes_by_edge, edge);
        if (node != NO_ID)
            return node;
    }
    uint32_t added = add_nodes_of_address(model, parent, first, trust);
    if (has_others)
        model->is_out_of_memory |= !put_id_in_map(&builder->nodes_by_edge, edge, added);
    return added;
}

/* Takes a sample's tokens, and gives the node of its leaf. */
static uint32_t leaf_of(struct model_builder *builder, struct cursor *tokens, size_t count)
{
    struct model *model = builder->model;
    uint32_t node = NO_ID;
    for (size_t depth = 0; depth < count && !model->is_out_of_memory; depth++) {
        token next = (token)cursor_fixed(tokens, sizeof next);
        if (depth < builder->path.count && builder->path.items[depth].token == next) {
            node = builder->path.items[depth].node;
            continue;
        }
        node = child_of(builder, node, next);
        builder->path.count = depth;
        model->is_out_of_memory |= !vec_push(&builder->path, (struct path_entry){next, node});
    }
    return node;
}

/* Like leaf_of(), but keeps only the inner frames, under the marker of a cut. */
static uint32_t leaf_of_cut_stack(struct model_builder *builder, struct cursor *tokens,
                                  struct heading *heading)
{
    if (!builder->has_cut_stacks)
        us_warn(&builder->profiler->warner,
                "the call tree has over %d nodes, so later stacks are cut at %d frames; "
                "folded stacks and script have no such limit",
                MOST_NODES_FOR_DEEP_STACKS, DEEPEST_STACK_IN_FULL_TREE);
    builder->has_cut_stacks = true;
    heading->sample.end = UNSPOOL_END_DEPTH_LIMIT;
    heading->sample.is_joined = false;
    cursor_array(tokens, heading->token_count - DEEPEST_STACK_IN_FULL_TREE, sizeof(token));
    uint32_t node = child_of(builder, NO_ID, (token)UNSPOOL_END_DEPTH_LIMIT << FRAME_SHIFT);
    for (size_t i = 0; i < DEEPEST_STACK_IN_FULL_TREE && !builder->model->is_out_of_memory; i++)
        node = child_of(builder, node, (token)cursor_fixed(tokens, sizeof(token)));
    return node;
}

/* `program_hash` is 0 but for a thread that has run another program under the same name. */
static uint32_t find_thread(struct model_builder *builder, const struct heading *heading,
                            uint64_t program_hash)
{
    struct model *model = builder->model;
    uint64_t key[] = {(uint64_t)(uint32_t)heading->thread.pid << 32 | (uint32_t)heading->thread.tid,
                      heading->thread_name ? us_hash_bytes(dict_key(heading->thread_name)) : 0,
                      heading->cgroup ? us_hash_bytes(dict_key(heading->cgroup)) : 0, program_hash};
    uint32_t id = us_model_intern(model, &builder->thread_ids,
                                  (struct bytes){(uint8_t *)key, sizeof key}, model->threads.count);
    if (id != model->threads.count)
        return id;
    struct text name = {0};
    us_add_name_of_thread(heading->thread_name, heading->thread.tid, &name);
    struct model_thread thread = {.pid = heading->thread.pid, .tid = heading->thread.tid};
    thread.name = thread.program = string_of_text(model, &name);
    struct cgroup_labels labels = us_labels_of_cgroup(heading->cgroup);
    thread.container = us_model_string(model, labels.container);
    thread.unit = us_model_string(model, labels.unit);
    thread.host = us_model_string(model, builder->profiler->source->host);
    model->is_out_of_memory |= id >= MOST_MODEL_THREADS || !vec_push(&model->threads, thread);
    return id;
}

static uint32_t thread_of(struct model_builder *builder, const struct heading *heading)
{
    struct model *model = builder->model;
    uint32_t id = find_thread(builder, heading, 0);
    /* An exec renames its thread before it maps the program. */
    if (model->is_out_of_memory || !heading->program)
        return id;
    const char *path = heading->program->file_path;
    uint32_t executable = string_of(model, path), known = model->threads.items[id].executable;
    if (known && known != executable)
        id = find_thread(builder, heading, us_hash_bytes(bytes_of_string(path)));
    if (!model->is_out_of_memory && known != executable) {
        model->threads.items[id].executable = executable;
        model->threads.items[id].program = string_of(model, us_path_base_name(path));
    }
    return id;
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct model_builder *builder = context;
    struct model *model = builder->model;
    struct heading heading, last = {0};
    /* What these point to may have been evicted since the last batch. */
    builder->path.count = 0;
    builder->last_binary = NULL;
    builder->descriptions = cursor_over(rendered);
    uint64_t size_of_samples = cursor_u64(&builder->descriptions);
    for (struct cursor samples = cursor_over(cursor_bytes(&builder->descriptions, size_of_samples));
         cursor_left(&samples) && !model->is_out_of_memory; last = heading) {
        cursor_copy(&samples, &heading, sizeof heading);
        size_t node_count = model->nodes.count;
        bool must_cut = heading.token_count > DEEPEST_STACK_IN_FULL_TREE &&
                        node_count > MOST_NODES_FOR_DEEP_STACKS;
        heading.sample.node = UNLIKELY(must_cut) ? leaf_of_cut_stack(builder, &samples, &heading)
                                                 : leaf_of(builder, &samples, heading.token_count);
        bool is_same_thread = last.token_count && last.thread.pid == heading.thread.pid &&
                              last.thread.tid == heading.thread.tid &&
                              last.thread_name == heading.thread_name &&
                              last.cgroup == heading.cgroup && last.program == heading.program;
        heading.sample.thread =
            (is_same_thread ? last.sample.thread : thread_of(builder, &heading)) &
            (MOST_MODEL_THREADS - 1U);
        /* Most new stacks never come again. Outputs with no lines add like samples up anyway. */
        bool is_new_stack = model->nodes.count > node_count;
        us_model_add_sample(model, &builder->samples_by_stack, &heading.sample,
                            !model->has_timeline && (model->has_lines || !is_new_stack));
    }
    return !model->is_out_of_memory || us_fail_memory(error);
}

struct sink us_model_sink(struct model_builder *builder)
{
    return (struct sink){builder, us_render_for_model, .commit = commit};
}

void us_model_builder_clear(struct model_builder *builder)
{
    us_dict_free(&builder->binary_ids);
    us_dict_free(&builder->function_ids);
    us_dict_free(&builder->thread_ids);
    us_dict_free(&builder->frames_by_names);
    us_map_free(&builder->nodes_by_edge);
    us_map_free(&builder->samples_by_stack);
    free(builder->path.items);
    us_text_free(&builder->own_description);
    us_text_free(&builder->key);
    *builder = (struct model_builder){builder->model, .profiler = builder->profiler};
}
