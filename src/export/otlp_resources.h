/* OTLP's resources, which say where a profile is from. Each process is one. */
#ifndef UNSPOOL_EXPORT_OTLP_RESOURCES_H
#define UNSPOOL_EXPORT_OTLP_RESOURCES_H

#include "profile/model.h"

struct otlp_resources {
    const struct model *model;
    struct dict given_keys;
    struct text given; /* The caller's attributes, as fields. They overrule ours. */
    struct dict by_encoding;
    struct text resource, pair, part;
    bool is_out_of_memory;
};

/* Each attribute is "key=value". Of those with one key, the last counts. */
void us_otlp_resources_init(struct otlp_resources *resources, const struct model *model,
                            const char *const *attributes, size_t count);

/*
 * These give an entry whose key is an encoded Resource, and whose value numbers the distinct ones
 * from 1. NULL if memory ran out.
 */
const struct dict_entry *us_otlp_process_resource(struct otlp_resources *resources,
                                                  const struct model_thread *thread);
const struct dict_entry *us_otlp_host_resource(struct otlp_resources *resources, uint32_t host);

void us_otlp_resources_free(struct otlp_resources *resources);

/* Folded stacks have no lines, and the numbers of their threads are made up. */
static inline bool has_real_ids(const struct model *model, const struct model_thread *thread)
{
    return model->has_lines && thread->pid >= 0;
}

#endif
