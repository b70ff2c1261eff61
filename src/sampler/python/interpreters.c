#include "sampler/python/interpreters.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/sort.h"
#include "object/module.h"
#include "procfs/maps.h"
#include "runtimes/python/versions.h"
#include "runtimes/runtime.h"
#include "sampler/record_layout.h"

enum {
    MOST_FILES = 1 << 14,
};

struct process_change {
    uint64_t time;
    struct record record;
};

/* What one mapping of a file holds. */
struct python_file {
    struct python_layout layout;
    uint64_t link_address; /* Of the mapping's start. */
};

/* ---- The table ---- */

bool us_find_interpreter(struct interpreters *interpreters, int32_t pid, struct interpreter *found)
{
    pthread_mutex_lock(&interpreters->lock);
    const struct interpreter *known = us_map_get(&interpreters->by_pid, (uint32_t)pid);
    if (known)
        *found = *known;
    pthread_mutex_unlock(&interpreters->lock);
    return known != NULL;
}

/* Returns false if memory ran out. */
static bool add_process(struct interpreters *interpreters, int32_t pid, struct interpreter found)
{
    struct interpreter *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    *kept = found;
    pthread_mutex_lock(&interpreters->lock);
    bool is_added = us_map_put(&interpreters->by_pid, (uint32_t)pid, kept);
    pthread_mutex_unlock(&interpreters->lock);
    if (!is_added)
        free(kept);
    else if (interpreters->on_change)
        interpreters->on_change(interpreters->context, pid, &found.layout);
    return is_added;
}

/* A record may come a round after a later one from another processor. */
static void remove_process(struct interpreters *interpreters, int32_t pid, uint64_t time)
{
    const struct interpreter *known = us_map_get(&interpreters->by_pid, (uint32_t)pid);
    if (!known || known->since > time)
        return;
    pthread_mutex_lock(&interpreters->lock);
    free(us_map_remove(&interpreters->by_pid, (uint32_t)pid));
    pthread_mutex_unlock(&interpreters->lock);
    if (interpreters->on_change)
        interpreters->on_change(interpreters->context, pid, NULL);
}

/* ---- Mappings ---- */

/* Such as libc.so.6 or _ssl.so, but not app.solver. */
static bool is_named_like_library(const char *path)
{
    const char *ending = us_path_base_name(path);
    while ((ending = strstr(ending, ".so"))) {
        ending += strlen(".so");
        if (!*ending || *ending == '.' || *ending == ' ') /* " (deleted)" may follow. */
            return true;
    }
    return false;
}

/* An interpreter is a program, or a library with Python's name. Other libraries are not opened. */
static bool may_hold_python(const char *path)
{
    return *path == '/' && path[1] != '/' &&
           (us_is_named_like_python(path) || !is_named_like_library(path));
}

/* Returns false if memory ran out. */
static bool describe_file(struct interpreters *interpreters, struct dict_entry *entry,
                          const struct object *binary, struct maps_line line)
{
    struct python_file file;
    if (!us_object_section(binary, ".PyRuntime") ||
        !us_find_python_layout(binary, &file.layout, NULL) ||
        !us_object_link_address_of(binary, line.file_offset, line.end - line.start,
                                   &file.link_address))
        return true;
    entry->value.pointer = us_arena_copy(&interpreters->files.arena, &file, sizeof file);
    return entry->value.pointer != NULL;
}

/* Opens each file once. `identity` is the record's build id or inode. False without memory. */
static bool find_file(struct interpreters *interpreters, int32_t pid, struct maps_line line,
                      struct bytes identity, struct bytes build_id, const struct python_file **file)
{
    struct text *key = &interpreters->key;
    key->size = 0;
    text_add(key, identity.data, identity.size);
    text_add_u64(key, line.file_offset);
    text_add(key, line.path.data, line.path.size);
    struct dict_entry *entry = us_dict_find(&interpreters->files, text_bytes(key));
    bool has_memory = !key->failed;
    unspool_module *module = entry || !has_memory ? NULL : us_open_mapped_file(pid, line, build_id);
    if (module) {
        if (interpreters->files.by_hash.count == MOST_FILES)
            us_dict_free(&interpreters->files);
        entry = us_dict_intern(&interpreters->files, text_bytes(key));
        interpreters->has_met_runtime |=
            us_runtime_in(module, (const char *)line.path.data) != NULL;
        has_memory = entry && describe_file(interpreters, entry, module->binary, line);
    }
    unspool_module_close(module);
    *file = entry ? entry->value.pointer : NULL;
    return has_memory;
}

/* The first interpreter that a process maps is the one that it runs. */
static bool take_mapping(struct interpreters *interpreters, const struct process_change *change)
{
    struct cursor body = cursor_over(change->record.body);
    int32_t pid = (int32_t)cursor_u64(&body);
    struct maps_line line = {.start = cursor_u64(&body)};
    line.end = line.start + cursor_u64(&body);
    line.file_offset = cursor_u64(&body);
    struct bytes identity = cursor_bytes(&body, sizeof(uint32_t) + BUILD_ID_FIELD_SIZE);
    cursor_skip(&body, sizeof(uint64_t));
    const char *path = cursor_string(&body);
    if (body.failed || !may_hold_python(path) || us_map_get(&interpreters->by_pid, (uint32_t)pid))
        return true;
    line.path = bytes_of_string(path);
    struct bytes build_id = {0};
    struct cursor inode = cursor_at(identity, sizeof(uint64_t));
    if (change->record.misc & MISC_MMAP_BUILD_ID)
        build_id = bytes_slice(identity, sizeof(uint32_t), *identity.data);
    else
        line.inode = cursor_u64(&inode);

    const struct python_file *file;
    bool has_memory = find_file(interpreters, pid, line, identity, build_id, &file);
    if (!file)
        return has_memory;
    struct interpreter found = {file->layout, change->time};
    move_python_layout(&found.layout, line.start - file->link_address);
    interpreters->last_start = monotonic_time();
    return add_process(interpreters, pid, found);
}

/* ---- Records ---- */

static bool take_change(struct interpreters *interpreters, const struct process_change *change)
{
    if (change->record.type == RECORD_MMAP2)
        return take_mapping(interpreters, change);
    struct cursor body = cursor_over(change->record.body);
    int32_t pid = (int32_t)cursor_u32(&body);
    uint32_t parent_pid = cursor_u32(&body);
    if (change->record.type != RECORD_COMM && (int32_t)cursor_u32(&body) != pid)
        return true; /* It is of a thread. */
    remove_process(interpreters, pid, change->time);
    const struct interpreter *parent = us_map_get(&interpreters->by_pid, parent_pid);
    return change->record.type != RECORD_FORK || !parent ||
           us_map_get(&interpreters->by_pid, (uint32_t)pid) ||
           add_process(interpreters, pid, (struct interpreter){parent->layout, change->time});
}

static bool is_change(const struct record *record)
{
    return record->type == RECORD_FORK || record->type == RECORD_EXIT ||
           (record->type == RECORD_COMM && (record->misc & MISC_COMM_EXEC)) ||
           (record->type == RECORD_MMAP2 && (record->misc & MISC_MODE_MASK) == MISC_MODE_USER);
}

bool us_watch_interpreters(struct interpreters *interpreters, struct bytes records)
{
    interpreters->changes.count = 0;
    for (struct cursor rest = cursor_over(records); cursor_left(&rest);) {
        struct record record = cursor_record(&rest);
        if (!is_change(&record))
            continue;
        struct cursor time = cursor_at(record.body, (uint64_t)record.body.size - TIME_FROM_END);
        if (!vec_push(&interpreters->changes, (struct process_change){cursor_u64(&time), record}))
            return false;
    }
    struct process_change *changes = interpreters->changes.items;
    bool has_memory = us_sort_by_key(changes, interpreters->changes.count, sizeof *changes);
    for (size_t i = 0; has_memory && i < interpreters->changes.count; i++)
        has_memory = take_change(interpreters, &changes[i]);
    return has_memory;
}

void us_interpreters_free(struct interpreters *interpreters)
{
    for (size_t i = 0; i < interpreters->by_pid.capacity; i++)
        free(interpreters->by_pid.slots[i].value);
    us_map_free(&interpreters->by_pid);
    us_dict_free(&interpreters->files);
    us_text_free(&interpreters->key);
    free(interpreters->changes.items);
}
