/* A whole profile in memory, for the formats that are made of tables. Ids count from 0. */
#ifndef UNSPOOL_EXPORT_MODEL_H
#define UNSPOOL_EXPORT_MODEL_H

#include "export/profile.h"

#define NO_ID UINT32_MAX

enum category {
    CATEGORY_USER,
    CATEGORY_KERNEL,
    CATEGORY_JIT,
    CATEGORY_MARKER, /* No code: it says that a stack is cut or joined. */
};

enum trust {
    TRUST_EXACT,
    TRUST_GUESSED,
    TRUST_JOINED,
};

struct model_binary {
    uint32_t path, build_id; /* Strings. The id is in hexadecimal. */
};

struct model_function {
    uint32_t name, file; /* Strings. */
    uint32_t binary;     /* NO_ID if it has none. */
    uint32_t category;
};

/* The frames of one address follow each other, from the physical function to the innermost. */
struct model_frame {
    uint64_t address; /* Link-time; for a caller, within its call. */
    uint32_t function, line;
    uint16_t depth, level_count;
};

/* A node of the call tree. It comes after its parent. */
struct model_node {
    uint32_t parent; /* NO_ID for a root. */
    uint32_t frame;
    uint8_t trust;
};

/* A thread that is renamed becomes another. */
struct model_thread {
    int32_t pid, tid;
    uint32_t name;
};

struct model_sample {
    uint64_t time, period;
    uint32_t thread, node;
    uint8_t end;
    bool is_joined;
};

struct model {
    const struct profile_request *request;
    VEC(const char *) strings; /* Printable UTF-8. The first is empty. */
    VEC(struct model_binary) binaries;
    VEC(struct model_function) functions;
    VEC(struct model_frame) frames;
    VEC(struct model_node) nodes;
    VEC(struct model_thread) threads;
    VEC(struct model_sample) samples; /* In time order, but for records that were stored late. */
    uint64_t first_time, last_time;

    struct dict string_ids;
    struct text scratch;
    bool is_out_of_memory;
};

/* Reads the whole recording, and has `write` add its text. */
typedef void model_writer_fn(struct model *model, struct text *out);
bool us_write_model(const struct profile_request *request, model_writer_fn *write, bool is_gzipped,
                    unspool_error *error);

uint32_t us_model_string(struct model *model, struct bytes string);

/* Of the period: "nanoseconds" or "count". */
static inline const char *model_unit(const struct model *model)
{
    return event_counts_time(model->request->event) ? "nanoseconds" : "count";
}

static inline uint64_t model_weight(const struct model *model, const struct model_sample *sample)
{
    return model->request->weighs_by_count ? 1 : sample->period;
}

#endif
