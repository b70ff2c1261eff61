/* Finding a JVM's code, and keeping what is read of it. */
#include "runtimes/hotspot/jvm.h"

#include <inttypes.h>

enum {
    MOST_FLAGS = 4096,
    MOST_COUNTERS = 4096,
    LARGEST_PERF_DATA = 64,
    LONGEST_STRING = 128,
    SMALL_COPY = 4096,
    MOST_COPIED = 512 << 20, /* A damaged core may have any number of blobs that overlap. */
    LARGEST_SEGMENT_SHIFT = 16,
};

void *us_jvm_keep(struct jvm *jvm, const void *data, size_t size)
{
    void *kept = us_arena_copy(&jvm->arena, data, size);
    jvm->stack->is_out_of_memory |= !kept;
    return kept;
}

const char *us_jvm_keep_name(struct jvm *jvm, struct bytes name)
{
    struct dict_entry *entry = us_dict_intern(&jvm->names, name);
    jvm->stack->is_out_of_memory |= !entry;
    return entry ? entry->key : NULL;
}

struct bytes us_jvm_keep_memory(struct jvm *jvm, uint64_t address, size_t size)
{
    uint8_t last;
    /* The arena frees nothing, so a large read that is bound to fail must take none of it. */
    if (!size || arena_size(&jvm->arena) > MOST_COPIED ||
        (size > SMALL_COPY && !jvm_read(jvm, address + size - 1, &last, 1)))
        return (struct bytes){0};
    uint8_t *kept = us_arena_alloc(&jvm->arena, size);
    jvm->stack->is_out_of_memory |= !kept;
    return kept && jvm_read(jvm, address, kept, size) ? (struct bytes){kept, size}
                                                      : (struct bytes){0};
}

const char *us_jvm_keep_string(struct jvm *jvm, uint64_t address)
{
    char string[LONGEST_STRING];
    return us_jvm_read_string(&jvm->stack->memory, address, string, sizeof string) && *string
               ? us_jvm_keep_name(jvm, bytes_of_string(string))
               : NULL;
}

void *us_jvm_cache(struct jvm *jvm, struct map *map, uint64_t key, void *value)
{
    jvm->stack->is_out_of_memory |= value && !us_map_put(map, key, value);
    return value;
}

uint32_t us_jvm_compressed_number(const struct jvm *jvm, struct cursor *cursor)
{
    enum {
        FIRST_HIGH_BYTE = 192, /* These say that another byte follows. */
        BITS_OF_HIGH_BYTE = 6,
        LONGEST = 5,
    };
    uint32_t sum = 0;
    for (unsigned i = 0; i < LONGEST; i++) {
        uint32_t byte = cursor_u8(cursor);
        sum += (byte - jvm->layout.version.avoids_zero_bytes) << (BITS_OF_HIGH_BYTE * i);
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return sum;
}

/* ---- Starting ---- */

static bool is_named(const struct jvm *jvm, uint64_t address, const char *name)
{
    char found[LONGEST_STRING];
    return us_jvm_read_string(&jvm->stack->memory, address, found, strlen(name) + 1) &&
           strcmp(found, name) == 0;
}

static bool is_flag_set(const struct jvm *jvm, const char *name)
{
    uint64_t flag = jvm_field(jvm, 0, JVM_FLAGS, JVM_WORD);
    uint64_t count = MIN(jvm_field(jvm, 0, JVM_FLAG_COUNT, JVM_WORD), MOST_FLAGS);
    for (; count--; flag += jvm->layout.at[SIZE_OF_FLAG]) {
        if (is_named(jvm, jvm_field(jvm, flag, FLAG_NAME, JVM_WORD), name))
            return runtime_uint(&jvm->stack->memory, jvm_field(jvm, flag, FLAG_ADDRESS, JVM_WORD),
                                1);
    }
    return false;
}

/* The address of the count, if this PerfDataEntry is that of unloaded classes. Otherwise 0. */
static uint64_t unloaded_count_in(const struct jvm *jvm, uint64_t entry)
{
    return is_named(jvm, entry + jvm_field(jvm, entry, COUNTER_NAME, 4), "java.cls.unloadedClasses")
               ? entry + jvm_field(jvm, entry, COUNTER_DATA, 4)
               : 0;
}

/* jstat's list of entries is empty with -XX:-UsePerfData, but a PerfData still points to each. */
static uint64_t find_unloaded_count(const struct jvm *jvm)
{
    const struct runtime_memory *memory = &jvm->stack->memory;
    uint64_t counters = jvm_field(jvm, 0, JVM_COUNTERS, JVM_WORD), found = 0;
    uint64_t entry = counters + jvm_field(jvm, counters, COUNTERS_FIRST, 4);
    uint64_t count = MIN(jvm_field(jvm, counters, COUNTERS_COUNT, 4), MOST_COUNTERS);
    for (; !found && count--; entry += jvm_field(jvm, entry, COUNTER_LENGTH, 4))
        found = unloaded_count_in(jvm, entry);
    uint64_t perf_data = runtime_word(memory, jvm->unloaded_classes);
    for (uint64_t at = 0; !found && perf_data && at < LARGEST_PERF_DATA; at += JVM_WORD)
        found = unloaded_count_in(jvm, runtime_word(memory, perf_data + at));
    return found;
}

static void find_code_heaps(struct jvm *jvm)
{
    const uint64_t *at = jvm->layout.at;
    uint64_t list = jvm_field(jvm, 0, JVM_CODE_HEAPS, JVM_WORD);
    uint64_t items = jvm_field(jvm, list, ARRAY_DATA, JVM_WORD);
    jvm->heap_count = (size_t)MIN(jvm_field(jvm, list, ARRAY_LENGTH, 4), MOST_CODE_HEAPS);
    for (size_t i = 0; i < jvm->heap_count; i++) {
        uint64_t heap = runtime_word(&jvm->stack->memory, items + i * JVM_WORD);
        jvm->heaps[i] = (struct code_heap){
            jvm_field(jvm, heap + at[HEAP_MEMORY], SPACE_START, JVM_WORD),
            jvm_field(jvm, heap + at[HEAP_MEMORY], SPACE_END, JVM_WORD),
            jvm_field(jvm, heap + at[HEAP_SEGMENT_MAP], SPACE_START, JVM_WORD),
            (unsigned)MIN(jvm_field(jvm, heap, HEAP_SEGMENT_SHIFT, 4), LARGEST_SEGMENT_SHIFT),
        };
    }
    jvm->code_start = jvm_field(jvm, 0, JVM_CODE_START, JVM_WORD);
    jvm->code_end = jvm_field(jvm, 0, JVM_CODE_END, JVM_WORD);
}

static enum jvm_state read_layout(struct jvm *jvm, const struct runtime_memory *memory)
{
    const struct jvm_layout *layout = &jvm->layout;
    switch (us_jvm_read_layout(memory, jvm->exports, &jvm->layout)) {
    case LAYOUT_READ:
        return JVM_STARTING;
    case LAYOUT_UNKNOWN_VERSION:
        us_warn(&jvm->warner,
                "%s: Java frames are not shown for HotSpot %" PRIu32 ", only for 17, 21 and 25",
                jvm->path, layout->version.major);
        return JVM_REFUSED;
    case LAYOUT_INCOMPLETE:
        us_warn(&jvm->warner,
                "%s: Java frames are not shown, as this HotSpot %" PRIu32 " does not describe %s",
                jvm->path, layout->version.major, layout->missing);
        return JVM_REFUSED;
    default:
        return JVM_UNREAD;
    }
}

bool us_jvm_is_readable(struct jvm *jvm, const struct runtime_memory *memory)
{
    if (jvm->state == JVM_UNREAD)
        jvm->state = read_layout(jvm, memory);
    return jvm->state == JVM_STARTING || jvm->state == JVM_RUNNING;
}

bool us_jvm_start(struct jvm *jvm)
{
    if (!us_jvm_is_readable(jvm, &jvm->stack->memory))
        return false;
    /* The JVM makes its call stub after the code heaps and counters, and before any Java runs. */
    if (jvm->state == JVM_STARTING &&
        (jvm->call_stub_return = jvm_field(jvm, 0, JVM_CALL_STUB_RETURN, JVM_WORD))) {
        find_code_heaps(jvm);
        jvm->has_full_debug_info = is_flag_set(jvm, "DebugNonSafepoints");
        if (jvm->stack->is_sample)
            jvm->class_unloadings.counter = find_unloaded_count(jvm);
        jvm->state = JVM_RUNNING;
    }
    if (jvm->state != JVM_RUNNING)
        return false;
    us_jvm_watch_unloadings(&jvm->class_unloadings, jvm->stack);
    us_jvm_watch_unloadings(&jvm->code_unloadings, jvm->stack);
    return true;
}
