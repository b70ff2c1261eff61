#include "profile/stored_names.h"

#include <stdlib.h>

uint64_t us_hash_of_place(struct code_place place)
{
    return hash_mix(place.file_offset) ^
           hash_mix(us_hash_bytes(bytes_of_string(place.path)) + place.is_return);
}

bool us_store_symbol(struct stored_names *names, struct code_place place, uint64_t offset,
                     const char *name)
{
    uint64_t key = us_hash_of_place(place);
    pthread_mutex_lock(&names->lock);
    bool is_stored = us_map_get(&names->symbols, key) != NULL;
    struct stored_symbol *symbol =
        is_stored ? NULL : us_arena_alloc(&names->symbol_memory, sizeof *symbol + strlen(name) + 1);
    if (symbol) {
        symbol->offset = offset;
        memcpy(symbol->name, name, strlen(name) + 1);
        is_stored = us_map_put(&names->symbols, key, symbol);
    }
    pthread_mutex_unlock(&names->lock);
    return is_stored;
}

const struct stored_symbol *us_stored_symbol(struct stored_names *names, struct code_place place)
{
    uint64_t key = us_hash_of_place(place);
    pthread_mutex_lock(&names->lock);
    const struct stored_symbol *symbol = us_map_get(&names->symbols, key);
    pthread_mutex_unlock(&names->lock);
    return symbol;
}

bool us_store_language_frame(struct stored_names *names, uint64_t id, const char *language,
                             struct bytes levels)
{
    if (us_map_get(&names->language_frames, id))
        return true;
    struct arena *arena = &names->language_memory;
    struct stored_language_frame frame = {
        us_arena_string(arena, language, strlen(language)),
        .levels = {us_arena_copy(arena, levels.data, levels.size), levels.size}};
    void *kept =
        frame.language && frame.levels.data ? us_arena_copy(arena, &frame, sizeof frame) : NULL;
    return kept && us_map_put(&names->language_frames, id, kept);
}

struct stored_log *us_find_stored_log(const struct stored_names *names, int32_t pid,
                                      const char *path)
{
    struct stored_log *log = stored_logs_of(names, pid);
    while (log && strcmp(log->path, path) != 0)
        log = log->older;
    return log;
}

struct stored_log *us_add_stored_log(struct stored_names *names, int32_t pid, const char *path)
{
    size_t path_size = strlen(path) + 1;
    struct stored_log *log = malloc(sizeof *log + path_size), *older = stored_logs_of(names, pid);
    if (!log || !us_map_put(&names->logs_by_pid, (uint32_t)pid, log)) {
        free(log);
        return NULL;
    }
    *log = (struct stored_log){older, older ? older->number + 1 : 1, pid,
                               .path = memcpy(log + 1, path, path_size)};
    return log;
}

void us_stored_names_free(struct stored_names *names)
{
    for (size_t i = 0; i < names->logs_by_pid.capacity; i++) {
        for (struct stored_log *log = names->logs_by_pid.slots[i].value, *older; log; log = older) {
            older = log->older;
            us_free_jit_changes(&log->changes);
            free(log);
        }
    }
    us_map_free(&names->logs_by_pid);
    us_map_free(&names->language_frames);
    us_arena_free(&names->language_memory);
    us_map_free(&names->symbols);
    us_arena_free(&names->symbol_memory);
}
