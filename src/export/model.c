#include "export/model.h"

#include <stdlib.h>

/* A sample is rendered as this, and then its steps. */
struct heading {
    struct model_sample sample;
    int32_t pid, tid;
    const struct dict_entry *thread_name;
    size_t step_count;
};

/* A place and an enum trust in its low bits, or else one of these. From the root on. */
typedef uintptr_t step;
enum {
    TRUST_MASK = 3,
    STEP_JOINED = 1 << 2,
    STEP_CUT = 2 << 2, /* Times the end. */
    FIRST_PLACE = 4096,
};

struct builder {
    struct model model;
    /* Each gives an id, plus one. */
    struct map binaries_by_pointer, frames_by_step, nodes_by_edge;
    struct dict function_ids, thread_ids;
    /* Most of a stack is as the last one's was. */
    VEC(struct path_step {
        step step;
        uint32_t node;
    })
    path;
    struct place_names names;
};

/* ---- In parallel ---- */

static enum trust trust_of(const unspool_frame *frame)
{
    const struct place *place = frame->tag;
    if (frame->method == UNSPOOL_METHOD_JOINED)
        return TRUST_JOINED;
    return frame->method == UNSPOOL_METHOD_FRAME_POINTER && place->kind <= PLACE_UNWOUND_RETURN
               ? TRUST_GUESSED
               : TRUST_EXACT;
}

static void name_place(const struct model *model, const struct place *place,
                       struct place_names *names)
{
    unspool_recording *recording = model->request->recording;
    us_name_place(place, &recording->kernel, (unspool_inlining)recording->options.inlining, true,
                  names);
}

/* Naming a place once here leaves its debug info decoded for the thread that commits. */
static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        const unspool_frame *frames = batch->frames.items + sample->first_frame;
        struct heading heading = {
            {sample->raw.time, sample->raw.period, .end = (uint8_t)sample->end},
            sample->raw.pid,
            sample->raw.tid,
            sample->thread_name,
            0};
        size_t start = out->size;
        text_add(out, &heading, sizeof heading);
        if (sample->end > UNSPOOL_END_ROOT)
            text_add(out, &(step){(step)STEP_CUT * sample->end}, sizeof(step));
        for (size_t depth = sample->frame_count; depth--;) {
            struct place *place = (struct place *)frames[depth].tag;
            if (UNLIKELY(!place_label(place))) {
                atomic_store_explicit(&place->label, place, memory_order_relaxed);
                name_place(context, place, &workspace->names);
            }
            text_add(out, &(step){(step)place | trust_of(&frames[depth])}, sizeof(step));
            if (UNLIKELY(is_last_joined(frames, depth))) {
                text_add(out, &(step){STEP_JOINED}, sizeof(step));
                heading.sample.is_joined = true;
            }
        }
        heading.step_count = (out->size - start - sizeof heading) / sizeof(step);
        text_patch(out, start, &heading, sizeof heading);
    }
}

/* ---- In order, so that ids do not depend on the number of threads ---- */

static uint32_t id_in(const struct map *map, uint64_t key)
{
    return (uint32_t)(uintptr_t)us_map_get(map, key) - 1;
}

static void put_id(struct model *model, struct map *map, uint64_t key, size_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are numbers here. */
    void *value = (void *)(id + 1);
    model->is_out_of_memory |= id >= NO_ID / (TRUST_MASK + 1) || !us_map_put(map, key, value);
}

/* Gives the key's id, which is `count` if it is new. */
static uint32_t intern(struct model *model, struct dict *dict, struct bytes key, size_t count,
                       const char **kept)
{
    struct dict_entry *entry = us_dict_intern(dict, key);
    model->is_out_of_memory |= !entry;
    if (entry && !entry->value.number)
        entry->value.number = count + 1;
    *kept = entry ? entry->key : "";
    return entry ? (uint32_t)entry->value.number - 1 : 0;
}

uint32_t us_model_string(struct model *model, struct bytes string)
{
    model->scratch.size = 0;
    us_text_add_unicode(&model->scratch, string);
    const char *kept;
    uint32_t id =
        intern(model, &model->string_ids, text_bytes(&model->scratch), model->strings.count, &kept);
    bool is_kept = id < model->strings.count || vec_push(&model->strings, kept);
    model->is_out_of_memory |= !is_kept || model->scratch.failed;
    return is_kept ? id : 0;
}

static uint32_t string_of(struct model *model, const char *string)
{
    return string ? us_model_string(model, bytes_of_string(string)) : 0;
}

/* Frees the text. */
static uint32_t string_of_text(struct model *model, struct text *text)
{
    uint32_t id = us_model_string(model, text_bytes(text));
    model->is_out_of_memory |= text->failed;
    us_text_free(text);
    return id;
}

static uint32_t binary_of(struct builder *builder, const struct binary *binary)
{
    struct model *model = &builder->model;
    if (binary && id_in(&builder->binaries_by_pointer, (uintptr_t)binary) == NO_ID) {
        struct text id = {0};
        us_text_add_hex_bytes(&id, binary->build_id);
        struct model_binary entry = {.path = string_of(model, binary->path)};
        entry.build_id = string_of_text(model, &id);
        put_id(model, &builder->binaries_by_pointer, (uintptr_t)binary, model->binaries.count);
        model->is_out_of_memory |= !vec_push(&model->binaries, entry);
    }
    return binary ? id_in(&builder->binaries_by_pointer, (uintptr_t)binary) : NO_ID;
}

static void add_frame(struct builder *builder, struct model_function function,
                      struct model_frame frame)
{
    struct model *model = &builder->model;
    const char *unused;
    frame.function =
        intern(model, &builder->function_ids, (struct bytes){(uint8_t *)&function, sizeof function},
               model->functions.count, &unused);
    if (frame.function == model->functions.count)
        model->is_out_of_memory |= !vec_push(&model->functions, function);
    model->is_out_of_memory |= !vec_push(&model->frames, frame);
}

static void add_frames_of_place(struct builder *builder, const struct place *place)
{
    struct model *model = &builder->model;
    const struct binary *binary = place->binary;
    struct place_names *names = &builder->names;
    name_place(model, place, names);
    bool is_anonymous = binary && binary->kind == BINARY_ANONYMOUS;
    bool is_generated = is_anonymous || place->code ||
                        (binary && place->is_in_module && binary->module->binary->is_generated);
    enum category category = is_generated                              ? CATEGORY_JIT
                             : binary && binary->kind >= BINARY_KERNEL ? CATEGORY_KERNEL
                                                                       : CATEGORY_USER;
    uint64_t address =
        place->is_in_module || place->code ? place->link_address : place->file_offset;
    for (size_t depth = 0; depth < names->frame_count; depth++) {
        const unspool_source_frame *source = &names->frames[names->frame_count - 1 - depth];
        struct text name = {0};
        if (source->function)
            text_add_string(&name, source->function);
        else
            us_add_name_of_binary(binary, &name);
        struct model_function function = {.name = string_of_text(model, &name),
                                          .category = category};
        function.file = string_of(model, source->file);
        function.binary = binary_of(builder, binary);
        add_frame(builder, function,
                  (struct model_frame){address - (address && place_is_return(place)), 0,
                                       source->line, (uint16_t)depth,
                                       (uint16_t)names->frame_count});
    }
}

static uint32_t first_frame_of(struct builder *builder, step where)
{
    struct model *model = &builder->model;
    uint32_t known = id_in(&builder->frames_by_step, where), first = (uint32_t)model->frames.count;
    if (known != NO_ID)
        return known;
    put_id(model, &builder->frames_by_step, where, first);
    if (where >= FIRST_PLACE) {
        add_frames_of_place(builder,
                            (const struct place *)where); /* NOLINT(performance-no-int-to-ptr) */
        return first;
    }
    struct text name = {0};
    if (where == STEP_JOINED)
        text_add_string(&name, JOINED_NAME);
    else
        us_text_format(&name, CUT_FORMAT, unspool_end_name((unspool_end)(where / STEP_CUT)));
    add_frame(builder,
              (struct model_function){string_of_text(model, &name), 0, NO_ID, CATEGORY_MARKER},
              (struct model_frame){.level_count = 1});
    return first;
}

/* The node of the step's innermost frame. */
static uint32_t child_of(struct builder *builder, uint32_t parent, step next)
{
    struct model *model = &builder->model;
    uint32_t first = first_frame_of(builder, next & ~(step)TRUST_MASK);
    uint64_t edge = (uint64_t)parent << 32 | first << 2 | (next & TRUST_MASK);
    uint32_t node = id_in(&builder->nodes_by_edge, edge);
    if (node != NO_ID || model->is_out_of_memory)
        return node;
    for (uint32_t level = 0; level < model->frames.items[first].level_count; level++) {
        model->is_out_of_memory |=
            !vec_push(&model->nodes, (struct model_node){parent, first + level, next & TRUST_MASK});
        parent = (uint32_t)model->nodes.count - 1;
    }
    put_id(model, &builder->nodes_by_edge, edge, parent);
    return parent;
}

static uint32_t thread_of(struct builder *builder, const struct heading *heading)
{
    struct model *model = &builder->model;
    uint64_t key[] = {(uint64_t)(uint32_t)heading->pid << 32 | (uint32_t)heading->tid,
                      (uintptr_t)heading->thread_name};
    const char *unused;
    uint32_t id = intern(model, &builder->thread_ids, (struct bytes){(uint8_t *)key, sizeof key},
                         model->threads.count, &unused);
    if (id == model->threads.count) {
        struct text name = {0};
        if (heading->thread_name)
            text_add_string(&name, heading->thread_name->key);
        else
            us_text_format(&name, ":%d", (int)heading->tid);
        struct model_thread thread = {heading->pid, heading->tid, string_of_text(model, &name)};
        model->is_out_of_memory |= !vec_push(&model->threads, thread);
    }
    return id;
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct builder *builder = context;
    struct model *model = &builder->model;
    for (struct cursor samples = cursor_over(rendered);
         cursor_left(&samples) && !model->is_out_of_memory;) {
        struct heading heading;
        cursor_copy(&samples, &heading, sizeof heading);
        uint32_t node = NO_ID;
        for (size_t depth = 0; depth < heading.step_count && !model->is_out_of_memory; depth++) {
            step next = (step)cursor_fixed(&samples, sizeof next);
            if (depth < builder->path.count && builder->path.items[depth].step == next) {
                node = builder->path.items[depth].node;
                continue;
            }
            node = child_of(builder, node, next);
            builder->path.count = depth;
            model->is_out_of_memory |= !vec_push(&builder->path, (struct path_step){next, node});
        }
        heading.sample.node = node;
        heading.sample.thread = thread_of(builder, &heading);
        model->first_time = model->samples.count ? MIN(model->first_time, heading.sample.time)
                                                 : heading.sample.time;
        model->last_time = MAX(model->last_time, heading.sample.time);
        model->is_out_of_memory |= !vec_push(&model->samples, heading.sample);
    }
    return !model->is_out_of_memory || us_fail_memory(error);
}

static void free_model(struct model *model)
{
    free(model->strings.items);
    free(model->binaries.items);
    free(model->functions.items);
    free(model->frames.items);
    free(model->nodes.items);
    free(model->threads.items);
    free(model->samples.items);
    us_dict_free(&model->string_ids);
    us_text_free(&model->scratch);
}

bool us_write_model(const struct profile_request *request, model_writer_fn *write, bool is_gzipped,
                    unspool_error *error)
{
    struct builder builder = {.model.request = request};
    struct model *model = &builder.model;
    us_model_string(model, bytes_of_string(""));
    bool is_done = us_run_pipeline(
        request->recording,
        &(struct sink){&builder, {request->wanted_events, .wants_stacks = true}, render, commit},
        error);
    us_map_free(&builder.binaries_by_pointer);
    us_map_free(&builder.frames_by_step);
    us_map_free(&builder.nodes_by_edge);
    us_dict_free(&builder.function_ids);
    us_dict_free(&builder.thread_ids);
    free(builder.path.items);

    struct text out = {0};
    if (is_done && !model->is_out_of_memory)
        write(model, &out);
    out.failed |= model->is_out_of_memory;
    free_model(model);
    return is_done && us_write_whole(&request->output, &out, is_gzipped, error);
}
