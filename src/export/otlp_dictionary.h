/*
 * OTLP's ProfilesDictionary: the tables that all the profiles of a message share. An entry is made
 * when it is first asked for, as the protocol wants none that is unused or repeated.
 */
#ifndef UNSPOOL_EXPORT_OTLP_DICTIONARY_H
#define UNSPOOL_EXPORT_OTLP_DICTIONARY_H

#include "profile/model.h"

/* Each table's value is the number of its field in the ProfilesDictionary. */
enum otlp_table {
    TABLE_MAPPINGS = 1,
    TABLE_LOCATIONS,
    TABLE_FUNCTIONS,
    TABLE_LINKS,
    TABLE_STRINGS,
    TABLE_ATTRIBUTES,
    TABLE_STACKS,
    TABLE_LIMIT,
};

struct otlp_dictionary {
    const struct model *model;
    struct {
        struct dict indexes; /* By an entry's encoding. */
        struct text fields;
        uint32_t count;
    } tables[TABLE_LIMIT];
    uint32_t *locations, *stacks; /* By the model's frames and nodes. 0 until they are made. */
    struct text stack, location, entry, part;
    bool is_out_of_memory; /* Stays set. Indexes mean nothing then. */
};

/* Returns false if memory ran out. The dictionary must be finished in either case. */
bool us_otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct model *model);

/* These give an entry's index. */
uint32_t us_otlp_string(struct otlp_dictionary *dictionary, const char *string);
uint32_t us_otlp_stack(struct otlp_dictionary *dictionary, uint32_t leaf);
/* A stack of one frame that is not code, such as "[lost]". */
uint32_t us_otlp_marker_stack(struct otlp_dictionary *dictionary, const char *name);

/* Its value is the string, or if that is NULL the number. */
struct otlp_attribute {
    const char *key, *string;
    int64_t number;
};

uint32_t us_otlp_attribute(struct otlp_dictionary *dictionary, struct otlp_attribute attribute);

/* Adds the attribute's value as the fields of an AnyValue. */
void us_otlp_add_value(struct text *out, struct otlp_attribute attribute);

/* Adds the dictionary to `out` as a field, and frees it. */
void us_otlp_dictionary_finish(struct otlp_dictionary *dictionary, uint64_t field,
                               struct text *out);

#endif
