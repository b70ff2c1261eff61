#include "profile/model.h"

#include <stdlib.h>

uint32_t us_model_intern(struct model *model, struct dict *ids, struct bytes key, size_t count)
{
    struct dict_entry *entry = us_dict_intern(ids, key);
    model->is_out_of_memory |= !entry;
    if (entry && !entry->value.number)
        entry->value.number = count + 1;
    return entry ? (uint32_t)entry->value.number - 1 : NO_ID;
}

uint32_t us_model_string(struct model *model, struct bytes string)
{
    if (!model->strings.count && !vec_push(&model->strings, ""))
        model->is_out_of_memory = true;
    if (!string.size || model->is_out_of_memory)
        return 0;
    model->scratch.size = 0;
    us_text_add_unicode(&model->scratch, string);
    uint32_t id = us_model_intern(model, &model->string_ids, text_bytes(&model->scratch),
                                  model->strings.count);
    bool is_kept = id < model->strings.count ||
                   (id != NO_ID && vec_push(&model->strings, model->string_ids.newest->key));
    model->is_out_of_memory |= !is_kept || model->scratch.failed;
    return is_kept ? id : 0;
}

void us_model_add_lost(struct model *model, uint64_t count, struct bytes host)
{
    if (!count)
        return;
    uint32_t id = us_model_string(model, host);
    model->lost_host = !model->lost_count || model->lost_host == id ? id : 0;
    model->lost_count += count;
}

uint32_t us_model_function(struct model *model, struct dict *ids, struct model_function function)
{
    uint32_t id = us_model_intern(model, ids, (struct bytes){(uint8_t *)&function, sizeof function},
                                  model->functions.count);
    if (id == model->functions.count)
        model->is_out_of_memory |= !vec_push(&model->functions, function);
    return id;
}

uint32_t us_model_binary(struct model *model, struct dict *ids, struct model_binary binary)
{
    uint32_t id = us_model_intern(model, ids, (struct bytes){(uint8_t *)&binary, sizeof binary},
                                  model->binaries.count);
    if (id == model->binaries.count)
        model->is_out_of_memory |= !vec_push(&model->binaries, binary);
    return id;
}

uint32_t us_model_thread(struct model *model, struct dict *ids, struct model_thread thread)
{
    uint32_t id = us_model_intern(model, ids, (struct bytes){(uint8_t *)&thread, sizeof thread},
                                  model->threads.count);
    if (id == model->threads.count)
        model->is_out_of_memory |= id >= MOST_MODEL_THREADS || !vec_push(&model->threads, thread);
    return id;
}

struct model_thread us_model_copy_thread(struct model *model, const struct model *other,
                                         uint32_t id)
{
    struct model_thread thread = other->threads.items[id];
    uint32_t *strings[] = {&thread.name,      &thread.program, &thread.executable,
                           &thread.container, &thread.unit,    &thread.host};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = us_model_string(model, bytes_of_string(other->strings.items[*strings[i]]));
    return thread;
}

void us_model_add_sample(struct model *model, struct map *by_stack,
                         const struct model_sample *sample, bool adds_up)
{
    model->first_time = model->sample_count++ ? MIN(model->first_time, sample->time) : sample->time;
    model->last_time = MAX(model->last_time, sample->time);
    if (adds_up) {
        uint64_t key = (uint64_t)sample->thread << 40 | (uint64_t)sample->event << 35 |
                       (uint64_t)sample->state << 32 | sample->node;
        uint32_t same = id_in_map(by_stack, key);
        if (same != NO_ID && !model->is_out_of_memory) {
            for (size_t i = 0; i < MOST_WEIGHTS; i++)
                model->samples.items[same].weights[i] += sample->weights[i];
            return;
        }
        model->is_out_of_memory |= !put_id_in_map(by_stack, key, model->samples.count);
    }
    model->is_out_of_memory |= !vec_push(&model->samples, *sample);
}

void us_model_clear(struct model *model)
{
    free(model->events.items);
    free(model->heap_levels.items);
    free(model->strings.items);
    free(model->binaries.items);
    free(model->functions.items);
    free(model->frames.items);
    free(model->nodes.items);
    free(model->threads.items);
    free(model->samples.items);
    us_dict_free(&model->string_ids);
    us_text_free(&model->scratch);
    *model = empty_model_like(model);
}
