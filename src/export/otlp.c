/*
 * OpenTelemetry's ExportProfilesServiceRequest, as opentelemetry-proto 1.11 has it. Releases before
 * 1.10 number a sample's fields otherwise. docs/otlp.md lists what a message holds.
 */
#include <stdlib.h>

#include "base/posix/clock.h"
#include "base/sort.h"
#include "export/formats.h"
#include "export/otlp_dictionary.h"
#include "export/otlp_resources.h"
#include "export/protobuf.h"

enum {
    REQUEST_RESOURCE_PROFILES = 1,
    REQUEST_DICTIONARY = 2,
    RESOURCE_PROFILES_RESOURCE = 1,
    RESOURCE_PROFILES_SCOPES = 2,
    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILES = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLES = 2,
    PROFILE_TIME = 3,
    PROFILE_DURATION = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    PROFILE_ID = 7,
    SAMPLE_STACK = 1,
    SAMPLE_ATTRIBUTES = 2,
    SAMPLE_VALUES = 4,
    SAMPLE_TIMES = 5,
};

/* A process has a profile of each kind, as a store adds up all that is in one. */
enum kind {
    KIND_RUNNING,
    KIND_WAITING,
    KIND_COUNT,
};

/* One of the model's samples. Those that share a profile and an identity are one of OTLP's. */
struct entry {
    uint64_t sort_key;
    uint64_t identity; /* Its stack's index, its thread and its state. */
    const struct dict_entry *resource;
    const struct model_sample *sample;
};

struct writer {
    const struct model *model;
    struct otlp_dictionary dictionary;
    struct otlp_resources resources;
    uint64_t unix_time, duration;
    uint64_t periods[KIND_COUNT];
    struct text *out, resource, scope, profile, sample, part;
};

static enum kind kind_of(const struct model_sample *sample)
{
    return sample->state == UNSPOOL_THREAD_RUNNING ? KIND_RUNNING : KIND_WAITING;
}

/* ---- What all the parts of a profile share ---- */

static void find_time(struct writer *writer)
{
    const struct model *model = writer->model;
    if (!model->end_time) {
        /* A store would file the profile under 1970, and drop it as too old. */
        writer->unix_time = time_by_clock(CLOCK_REALTIME);
        return;
    }
    uint64_t start =
        model->samples.count ? MIN(model->start_time, model->first_time) : model->start_time;
    writer->unix_time = start + model->unix_time_offset;
    writer->duration = MAX(model->end_time, model->last_time + 1) - start;
}

static void find_mean_periods(struct writer *writer)
{
    uint64_t totals[KIND_COUNT][MOST_WEIGHTS] = {0};
    for (size_t i = 0; i < writer->model->samples.count; i++) {
        const struct model_sample *sample = &writer->model->samples.items[i];
        for (size_t weight = 0; weight < MOST_WEIGHTS; weight++)
            totals[kind_of(sample)][weight] += sample->weights[weight];
    }
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        writer->periods[kind] =
            MAX(totals[kind][WEIGHT_OWN] / MAX(totals[kind][WEIGHT_COUNT], 1), 1);
}

/* Time goes by the names that stores know. Any other event keeps its own. */
static unspool_weight_type type_of(const struct model *model, size_t weight, enum kind kind)
{
    unspool_weight_type type = model->event->weight_types[weight];
    if (model_weighs_time(model, weight))
        type.name = kind == KIND_WAITING ? "off_cpu" : "cpu";
    return type;
}

/* ---- Samples, profiles and resources ---- */

static void add_attribute(struct writer *writer, struct otlp_attribute attribute)
{
    us_text_add_uleb(&writer->part, us_otlp_attribute(&writer->dictionary, attribute));
}

static void add_sample(struct writer *writer, const struct entry *entries, size_t count)
{
    const struct model *model = writer->model;
    const struct model_sample *first = entries->sample;
    const struct model_thread *thread = &model->threads.items[first->thread];
    proto_add_number(&writer->sample, SAMPLE_STACK, entries->identity >> 32);
    if (thread->name)
        add_attribute(writer, (struct otlp_attribute){
                                  "thread.name", .string = model->strings.items[thread->name]});
    if (has_real_ids(model, thread))
        add_attribute(writer, (struct otlp_attribute){"thread.id", .number = thread->tid});
    if (kind_of(first) == KIND_WAITING)
        add_attribute(writer, (struct otlp_attribute){"unspool.thread.state",
                                                      .string = name_of_state(first->state)});
    proto_add_message(&writer->sample, SAMPLE_ATTRIBUTES, &writer->part);

    if (model->end_time) {
        for (size_t i = 0; i < count; i++)
            us_text_add_uleb(&writer->part, entries[i].sample->weights[model->weight]);
        proto_add_message(&writer->sample, SAMPLE_VALUES, &writer->part);
        for (size_t i = 0; i < count; i++)
            text_add_u64(&writer->part, entries[i].sample->time + model->unix_time_offset);
        proto_add_message(&writer->sample, SAMPLE_TIMES, &writer->part);
    } else {
        uint64_t total = 0;
        for (size_t i = 0; i < count; i++)
            total += entries[i].sample->weights[model->weight];
        us_text_add_uleb(&writer->part, total);
        proto_add_message(&writer->sample, SAMPLE_VALUES, &writer->part);
    }
    proto_add_message(&writer->profile, PROFILE_SAMPLES, &writer->sample);
}

static void add_value_type(struct writer *writer, uint64_t field, unspool_weight_type type)
{
    uint32_t name = us_otlp_string(&writer->dictionary, type.name);
    PROTO_ADD_NUMBERS(&writer->part, name, us_otlp_string(&writer->dictionary, type.unit));
    proto_add_message(&writer->profile, field, &writer->part);
}

/* The profile has its samples already. */
static void finish_profile(struct writer *writer, const struct dict_entry *resource,
                           unspool_weight_type type, enum kind kind)
{
    struct text *profile = &writer->profile;
    add_value_type(writer, PROFILE_SAMPLE_TYPE, type);
    proto_add_tag(profile, PROFILE_TIME, WIRE_FIXED64);
    text_add_u64(profile, writer->unix_time);
    proto_add_number(profile, PROFILE_DURATION, writer->duration);
    add_value_type(writer, PROFILE_PERIOD_TYPE, type_of(writer->model, WEIGHT_OWN, kind));
    proto_add_number(profile, PROFILE_PERIOD, writer->periods[kind]);
    /* A message that is sent twice has the same ids, so a store can drop the repeats. */
    const uint64_t id[] = {us_hash_bytes(dict_key(resource)), us_hash_bytes(text_bytes(profile))};
    proto_add_bytes(profile, PROFILE_ID, (struct bytes){(const uint8_t *)id, sizeof id});
    proto_add_message(&writer->scope, SCOPE_PROFILES_PROFILES, profile);
}

/* The scope has its profiles already. */
static void finish_resource(struct writer *writer, const struct dict_entry *resource)
{
    proto_add_bytes(&writer->part, SCOPE_NAME, bytes_of_string("unspool"));
    proto_add_bytes(&writer->part, SCOPE_VERSION, bytes_of_string(UNSPOOL_VERSION));
    proto_add_message(&writer->scope, SCOPE_PROFILES_SCOPE, &writer->part);
    proto_add_bytes(&writer->resource, RESOURCE_PROFILES_RESOURCE, dict_key(resource));
    proto_add_message(&writer->resource, RESOURCE_PROFILES_SCOPES, &writer->scope);
    proto_add_message(writer->out, REQUEST_RESOURCE_PROFILES, &writer->resource);
}

/* The entries are sorted by profile, and then by identity. */
static void add_entries(struct writer *writer, const struct entry *entries, size_t count)
{
    for (size_t first = 0, next = 1; next <= count; next++) {
        const struct entry *entry = &entries[first];
        bool ends_profile = next == count || entries[next].sort_key != entry->sort_key;
        if (!ends_profile && entries[next].identity == entry->identity)
            continue;
        add_sample(writer, entry, next - first);
        enum kind kind = kind_of(entry->sample);
        if (ends_profile)
            finish_profile(writer, entry->resource,
                           type_of(writer->model, writer->model->weight, kind), kind);
        if (next == count || entries[next].resource != entry->resource)
            finish_resource(writer, entry->resource);
        first = next;
    }
}

/* Returns false if memory ran out. */
static bool add_samples(struct writer *writer, const struct model_sample *samples, size_t count)
{
    const struct model *model = writer->model;
    struct entry *entries = calloc(count, sizeof *entries);
    const struct dict_entry **resources = calloc(model->threads.count, sizeof(void *));
    bool is_done = entries && resources;
    for (size_t i = 0; is_done && i < count; i++) {
        uint32_t thread = samples[i].thread;
        if (!resources[thread])
            resources[thread] =
                us_otlp_process_resource(&writer->resources, &model->threads.items[thread]);
        uint64_t identity = (uint64_t)us_otlp_stack(&writer->dictionary, samples[i].node) << 32 |
                            thread << 3 | samples[i].state;
        entries[i] = (struct entry){identity, identity, resources[thread], &samples[i]};
        is_done = resources[thread] != NULL;
    }
    is_done = is_done && us_sort_by_key(entries, count, sizeof *entries);
    for (size_t i = 0; is_done && i < count; i++)
        entries[i].sort_key =
            entries[i].resource->value.number * KIND_COUNT + kind_of(entries[i].sample);
    is_done = is_done && us_sort_by_key(entries, count, sizeof *entries);
    if (is_done)
        add_entries(writer, entries, count);
    free(resources);
    free(entries);
    return is_done;
}

/* Nothing says whose the lost samples were, so they are a profile of the whole host. */
static bool add_lost_samples(struct writer *writer)
{
    const struct model *model = writer->model;
    const struct dict_entry *host = us_otlp_host_resource(&writer->resources, model->lost_host);
    if (!host)
        return false;
    proto_add_number(&writer->sample, SAMPLE_STACK,
                     us_otlp_marker_stack(&writer->dictionary, "[lost]"));
    us_text_add_uleb(&writer->part, model->lost_count);
    proto_add_message(&writer->sample, SAMPLE_VALUES, &writer->part);
    proto_add_message(&writer->profile, PROFILE_SAMPLES, &writer->sample);
    finish_profile(writer, host, (unspool_weight_type){"lost_samples", UNIT_COUNT}, KIND_RUNNING);
    finish_resource(writer, host);
    return true;
}

/* The index of a part's first sample. Halving a part gives the parts of twice the count. */
static size_t start_of_part(size_t sample_count, uint64_t part, uint64_t part_count)
{
    return (size_t)(sample_count / part_count * part +
                    sample_count % part_count * part / part_count);
}

static void write_request(const struct export_request *request, const struct model *model,
                          struct text *out)
{
    uint64_t part_count = MAX(request->otlp.part_count, 1);
    size_t start = start_of_part(model->samples.count, request->otlp.part, part_count);
    size_t end = start_of_part(model->samples.count, request->otlp.part + 1ULL, part_count);
    bool tells_of_lost = request->otlp.part == 0 && model->lost_count;
    if (start == end && !tells_of_lost)
        return; /* No bytes are a request with no profiles. */
    struct writer writer = {.model = model, .out = out};
    find_time(&writer);
    find_mean_periods(&writer);
    us_otlp_resources_init(&writer.resources, model, request->otlp.attributes,
                           request->otlp.attribute_count);
    bool is_done =
        us_otlp_dictionary_init(&writer.dictionary, model) &&
        (start == end || add_samples(&writer, model->samples.items + start, end - start)) &&
        (!tells_of_lost || add_lost_samples(&writer));
    us_otlp_dictionary_finish(&writer.dictionary, REQUEST_DICTIONARY, out);
    out->failed |= !is_done;
    us_otlp_resources_free(&writer.resources);
    struct text *buffers[] = {&writer.resource, &writer.scope, &writer.profile, &writer.sample,
                              &writer.part};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        us_text_free(buffers[i]);
}

bool us_write_otlp(const struct export_request *request, unspool_error *error)
{
    if (request->otlp.part >= MAX(request->otlp.part_count, 1))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the part must be less than their count");
    for (size_t i = 0; i < request->otlp.attribute_count; i++) {
        const char *attribute = request->otlp.attributes[i];
        if (*attribute == '=' || !strchr(attribute, '='))
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the attribute '%s' is not KEY=VALUE",
                           attribute);
    }
    return us_write_model(request,
                          (struct model_format){.write_for = write_request,
                                                .needs_timeline = true,
                                                .is_gzipped = request->is_compressed},
                          error);
}
