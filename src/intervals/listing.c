#include "intervals/listing.h"

#include <inttypes.h>

#include "base/posix/clock.h"
#include "export/interval_format.h"

static void add_heading(const struct model *model, const struct model_sample *sample,
                        bool in_nanoseconds, struct text *out)
{
    const struct model_thread *thread = &model->threads.items[sample->thread];
    uint64_t fraction = sample->time % SECOND / (in_nanoseconds ? 1 : 1000);
    us_text_format(
        out, "%s %7" PRId32 "/%-7" PRId32 " %" PRIu64 ".%0*" PRIu64 ": %10" PRIu64 " %s:",
        model->strings.items[thread->name], thread->pid, thread->tid, sample->time / SECOND,
        in_nanoseconds ? 9 : 6, fraction, sample->weights[WEIGHT_OWN], model->event->name);
    if (has_spans(model->event))
        us_text_format(out, "%s:", name_of_state(sample->state));
    text_add_char(out, ' ');
}

static void add_frame(const struct model *model, uint32_t node, struct text *out)
{
    const struct model_frame *frame = &model->frames.items[model->nodes.items[node].frame];
    const struct model_function *function = function_of_node(model, node);
    const char *place = frame->depth ? "inlined"
                        : function->binary == NO_ID
                            ? "[unknown]"
                            : model->strings.items[model->binaries.items[function->binary].path];
    us_text_format(out, "%16" PRIx64 " %s (%s)\n", frame->address,
                   model->strings.items[function->name], place);
}

bool us_list_samples(const struct model *model, uint64_t flags, const struct output *output,
                     unspool_error *error)
{
    struct text out = {0};
    bool is_written = true;
    for (size_t i = 0; is_written && i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        add_heading(model, sample, flags & UNSPOOL_SCRIPT_NANOSECONDS, &out);
        if (flags & UNSPOOL_SCRIPT_NO_STACKS) {
            add_frame(model, sample->node, &out);
        } else {
            text_add_char(&out, '\n');
            for (uint32_t node = sample->node; is_written && node != NO_ID;
                 node = model->nodes.items[node].parent) {
                text_add_char(&out, '\t');
                add_frame(model, node, &out);
                is_written = output_flush_if_full(output, &out, error);
            }
            text_add_char(&out, '\n');
        }
        is_written = is_written && output_flush_if_full(output, &out, error);
    }
    is_written = is_written && output_flush(output, &out, error);
    us_text_free(&out);
    return is_written;
}
