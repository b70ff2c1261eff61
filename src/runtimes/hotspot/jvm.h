/*
 * What is known of one HotSpot JVM. steps.c walks its frames; sites.c says what one address of
 * its code means, from code_cache.h, scopes.h and exits.h; methods.c gives names and lines.
 *
 * A sample is walked some time after it was taken, against memory that may have been reused since.
 * So what is cached has a lifetime, and is checked again for a sample that it may not cover.
 */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_JVM_H
#define UNSPOOL_RUNTIMES_HOTSPOT_JVM_H

#include "base/map.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/lifetimes.h"
#include "runtimes/runtime.h"

enum {
    JVM_WORD = 8,
    MOST_CODE_HEAPS = 4,
    RECENT_BLOBS = 2048,
    BUILT_IN_LOADERS = 3, /* Boot, platform and application. */
    LARGEST_HEADER = 512, /* Of any structure that is read whole. */
};

struct code_heap {
    uint64_t start, end;
    uint64_t segment_map;
    unsigned segment_shift;
};

enum jvm_state {
    JVM_UNREAD,
    JVM_STARTING, /* Its layout is known. */
    JVM_RUNNING,
    JVM_REFUSED,
};

struct jvm {
    struct warner warner;
    const char *path;
    uint64_t exports[JVM_EXPORT_COUNT];
    /* The addresses of variables that VMStructs leaves out. They are 0 in a stripped JVM. */
    uint64_t stub_list, unloaded_classes;

    enum jvm_state state;
    struct jvm_layout layout;
    uint64_t code_start, code_end, call_stub_return;
    struct code_heap heaps[MOST_CODE_HEAPS];
    size_t heap_count;
    bool has_full_debug_info; /* -XX:+DebugNonSafepoints. */
    bool has_warned_of_debug_info;

    struct unloadings class_unloadings, code_unloadings;
    uint64_t built_in_loaders[BUILT_IN_LOADERS]; /* The ClassLoaderData of those found so far. */

    struct arena arena; /* Holds all that the maps point to. */
    struct dict names;
    struct map methods, blobs;
    struct map sites[2]; /* By unspool_address_kind. */
    struct recent_blob {
        uint64_t start, end;
        struct blob *blob;
    } recent_blobs[RECENT_BLOBS]; /* A ring of those that were last seen. */
    size_t recent_count;
    struct exit_search *search; /* Made on first use. */

    struct runtime_stack *stack; /* The one that is being walked. */
};

/* A copy of the start of one of the JVM's structures. */
struct jvm_struct {
    const struct jvm_layout *layout;
    size_t size;
    uint8_t data[LARGEST_HEADER];
};

static inline bool jvm_read(const struct jvm *jvm, uint64_t address, void *out, size_t size)
{
    return runtime_read(&jvm->stack->memory, address, out, size) != MEMORY_ABSENT;
}

/* A field of the structure at `base`, which is 0 for a static one. Gives 0 if it is unreadable. */
static inline uint64_t jvm_field(const struct jvm *jvm, uint64_t base, enum jvm_field field,
                                 size_t size)
{
    return runtime_uint(&jvm->stack->memory, base + jvm->layout.at[field], size);
}

static inline bool jvm_read_struct(const struct jvm *jvm, uint64_t address, uint64_t size,
                                   struct jvm_struct *copy)
{
    copy->layout = &jvm->layout;
    copy->size = (size_t)MIN(size, sizeof copy->data);
    return jvm_read(jvm, address, copy->data, copy->size);
}

static inline uint64_t struct_field(const struct jvm_struct *copy, enum jvm_field field,
                                    size_t size)
{
    struct cursor cursor =
        cursor_at((struct bytes){copy->data, copy->size}, copy->layout->at[field]);
    return cursor_uint(&cursor, size);
}

/* ---- jvm.c ---- */

/* Whether we know its layout. It warns if we never will. */
bool us_jvm_is_readable(struct jvm *jvm, const struct runtime_memory *memory);
/* Whether it has also got far enough to have code. */
bool us_jvm_start(struct jvm *jvm);

/* These give NULL if memory ran out, and note that in the stack. */
void *us_jvm_keep(struct jvm *jvm, const void *data, size_t size);
const char *us_jvm_keep_name(struct jvm *jvm, struct bytes name);
/* These give nothing if the memory is unreadable, too. */
struct bytes us_jvm_keep_memory(struct jvm *jvm, uint64_t address, size_t size);
const char *us_jvm_keep_string(struct jvm *jvm, uint64_t address);

/* Returns `value`, which may be NULL. */
void *us_jvm_cache(struct jvm *jvm, struct map *map, uint64_t key, void *value);

/* One of the JVM's compressed numbers, of up to five bytes. */
uint32_t us_jvm_compressed_number(const struct jvm *jvm, struct cursor *cursor);

#endif
