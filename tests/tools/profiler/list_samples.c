/*
 * list_samples RECORDING [SYMFS]
 *
 * Prints all that unspool/samples.h gives, a line for each event, sample, frame and source, with
 * tabs between the fields. The recording "-" is the standard input.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unspool/samples.h>

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static void print_warning(void *context, const char *message)
{
    (void)context;
    fprintf(stderr, "%s\n", message);
}

static void print_sample(const unspool_sample *sample)
{
    printf("sample\t%s\t%" PRIu64 "\t%s\t%d\t%d\t%d\t%d\t%s", sample->event->name, sample->time,
           or_empty(sample->thread_name), (int)sample->pid, (int)sample->tid, (int)sample->cpu,
           (int)sample->state, unspool_end_name(sample->end));
    for (size_t i = 0; i < sample->event->weight_count; i++)
        printf("\t%" PRIu64, sample->weights[i]);
    putchar('\n');
    const unspool_sample_frame *frame;
    for (size_t depth = 0; (frame = unspool_sample_frame_at(sample, depth)); depth++) {
        printf("frame\t%" PRIu64 "\t%d\t%s\t%s\n", frame->address, frame->kind,
               unspool_method_name(frame->method), or_empty(frame->module));
        for (size_t i = 0; i < frame->source_count; i++)
            printf("source\t%s\t%s\t%" PRIu32 "\n", or_empty(frame->sources[i].function),
                   or_empty(frame->sources[i].file), frame->sources[i].line);
    }
}

static void print_all(unspool_recording *recording, unspool_error *error)
{
    const unspool_event *event;
    for (size_t i = 0; (event = unspool_recording_event_at(recording, i)); i++) {
        printf("event\t%s", event->name);
        for (size_t j = 0; j < event->weight_count; j++)
            printf("\t%s/%s", event->weight_types[j].name, event->weight_types[j].unit);
        putchar('\n');
    }
    for (const unspool_sample *sample; (sample = unspool_recording_next_sample(recording, error));)
        print_sample(sample);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    unspool_error error;
    unspool_locator_options places = {sizeof places, .symfs = argv[2]};
    unspool_recording_options options = {sizeof options,
                                         .locator = unspool_locator_new(&places, &error),
                                         .warn = print_warning, .jobs = 2};
    unspool_recording *recording = NULL;
    if (options.locator)
        recording = strcmp(argv[1], "-") == 0
                        ? unspool_recording_from_descriptor("-", 0, &options, &error)
                        : unspool_recording_open(argv[1], &options, &error);
    if (recording)
        print_all(recording, &error);
    unspool_recording_close(recording);
    unspool_locator_free(options.locator);
    if (error.status)
        fprintf(stderr, "%s\n", error.message);
    return error.status != UNSPOOL_OK;
}
