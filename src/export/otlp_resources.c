#include "export/otlp_resources.h"

#include "export/otlp_dictionary.h"
#include "export/protobuf.h"

enum {
    RESOURCE_ATTRIBUTES = 1,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
};

static void add_pair(struct otlp_resources *resources, struct text *out,
                     struct otlp_attribute attribute)
{
    proto_add_bytes(&resources->pair, PAIR_KEY, bytes_of_string(attribute.key));
    us_otlp_add_value(&resources->part, attribute);
    proto_add_message(&resources->pair, PAIR_VALUE, &resources->part);
    proto_add_message(out, RESOURCE_ATTRIBUTES, &resources->pair);
}

static void add_given(struct otlp_resources *resources, const char *attribute)
{
    struct text clean = {0};
    us_text_add_unicode(&clean, bytes_of_string(attribute));
    struct cursor rest = cursor_over(bytes_of_string(us_text_string(&clean)));
    struct dict_entry *key = us_dict_intern(&resources->given_keys, cursor_until(&rest, '='));
    resources->is_out_of_memory |= !key || clean.failed;
    if (!resources->is_out_of_memory && !key->value.number++)
        add_pair(resources, &resources->given,
                 (struct otlp_attribute){key->key, .string = clean.data + key->key_size + 1});
    us_text_free(&clean);
}

void us_otlp_resources_init(struct otlp_resources *resources, const struct model *model,
                            const char *const *attributes, size_t count)
{
    *resources = (struct otlp_resources){.model = model};
    while (count--)
        add_given(resources, attributes[count]);
    resources->is_out_of_memory |= resources->given.failed;
}

/* What is unknown is left out. */
static void add_ours(struct otlp_resources *resources, struct otlp_attribute attribute)
{
    if ((!attribute.string || *attribute.string) &&
        !us_dict_find(&resources->given_keys, bytes_of_string(attribute.key)))
        add_pair(resources, &resources->resource, attribute);
}

static void add_string(struct otlp_resources *resources, const char *key, uint32_t string)
{
    if (string)
        add_ours(resources,
                 (struct otlp_attribute){key, .string = resources->model->strings.items[string]});
}

/* A systemd service is named after its unit, and any other process after its program. */
static void add_service(struct otlp_resources *resources, const struct model_thread *thread)
{
    const char *const *strings = resources->model->strings.items;
    const char *unit = strings[thread->unit], *ending = strrchr(unit, '.');
    struct text name = {0};
    if (!thread->container && ending && strcmp(ending, ".service") == 0)
        text_add(&name, unit, (size_t)(ending - unit));
    else
        text_add_string(&name, strings[thread->program]);
    add_ours(resources, (struct otlp_attribute){"service.name", .string = us_text_string(&name)});
    resources->is_out_of_memory |= name.failed;
    us_text_free(&name);
}

/* us_otlp_process_resource() ends here too, after it has added a process's attributes. */
const struct dict_entry *us_otlp_host_resource(struct otlp_resources *resources, uint32_t host)
{
    struct text *resource = &resources->resource;
    add_string(resources, "host.name", host);
    text_add(resource, resources->given.data, resources->given.size);
    struct bytes encoding = resource->size ? text_bytes(resource) : bytes_of_string("");
    const struct dict_entry *newest = resources->by_encoding.newest;
    struct dict_entry *entry = us_dict_intern(&resources->by_encoding, encoding);
    resource->size = 0;
    if (!entry || resource->failed || resources->is_out_of_memory)
        return NULL;
    if (!entry->value.number)
        entry->value.number = (newest ? newest->value.number : 0) + 1;
    return entry;
}

const struct dict_entry *us_otlp_process_resource(struct otlp_resources *resources,
                                                  const struct model_thread *thread)
{
    add_service(resources, thread);
    if (has_real_ids(resources->model, thread))
        add_ours(resources, (struct otlp_attribute){"process.pid", .number = thread->pid});
    if (thread->executable)
        add_string(resources, "process.executable.name", thread->program);
    add_string(resources, "process.executable.path", thread->executable);
    add_string(resources, "container.id", thread->container);
    add_string(resources, "systemd.unit.name", thread->unit);
    return us_otlp_host_resource(resources, thread->host);
}

void us_otlp_resources_free(struct otlp_resources *resources)
{
    us_dict_free(&resources->given_keys);
    us_dict_free(&resources->by_encoding);
    us_text_free(&resources->given);
    us_text_free(&resources->resource);
    us_text_free(&resources->pair);
    us_text_free(&resources->part);
}
