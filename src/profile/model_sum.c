#include "profile/model_sum.h"

#include <stdlib.h>

struct adder {
    struct model *sum;
    struct dict binary_ids, function_ids, thread_ids;
    /* By the ids of the part that is being added: their ids in the sum. */
    uint32_t *strings, *binaries, *functions, *threads;
};

static void add_binaries(struct adder *adder, const struct model *part)
{
    for (size_t i = 0; i < part->binaries.count; i++) {
        struct model_binary binary = part->binaries.items[i];
        binary.path = adder->strings[binary.path];
        binary.build_id = adder->strings[binary.build_id];
        adder->binaries[i] = us_model_binary(adder->sum, &adder->binary_ids, binary);
    }
}

static void add_functions(struct adder *adder, const struct model *part)
{
    for (size_t i = 0; i < part->functions.count; i++) {
        struct model_function function = part->functions.items[i];
        function.name = adder->strings[function.name];
        function.file = adder->strings[function.file];
        function.binary = function.binary == NO_ID ? NO_ID : adder->binaries[function.binary];
        adder->functions[i] = us_model_function(adder->sum, &adder->function_ids, function);
    }
}

static void add_threads(struct adder *adder, const struct model *part)
{
    struct model *sum = adder->sum;
    for (uint32_t i = 0; i < part->threads.count; i++)
        adder->threads[i] =
            us_model_thread(sum, &adder->thread_ids, us_model_copy_thread(sum, part, i));
}

static void add_stacks(const struct adder *adder, const struct model *part)
{
    struct model *sum = adder->sum;
    uint32_t first_frame = (uint32_t)sum->frames.count, first_node = (uint32_t)sum->nodes.count;
    sum->is_out_of_memory |=
        part->frames.count >= NO_ID - first_frame || part->nodes.count >= NO_ID - first_node;
    for (size_t i = 0; i < part->frames.count && !sum->is_out_of_memory; i++) {
        struct model_frame frame = part->frames.items[i];
        frame.function = adder->functions[frame.function];
        sum->is_out_of_memory = !vec_push(&sum->frames, frame);
    }
    for (size_t i = 0; i < part->nodes.count && !sum->is_out_of_memory; i++) {
        struct model_node node = part->nodes.items[i];
        node.frame += first_frame;
        node.parent += node.parent == NO_ID ? 0 : first_node;
        sum->is_out_of_memory = !vec_push(&sum->nodes, node);
    }
    for (size_t i = 0; i < part->samples.count && !sum->is_out_of_memory; i++) {
        struct model_sample sample = part->samples.items[i];
        sample.node += first_node;
        sample.thread = adder->threads[sample.thread] & (MOST_MODEL_THREADS - 1U);
        sum->is_out_of_memory = !vec_push(&sum->samples, sample);
    }
}

static void add_counts(struct model *sum, const struct model *part)
{
    if (part->sample_count) {
        sum->first_time =
            sum->sample_count ? MIN(sum->first_time, part->first_time) : part->first_time;
        sum->last_time = MAX(sum->last_time, part->last_time);
    }
    sum->start_time = sum->start_time ? sum->start_time : part->start_time;
    if (part->end_time) {
        sum->end_time = part->end_time;
        sum->unix_time_offset = part->unix_time_offset;
    }
    sum->sample_count += part->sample_count;
    us_model_add_lost(sum, part->lost_count, lost_host_of(part));
}

static void add_part(struct adder *adder, const struct model *part)
{
    struct model *sum = adder->sum;
    size_t string_count = part->strings.count + 1; /* Even with none, 0 is the empty one. */
    uint32_t *ids =
        calloc(string_count + part->binaries.count + part->functions.count + part->threads.count,
               sizeof *ids);
    sum->is_out_of_memory |= !ids || part->is_out_of_memory;
    if (!sum->is_out_of_memory) {
        adder->strings = ids;
        adder->binaries = adder->strings + string_count;
        adder->functions = adder->binaries + part->binaries.count;
        adder->threads = adder->functions + part->functions.count;
        for (size_t i = 0; i < part->strings.count; i++)
            adder->strings[i] = us_model_string(sum, bytes_of_string(part->strings.items[i]));
        add_binaries(adder, part);
        add_functions(adder, part);
        add_threads(adder, part);
        add_stacks(adder, part);
        add_counts(sum, part);
    }
    free(ids);
}

void us_sum_models(struct model *sum, const struct model *earlier, size_t earlier_count,
                   const struct model *last)
{
    *sum = empty_model_like(last);
    struct adder adder = {.sum = sum};
    for (size_t i = 0; i < earlier_count; i++)
        add_part(&adder, &earlier[i]);
    add_part(&adder, last);
    us_dict_free(&adder.binary_ids);
    us_dict_free(&adder.function_ids);
    us_dict_free(&adder.thread_ids);
}
