/* A whole profile in memory, as tables. An id is an index into one of them. */
#ifndef UNSPOOL_PROFILE_MODEL_H
#define UNSPOOL_PROFILE_MODEL_H

#include "base/text.h"
#include "base/vec.h"
#include "profile/heap_level.h"
#include "profile/sample.h"

#define NO_ID UINT32_MAX

enum category {
    CATEGORY_USER,
    CATEGORY_KERNEL,
    CATEGORY_JIT,
    CATEGORY_MARKER, /* Not code: a frame that says that its stack is cut or joined. */
    CATEGORY_LANGUAGE,
};

/* How sure it is that a frame called the next. */
enum trust {
    TRUST_EXACT,
    TRUST_GUESSED,
    TRUST_JOINED,
};

struct model_binary {
    uint32_t path, build_id; /* Strings. The build id is in hexadecimal. */
    uint32_t author;         /* The user who chose the paths of its source files. See guard.h. */
    uint32_t lacks_file;     /* No file was opened, so the author is only presumed. */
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

/* A thread has one of these for each name, and each cgroup, that it has had. */
struct model_thread {
    int32_t pid, tid;
    uint32_t name;
    uint32_t program; /* The base name of its executable, or else the same string as `name`. */
    uint32_t executable, container, unit, host; /* Strings, which are empty if unknown. */
};

enum {
    MOST_MODEL_THREADS = 1 << 24,
    MOST_MODEL_EVENTS = 32,
};

struct model_sample {
    uint64_t time;
    uint64_t weights[MOST_WEIGHTS];
    uint32_t node; /* Of its leaf. */
    unsigned thread : 24;
    unsigned state : 3; /* An unspool_thread_state. */
    unsigned end : 4;   /* An unspool_end. */
    unsigned is_joined : 1;
    uint8_t event; /* An index into `events`. */
};

struct model {
    const unspool_event *event;
    size_t weight;  /* The index of the weight that outputs show. */
    bool has_lines; /* If not, a frame stands for every address that has its functions. */
    /*
     * Without a timeline, samples with the same event, thread, state and stack are added up. If
     * there are no lines either, a stack's first sample stays apart from its later ones.
     */
    bool has_timeline;
    bool is_by_program; /* Each stack's root is its thread's program. */
    bool is_difference; /* Its two events are the new profile and the old. */

    /* The first is `event`. This may be empty if there are no others. */
    VEC(const unspool_event *) events;
    VEC(struct heap_level) heap_levels; /* In time order. Empty unless allocations were recorded. */

    VEC(const char *) strings; /* Printable UTF-8. The first is empty. */
    VEC(struct model_binary) binaries;
    VEC(struct model_function) functions;
    VEC(struct model_frame) frames;
    VEC(struct model_node) nodes;
    VEC(struct model_thread) threads;
    VEC(struct model_sample) samples; /* In time order, but for records that were stored late. */
    uint64_t sample_count;            /* Before any were added up. */
    uint64_t lost_count;
    uint32_t lost_host; /* A string: where they were lost. Empty if unknown, or on several hosts. */
    uint64_t first_time, last_time;
    uint64_t start_time, end_time; /* Of the sampling, by the same clock. 0 if it has no clock. */
    uint64_t unix_time_offset;     /* Added to any of its times, gives nanoseconds since 1970. */

    struct dict string_ids;
    struct text scratch;
    bool is_out_of_memory; /* Stays set, so that it is checked once. */
};

/* The id of a key in a dict of ids, which is `count` if the key is new. */
uint32_t us_model_intern(struct model *model, struct dict *ids, struct bytes key, size_t count);

/* The id of a string, which is added if need be. */
uint32_t us_model_string(struct model *model, struct bytes string);

/* The id of a function, which is added if `ids` lacks it. */
uint32_t us_model_function(struct model *model, struct dict *ids, struct model_function function);

/* The same for a binary and a thread, whose strings must be this model's. */
uint32_t us_model_binary(struct model *model, struct dict *ids, struct model_binary binary);
uint32_t us_model_thread(struct model *model, struct dict *ids, struct model_thread thread);
/* A thread of another model, with its strings added to this one. */
struct model_thread us_model_copy_thread(struct model *model, const struct model *other,
                                         uint32_t id);

void us_model_add_lost(struct model *model, uint64_t count, struct bytes host);

static inline struct bytes lost_host_of(const struct model *model)
{
    return bytes_of_string(model->lost_host ? model->strings.items[model->lost_host] : "");
}

/* If it `adds_up`, a like sample that is in `by_stack` takes its weights instead. */
void us_model_add_sample(struct model *model, struct map *by_stack,
                         const struct model_sample *sample, bool adds_up);

/* An empty model with the same event, weight and detail. */
static inline struct model empty_model_like(const struct model *model)
{
    return (struct model){model->event, model->weight, model->has_lines,
                          .has_timeline = model->has_timeline};
}

/* Frees the tables, and leaves empty_model_like() it. */
void us_model_clear(struct model *model);

/* For a map whose values are ids. The first gives NO_ID for a key that it lacks. */
static inline uint32_t id_in_map(const struct map *map, uint64_t key)
{
    return (uint32_t)(uintptr_t)us_map_get(map, key) - 1;
}

/* Returns false if memory ran out, or if there are too many ids. */
static inline bool put_id_in_map(struct map *map, uint64_t key, size_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return id < NO_ID && us_map_put(map, key, (void *)(uintptr_t)(id + 1));
}

/* Adds a node for each frame of one address, from `first` on. Gives that of the innermost. */
static inline uint32_t add_nodes_of_address(struct model *model, uint32_t parent, uint32_t first,
                                            uint8_t trust)
{
    for (uint32_t frame = first, end = first + model->frames.items[first].level_count; frame < end;
         frame++) {
        model->is_out_of_memory |=
            model->nodes.count >= NO_ID ||
            !vec_push(&model->nodes, (struct model_node){parent, frame, trust});
        parent = (uint32_t)model->nodes.count - 1;
    }
    return parent;
}

static inline const struct model_function *function_of_frame(const struct model *model,
                                                             uint32_t frame)
{
    return &model->functions.items[model->frames.items[frame].function];
}

static inline const struct model_function *function_of_node(const struct model *model,
                                                            uint32_t node)
{
    return function_of_frame(model, model->nodes.items[node].frame);
}

static inline const char *model_unit(const struct model *model, size_t weight)
{
    return model->event->weight_types[weight].unit;
}

static inline bool model_has_waits(const struct model *model)
{
    for (size_t i = 0; i < model->samples.count; i++) {
        if (model->samples.items[i].state != UNSPOOL_THREAD_RUNNING)
            return true;
    }
    return false;
}

static inline bool model_weighs_time(const struct model *model, size_t weight)
{
    return strcmp(model_unit(model, weight), UNIT_NANOSECONDS) == 0;
}

#endif
