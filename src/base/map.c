#include "base/map.h"

#include <stdlib.h>

uint64_t us_hash_bytes(struct bytes bytes)
{
    /* Two lanes, so that one multiplication need not wait for the other. */
    uint64_t even = bytes.size, odd = 0x2545f4914f6cdd1d;
    struct cursor cursor = cursor_over(bytes);
    while (cursor_left(&cursor) >= 16) {
        even = hash_mix(even ^ cursor_u64(&cursor));
        odd = hash_mix(odd ^ cursor_u64(&cursor));
    }
    while (cursor_left(&cursor))
        even = hash_mix(even ^ cursor_uint(&cursor, MIN(cursor_left(&cursor), 8)));
    return hash_mix(even + 3 * odd);
}

static size_t home_of(const struct map *map, uint64_t key)
{
    return (size_t)hash_mix(key) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct map_slot *slot_for(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static bool grow(struct map *map)
{
    struct map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].value)
            *slot_for(&grown, map->slots[i].key) = map->slots[i];
    }
    free(map->slots);
    *map = grown;
    return true;
}

void *us_map_get(const struct map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->value : NULL;
}

bool us_map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count >= map->capacity / 8 * 5 && !grow(map))
        return false;
    struct map_slot *slot = slot_for(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

void *us_map_remove(struct map *map, uint64_t key)
{
    void *removed = us_map_get(map, key);
    if (!removed)
        return NULL;

    /* Pull back each later slot whose search would otherwise stop at the hole. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot_for(map, key) - map->slots);
    for (size_t next = (hole + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
        if (((next - home_of(map, map->slots[next].key)) & mask) >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return removed;
}

void us_map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

/* Keys whose hashes collide take the following hash values. `*hash` ends at the first free one. */
static struct dict_entry *search(const struct dict *dict, struct bytes key, uint64_t *hash)
{
    for (;; ++*hash) {
        struct dict_entry *entry = us_map_get(&dict->by_hash, *hash);
        if (!entry || bytes_equal(key, dict_key(entry)))
            return entry;
    }
}

struct dict_entry *us_dict_find(const struct dict *dict, struct bytes key)
{
    uint64_t hash = us_hash_bytes(key);
    return search(dict, key, &hash);
}

void us_dict_prefetch(const struct dict *dict, uint64_t hash)
{
    if (dict->by_hash.count)
        __builtin_prefetch(&dict->by_hash.slots[home_of(&dict->by_hash, hash)]);
}

struct dict_entry *us_dict_intern(struct dict *dict, struct bytes key)
{
    return us_dict_intern_hashed(dict, key, us_hash_bytes(key));
}

struct dict_entry *us_dict_intern_hashed(struct dict *dict, struct bytes key, uint64_t hash)
{
    struct dict_entry *entry = search(dict, key, &hash);
    if (entry)
        return entry;

    entry = us_arena_alloc(&dict->arena, sizeof *entry + key.size + 1);
    if (!entry || !us_map_put(&dict->by_hash, hash, entry))
        return NULL;
    entry->older = dict->newest;
    entry->value.number = 0;
    entry->key_size = key.size;
    if (key.size)
        memcpy(entry->key, key.data, key.size);
    entry->key[key.size] = '\0';
    dict->newest = entry;
    return entry;
}

void us_dict_free(struct dict *dict)
{
    us_map_free(&dict->by_hash);
    us_arena_free(&dict->arena);
    dict->newest = NULL;
}
