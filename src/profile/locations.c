#include "profile/locations.h"

enum {
    MOST_RENDERED_BYTES = 48 << 20,
    TRIES_BEFORE_SLEEP = 1000,
};

/* A binary's locks are held for far less time than a thread takes to sleep and be woken. */
static void lock_briefly(pthread_mutex_t *lock)
{
    for (int i = 0; i < TRIES_BEFORE_SLEEP; i++) {
        if (pthread_mutex_trylock(lock) == 0)
            return;
    }
    pthread_mutex_lock(lock);
}

static void count_growth(struct binaries *binaries, struct binary *binary, size_t bytes)
{
    if (bytes) {
        binary->counted_size += bytes;
        binaries->size += bytes;
    }
}

struct location *us_location_in(struct binaries *binaries, const struct region *region,
                                uint64_t runtime_address, enum location_kind kind)
{
    struct binary *binary = (struct binary *)region->tag;
    struct location wanted = {
        .binary = binary,
        .code = region->code,
        .file_offset = binary->kind == BINARY_FILE || region->code
                           ? runtime_address - region->file_bias
                       : binary->kind == BINARY_ANONYMOUS ? 0
                                                          : runtime_address,
        .link_address = runtime_address - region->load_bias,
        .kind = (uint8_t)kind,
        .is_in_module = region->module || region->has_debug_file,
    };
    uint64_t key = wanted.file_offset * LOCATION_KINDS + kind;
    /* A file that is rearranged between two runs has two addresses for one offset. */
    if (wanted.is_in_module)
        key ^= hash_mix(wanted.link_address - wanted.file_offset) << 40;

    lock_briefly(&binary->location_lock);
    struct location *location = us_map_get(&binary->locations, key);
    bool is_new = !location;
    if (is_new) {
        size_t size_before = size_of_locations(binary);
        location = us_arena_copy(&binary->location_memory, &wanted, sizeof wanted);
        if (location && !us_map_put(&binary->locations, key, location))
            location = NULL;
        binary->was_sampled = true;
        count_growth(binaries, binary, size_of_locations(binary) - size_before);
    }
    pthread_mutex_unlock(&binary->location_lock);
    /* The lookup of a rule for this address may have read the file's tables. */
    if (is_new && binary->file)
        us_count_file(binaries, binary->file);
    return location;
}

const void *us_keep_rendering(struct binaries *binaries, const struct location *location,
                              const struct text *rendering)
{
    struct binary *binary = location->binary ? location->binary : &binaries->unmapped;
    if (rendering->failed)
        return NULL;
    if (binaries->rendered_size + rendering->size > MOST_RENDERED_BYTES)
        return rendering->data;

    lock_briefly(&binary->rendering_lock);
    size_t size_before = arena_size(&binary->rendering_memory);
    const void *kept = us_arena_copy(&binary->rendering_memory, rendering->data, rendering->size);
    if (kept) {
        binary->rendered_size += rendering->size;
        binaries->rendered_size += rendering->size;
        count_growth(binaries, binary, arena_size(&binary->rendering_memory) - size_before);
        set_location_rendering(location, kept);
    }
    pthread_mutex_unlock(&binary->rendering_lock);
    return kept ? kept : rendering->data;
}

void us_clear_renderings(struct binary *binary)
{
    for (size_t i = 0; i < binary->locations.capacity; i++) {
        struct location *location = binary->locations.slots[i].value;
        if (location)
            atomic_store_explicit(&location->rendering, NULL, memory_order_relaxed);
    }
}
