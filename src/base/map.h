/* Hash maps. A zeroed one is empty. Not thread-safe. */
#ifndef UNSPOOL_BASE_MAP_H
#define UNSPOOL_BASE_MAP_H

#include "base/arena.h"
#include "base/cursor.h"

static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    return value ^ value >> 29;
}

uint64_t us_hash_bytes(struct bytes bytes);

/* From any integer to a pointer that is not NULL. To list it, go through all `capacity` slots. */
struct map {
    struct map_slot {
        uint64_t key;
        void *value; /* NULL in a free slot. */
    } * slots;
    size_t count, capacity;
};

void *us_map_get(const struct map *map, uint64_t key);
/* Adds or replaces. Returns false if memory ran out. */
bool us_map_put(struct map *map, uint64_t key, void *value);
/* Returns the value that was removed, or NULL. */
void *us_map_remove(struct map *map, uint64_t key);
void us_map_free(struct map *map);

/* The bytes of heap that the map holds, without what its values point to. */
static inline size_t map_size(const struct map *map)
{
    return map->capacity * sizeof *map->slots;
}

/* From byte strings to entries that never move. */
struct dict {
    struct map by_hash;
    struct arena arena;
    struct dict_entry *newest;
};

struct dict_entry {
    struct dict_entry *older; /* Links all the entries. */
    union {
        void *pointer;
        uint64_t number;
    } value; /* The caller's; zero at first. */
    size_t key_size;
    _Alignas(8) char key[]; /* With a NUL added. */
};

static inline struct bytes dict_key(const struct dict_entry *entry)
{
    return (struct bytes){(const uint8_t *)entry->key, entry->key_size};
}

struct dict_entry *us_dict_find(const struct dict *dict, struct bytes key);
/* Finds the entry or adds it. Returns NULL if memory ran out. */
struct dict_entry *us_dict_intern(struct dict *dict, struct bytes key);
/* The same, for a caller that has had us_hash_bytes() of the key at hand to prefetch with. */
struct dict_entry *us_dict_intern_hashed(struct dict *dict, struct bytes key, uint64_t hash);
void us_dict_prefetch(const struct dict *dict, uint64_t hash);
void us_dict_free(struct dict *dict);

/* The bytes of heap that the dict holds, with its keys. */
static inline size_t dict_size(const struct dict *dict)
{
    return map_size(&dict->by_hash) + arena_size(&dict->arena);
}

#endif
