#include "threads/target.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/sort.h"

const char *us_keep_bytes(struct target *target, struct bytes bytes)
{
    const char *kept = us_arena_string(&target->arena, bytes.data, bytes.size);
    return allocated(target, kept) ? kept : "";
}

const char *us_keep_text(struct target *target, struct text *text)
{
    allocated(target, !text->failed);
    const char *kept = us_keep_bytes(target, text_bytes(text));
    us_text_free(text);
    return kept;
}

struct thread *us_add_thread(struct target *target, uint64_t id)
{
    if (target->threads.count == MOST_THREADS ||
        !allocated(target, vec_push(&target->threads, (struct thread){.shown.id = id})))
        return NULL;
    if (target->threads.count == MOST_THREADS)
        us_warn(&target->warner, "%s: only its first %d threads are read", target->name,
                MOST_THREADS);
    return &target->threads.items[target->threads.count - 1];
}

void us_put_first(struct thread *threads, size_t index)
{
    struct thread moved = threads[index];
    memmove(threads + 1, threads, index * sizeof *threads);
    *threads = moved;
}

void us_sort_threads(struct target *target, struct thread *threads, size_t count)
{
    allocated(target, us_sort_by_key(threads, count, sizeof *threads));
    for (size_t i = 1; i < count; i++) {
        if (threads[i].shown.crash) {
            us_put_first(threads, i);
            return;
        }
    }
}

/* ---- Memory ---- */

void us_add_memory(struct target *target, uint64_t address, struct bytes bytes)
{
    if (bytes.size && bytes.size <= UINT64_MAX - address)
        allocated(target, vec_push(&target->memory, (struct memory_range){address, bytes}));
}

/* Drops ranges that lie inside others, so that a lookup needs only the nearest one below. */
void us_index_memory(struct target *target)
{
    struct memory_range *ranges = target->memory.items;
    allocated(target, us_sort_by_key(ranges, target->memory.count, sizeof *ranges));
    size_t kept = 0;
    uint64_t reach = 0;
    for (size_t i = 0; i < target->memory.count; i++) {
        if (ranges[i].address + ranges[i].bytes.size > reach) {
            reach = ranges[i].address + ranges[i].bytes.size;
            ranges[kept++] = ranges[i];
        }
    }
    target->memory.count = kept;
}

struct bytes us_saved_memory_at(const struct target *target, uint64_t address)
{
    const struct memory_range *ranges = target->memory.items;
    size_t below = count_keys_up_to(ranges, target->memory.count, sizeof *ranges, address);
    if (!below)
        return (struct bytes){0};
    return bytes_surviving(ranges[below - 1].bytes, address - ranges[below - 1].address,
                           UINT64_MAX);
}

bool us_read_saved_memory(const struct target *target, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct bytes part =
            bytes_surviving(us_saved_memory_at(target, address + done), 0, size - done);
        if (!part.size)
            return false;
        memcpy((char *)out + done, part.data, part.size);
        done += part.size;
    }
    return true;
}

bool us_read_target(void *context, uint64_t address, void *out, size_t size)
{
    const struct target *target = context;
    return us_read_saved_memory(target, address, out, size) ||
           (target->read_live && target->read_live(target->live_context, address, out, size));
}

/* ---- Code ---- */

struct image *us_image_at(struct target *target, struct bytes path, uint64_t base)
{
    struct bytes file_path = us_without_deleted_mark(path);
    bool is_deleted = file_path.size < path.size;
    struct text key = {0};
    text_add_u64(&key, base);
    text_add(&key, path.data, MIN(file_path.size, LONGEST_PATH));
    struct dict_entry *entry =
        key.failed ? NULL : us_dict_intern(&target->images, text_bytes(&key));
    us_text_free(&key);
    if (!allocated(target, entry) || entry->value.pointer)
        return entry ? entry->value.pointer : NULL;

    struct image image = {.path = entry->key + sizeof base, .base = base, .is_deleted = is_deleted};
    image.name = us_base_name(image.path, target->system == SYSTEM_WINDOWS);
    image.is_vdso = us_names_vdso(image.path);
    entry->value.pointer = us_arena_copy(&target->arena, &image, sizeof image);
    allocated(target, entry->value.pointer);
    return entry->value.pointer;
}

static void map_range(struct target *target, const struct image *image, struct file_mapping range)
{
    struct region region = {range.start, range.end, range.start - range.file_offset, .tag = image};
    if (image && image->module &&
        us_load_bias_of(image->module->binary, &image->placement, range, &region.load_bias))
        region.module = image->module;
    allocated(target, us_space_add(target->space, LAYER_MAPPINGS, &region, NULL));
}

void us_add_code_range(struct target *target, struct image *image, struct file_mapping range)
{
    if (range.start >= range.end || (image && !allocated(target, vec_push(&image->ranges, range))))
        return;
    if (range.end <= INT64_MAX)
        target->highest_address = MAX(target->highest_address, range.end - 1);
    map_range(target, image, range);
}

void us_map_module(struct target *target, const struct image *image)
{
    for (size_t i = 0; i < image->ranges.count; i++)
        map_range(target, image, image->ranges.items[i]);
}

void us_free_target(struct target *target)
{
    for (size_t i = 0; i < target->symbolizers.count; i++)
        unspool_symbolizer_free(target->symbolizers.items[i]);
    for (size_t i = 0; i < target->source_arenas.count; i++)
        us_arena_free(&target->source_arenas.items[i]);
    for (size_t i = 0; stack_at(target, i); i++)
        free(stack_at(target, i)->frames.items);
    for (struct dict_entry *entry = target->images.newest; entry; entry = entry->older) {
        struct image *image = entry->value.pointer;
        if (!image)
            continue;
        unspool_module_close(image->module);
        unspool_module_close(image->debug_only);
        free(image->ranges.items);
    }
    unspool_space_free(target->space);
    us_dict_free(&target->images);
    us_dict_free(&target->language_names);
    us_arena_free(&target->arena);
    free(target->symbolizers.items);
    free(target->source_arenas.items);
    free(target->threads.items);
    free(target->goroutines.items);
    free(target->memory.items);
    free(target->modules.items);
    free(target->executable.items);
    free(target->jitdump_paths.items);
}
