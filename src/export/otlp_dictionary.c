#include "export/otlp_dictionary.h"

#include <stdlib.h>

#include "export/protobuf.h"

enum {
    VALUE_STRING = 1,
    VALUE_INTEGER = 3,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    MAPPING_ATTRIBUTES = 5,
    LOCATION_LINES = 3,
    LOCATION_ATTRIBUTES = 4,
    STACK_LOCATIONS = 1,
    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    TRACE_ID_SIZE = 16,
    SPAN_ID_SIZE = 8,
};

static uint32_t index_of_bytes(struct otlp_dictionary *dictionary, enum otlp_table table,
                               struct bytes encoding)
{
    struct dict_entry *entry = us_dict_intern(&dictionary->tables[table].indexes, encoding);
    if (!entry) {
        dictionary->is_out_of_memory = true;
        return 0;
    }
    if (!entry->value.number) {
        entry->value.number = ++dictionary->tables[table].count;
        proto_add_bytes(&dictionary->tables[table].fields, table, encoding);
    }
    return (uint32_t)entry->value.number - 1;
}

/* Empties the message's buffer. */
static uint32_t index_of(struct otlp_dictionary *dictionary, enum otlp_table table,
                         struct text *message)
{
    struct bytes encoding = message->size ? text_bytes(message) : bytes_of_string("");
    dictionary->is_out_of_memory |= message->failed;
    message->size = 0;
    return index_of_bytes(dictionary, table, encoding);
}

bool us_otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct model *model)
{
    *dictionary = (struct otlp_dictionary){
        .model = model,
        .locations = calloc(model->frames.count + 1, sizeof(uint32_t)),
        .stacks = calloc(model->nodes.count + 1, sizeof(uint32_t)),
    };
    /* Entry 0 of each table stands for "none". Some readers want a link's ids at full length. */
    static const uint8_t zeros[TRACE_ID_SIZE];
    for (enum otlp_table table = TABLE_MAPPINGS; table < TABLE_LIMIT; table++) {
        if (table == TABLE_LINKS) {
            proto_add_bytes(&dictionary->entry, LINK_TRACE_ID,
                            (struct bytes){zeros, TRACE_ID_SIZE});
            proto_add_bytes(&dictionary->entry, LINK_SPAN_ID, (struct bytes){zeros, SPAN_ID_SIZE});
        }
        index_of(dictionary, table, &dictionary->entry);
    }
    dictionary->is_out_of_memory |= !dictionary->locations || !dictionary->stacks;
    return !dictionary->is_out_of_memory;
}

uint32_t us_otlp_string(struct otlp_dictionary *dictionary, const char *string)
{
    /* A reader refuses the whole message for one string that is not UTF-8. */
    us_text_add_unicode(&dictionary->part, bytes_of_string(string));
    return index_of(dictionary, TABLE_STRINGS, &dictionary->part);
}

static uint32_t string_of_model(struct otlp_dictionary *dictionary, uint32_t id)
{
    return id ? us_otlp_string(dictionary, dictionary->model->strings.items[id]) : 0;
}

void us_otlp_add_value(struct text *out, struct otlp_attribute attribute)
{
    if (attribute.string) {
        proto_add_bytes(out, VALUE_STRING, bytes_of_string(attribute.string));
    } else {
        /* Even a zero is written, as the field tells the value's type. */
        proto_add_tag(out, VALUE_INTEGER, WIRE_VARINT);
        us_text_add_uleb(out, (uint64_t)attribute.number);
    }
}

uint32_t us_otlp_attribute(struct otlp_dictionary *dictionary, struct otlp_attribute attribute)
{
    proto_add_number(&dictionary->entry, ATTRIBUTE_KEY, us_otlp_string(dictionary, attribute.key));
    us_otlp_add_value(&dictionary->part, attribute);
    proto_add_message(&dictionary->entry, ATTRIBUTE_VALUE, &dictionary->part);
    return index_of(dictionary, TABLE_ATTRIBUTES, &dictionary->entry);
}

/* Adds a list of one attribute, unless that is 0. */
static void add_only_attribute(struct otlp_dictionary *dictionary, struct text *out, uint64_t field,
                               uint32_t attribute)
{
    if (attribute) {
        us_text_add_uleb(&dictionary->part, attribute);
        proto_add_message(out, field, &dictionary->part);
    }
}

static uint32_t mapping_of(struct otlp_dictionary *dictionary, uint32_t binary_id)
{
    if (binary_id == NO_ID)
        return 0;
    const struct model *model = dictionary->model;
    const struct model_binary *binary = &model->binaries.items[binary_id];
    uint32_t build_id = 0;
    if (binary->build_id)
        build_id = us_otlp_attribute(
            dictionary, (struct otlp_attribute){"process.executable.build_id.gnu",
                                                .string = model->strings.items[binary->build_id]});
    /* Addresses are link-time ones, so the mapping spans them all. */
    PROTO_ADD_NUMBERS(&dictionary->entry, 0, UINT64_MAX, 0,
                      string_of_model(dictionary, binary->path));
    add_only_attribute(dictionary, &dictionary->entry, MAPPING_ATTRIBUTES, build_id);
    return index_of(dictionary, TABLE_MAPPINGS, &dictionary->entry);
}

/* As the semantic conventions name it. NULL if they have no name for it, or we cannot tell. */
static const char *type_of_frame(const struct model *model, const struct model_function *function)
{
    static const struct {
        const char *binary, *type;
    } languages[] = {{"[python]", "cpython"}, {"[java]", "jvm"}};
    if (function->binary == NO_ID)
        return NULL;
    const char *path = model->strings.items[model->binaries.items[function->binary].path];
    for (size_t i = 0; function->category == CATEGORY_LANGUAGE && i < COUNT_OF(languages); i++) {
        if (strcmp(path, languages[i].binary) == 0)
            return languages[i].type;
    }
    return function->category == CATEGORY_KERNEL ? "kernel"
           : function->category == CATEGORY_USER ? "native"
                                                 : NULL;
}

/* Adds a line to the location that is being made. */
static void add_line(struct otlp_dictionary *dictionary, uint32_t name, uint32_t file,
                     uint32_t line)
{
    PROTO_ADD_NUMBERS(&dictionary->entry, name, 0, file);
    PROTO_ADD_NUMBERS(&dictionary->part, index_of(dictionary, TABLE_FUNCTIONS, &dictionary->entry),
                      line);
    proto_add_message(&dictionary->location, LOCATION_LINES, &dictionary->part);
}

/* `first` is the outermost of the frames at one address. */
static uint32_t location_of(struct otlp_dictionary *dictionary, uint32_t first)
{
    if (dictionary->locations[first])
        return dictionary->locations[first];
    const struct model *model = dictionary->model;
    const struct model_frame *frames = &model->frames.items[first];
    const struct model_function *outermost = function_of_frame(model, first);
    PROTO_ADD_NUMBERS(&dictionary->location, mapping_of(dictionary, outermost->binary),
                      frames->address);
    for (size_t level = frames->level_count; level--;) {
        const struct model_function *function = &model->functions.items[frames[level].function];
        uint32_t name = string_of_model(dictionary, function->name);
        add_line(dictionary, name, string_of_model(dictionary, function->file), frames[level].line);
    }
    struct otlp_attribute type = {"profile.frame.type", .string = type_of_frame(model, outermost)};
    add_only_attribute(dictionary, &dictionary->location, LOCATION_ATTRIBUTES,
                       type.string ? us_otlp_attribute(dictionary, type) : 0);
    return dictionary->locations[first] =
               index_of(dictionary, TABLE_LOCATIONS, &dictionary->location);
}

static uint32_t finish_stack(struct otlp_dictionary *dictionary)
{
    proto_add_message(&dictionary->entry, STACK_LOCATIONS, &dictionary->stack);
    return index_of(dictionary, TABLE_STACKS, &dictionary->entry);
}

uint32_t us_otlp_stack(struct otlp_dictionary *dictionary, uint32_t leaf)
{
    const struct model *model = dictionary->model;
    if (leaf == NO_ID)
        return 0;
    if (dictionary->stacks[leaf])
        return dictionary->stacks[leaf];
    for (uint32_t node = leaf; node != NO_ID; node = model->nodes.items[node].parent) {
        uint32_t frame = model->nodes.items[node].frame;
        if (model->frames.items[frame].depth == 0)
            us_text_add_uleb(&dictionary->stack, location_of(dictionary, frame));
    }
    return dictionary->stacks[leaf] = finish_stack(dictionary);
}

uint32_t us_otlp_marker_stack(struct otlp_dictionary *dictionary, const char *name)
{
    add_line(dictionary, us_otlp_string(dictionary, name), 0, 0);
    us_text_add_uleb(&dictionary->stack,
                     index_of(dictionary, TABLE_LOCATIONS, &dictionary->location));
    return finish_stack(dictionary);
}

void us_otlp_dictionary_finish(struct otlp_dictionary *dictionary, uint64_t field, struct text *out)
{
    size_t size = 0;
    for (enum otlp_table table = TABLE_MAPPINGS; table < TABLE_LIMIT; table++)
        size += dictionary->tables[table].fields.size;
    proto_add_tag(out, field, WIRE_BYTES);
    us_text_add_uleb(out, size);
    for (enum otlp_table table = TABLE_MAPPINGS; table < TABLE_LIMIT; table++) {
        struct text *fields = &dictionary->tables[table].fields;
        text_add(out, fields->data, fields->size);
        out->failed |= fields->failed;
        us_text_free(fields);
        us_dict_free(&dictionary->tables[table].indexes);
    }
    out->failed |= dictionary->is_out_of_memory;
    free(dictionary->locations);
    free(dictionary->stacks);
    us_text_free(&dictionary->stack);
    us_text_free(&dictionary->location);
    us_text_free(&dictionary->entry);
    us_text_free(&dictionary->part);
}
