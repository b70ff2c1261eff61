/* Folded stacks from a model, as folded.c would write them. */
#include <stdlib.h>

#include "export/formats.h"
#include "profile/name_tree.h"

struct line {
    uint64_t weight;
    uint32_t thread_name; /* A string of the model. */
    uint32_t node;        /* Of the tree of names. */
};

struct folder {
    const struct model *model;
    const struct output *output;
    struct model names;
    uint32_t *name_nodes;   /* By the model's nodes. */
    VEC(struct line) lines; /* In order of first appearance. */
    VEC(uint32_t) path;
};

/* Returns false if memory ran out. */
static bool list_lines(struct folder *folder)
{
    const struct model *model = folder->model;
    struct map line_ids = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        struct line line = {sample->weights[model->weight],
                            model->is_by_program ? 0 : model->threads.items[sample->thread].name,
                            folder->name_nodes[sample->node]};
        uint64_t key = (uint64_t)line.thread_name << 32 | line.node;
        uint32_t id = id_in_map(&line_ids, key);
        if (id != NO_ID)
            folder->lines.items[id].weight += line.weight;
        else
            has_memory = put_id_in_map(&line_ids, key, folder->lines.count) &&
                         vec_push(&folder->lines, line);
    }
    us_map_free(&line_ids);
    return has_memory;
}

static void add_name(struct text *out, const char *name, char separator)
{
    size_t start = out->size;
    text_add_string(out, name);
    for (size_t i = start; i < out->size; i++) {
        if (out->data[i] == ';')
            out->data[i] = ':';
    }
    text_add_char(out, separator);
}

/* A deep stack of long names is too large to be held, so this may write part of a line. */
static bool add_line(struct folder *folder, const struct line *line, struct text *out,
                     unspool_error *error)
{
    const struct model *names = &folder->names;
    if (line->thread_name)
        add_name(out, folder->model->strings.items[line->thread_name], ';');
    for (uint32_t node = line->node; node != NO_ID; node = names->nodes.items[node].parent)
        out->failed |= !vec_push(&folder->path, function_of_node(names, node)->name);
    while (folder->path.count) {
        if (!output_flush_if_full(folder->output, out, error))
            return false;
        uint32_t name = folder->path.items[--folder->path.count];
        add_name(out, names->strings.items[name], folder->path.count ? ';' : ' ');
    }
    us_text_add_decimal(out, line->weight, 0, ' ');
    text_add_char(out, '\n');
    return true;
}

static bool stream_lines(const struct model *model, const struct output *output,
                         unspool_error *error)
{
    struct folder folder = {.model = model, .output = output};
    folder.name_nodes = us_merge_by_name(model, &folder.names);
    bool is_written = (folder.name_nodes && list_lines(&folder)) || us_fail_memory(error);
    struct text text = {0};
    for (size_t i = 0; is_written && i < folder.lines.count; i++)
        is_written = add_line(&folder, &folder.lines.items[i], &text, error);
    is_written = is_written && output_flush(output, &text, error);
    us_text_free(&text);
    us_model_clear(&folder.names);
    free(folder.name_nodes);
    free(folder.lines.items);
    free(folder.path.items);
    return is_written;
}

bool us_write_folded_model(const struct export_request *request, unspool_error *error)
{
    struct model_format format = {.stream = stream_lines, .needs_only_names = true};
    return us_write_model(request, format, error);
}
