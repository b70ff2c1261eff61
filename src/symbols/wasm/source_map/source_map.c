#include "symbols/wasm/source_map/source_map.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/words.h"
#include "symbols/wasm/urls.h"

enum {
    MISFIT_SHARE = 8, /* A map is refused if more than one segment in so many does not fit. */
};

unspool_miss us_use_source_map(const struct object *binary, const struct wasm_core *core,
                               const char *name, struct bytes text, struct source_map *map)
{
    unspool_error error;
    if (!us_read_source_map(text, map, &error)) {
        us_warn(&binary->warner, "%s: not used: %s", name, error.message);
        us_free_source_map(map);
        return error.status == UNSPOOL_ERROR_NO_MEMORY ? UNSPOOL_MISS_NO_MEMORY
                                                       : UNSPOOL_MISS_DAMAGED;
    }
    size_t misfits = us_count_misfits(map, core), count = map->segments.count;
    bool is_refused = misfits > count / MISFIT_SHARE;
    if (misfits)
        us_warn(&binary->warner, "%s: %s: %zu of its %zu places are at no instruction of %s", name,
                is_refused ? "not used, as it belongs to another build"
                           : "its lines may be wrong, as if from another build",
                misfits, count, binary->path);
    if (is_refused)
        us_free_source_map(map);
    return is_refused ? UNSPOOL_MISS_WRONG_BUILD_ID : UNSPOOL_MISS_NONE;
}

static unspool_miss use_data_url(const struct object *binary, const struct wasm_core *core,
                                 struct source_map *map)
{
    struct cursor url = cursor_over(core->source_map_url);
    struct bytes kind = cursor_until(&url, ','), mark = bytes_of_string(";base64");
    struct text text = {0}, name = {0};
    if (bytes_equal(bytes_slice(kind, kind.size - mark.size, mark.size), mark))
        us_decode_base64(cursor_rest(&url), &text);
    else
        us_add_path_of_url(&text, cursor_rest(&url));
    us_text_format(&name, "the source map in %s", binary->path);
    unspool_miss miss = text.failed ? UNSPOOL_MISS_NO_MEMORY
                                    : us_use_source_map(binary, core, us_text_string(&name),
                                                        text_bytes(&text), map);
    us_text_free(&text);
    us_text_free(&name);
    return miss;
}

/* Frees the path. */
static struct object *find_file(const unspool_module *module, struct text *path,
                                unspool_error *error)
{
    struct file_query query = {FILE_SOURCE_MAP, module->binary, .name = us_text_string(path)};
    struct object *file = NULL;
    *error = (unspool_error){.status = UNSPOOL_ERROR_NO_FILE};
    if (path->failed)
        us_fail_memory(error);
    else if (path->size && module->finder)
        file = module->finder->find(module->finder, &query, error);
    us_text_free(path);
    return file;
}

/* By its URL, or else by the module's name, as the two may have been renamed together. */
static unspool_miss find_source_map(const unspool_module *module, const struct wasm_core *core,
                                    struct object **file)
{
    const struct object *binary = module->binary;
    struct cursor url = cursor_over(core->source_map_url);
    struct text path = {0};
    unspool_error named, unnamed = {0};
    cursor_skip(&url, bytes_begin_with(core->source_map_url, "./") ? 2 : 0);
    us_add_path_of_url(&path, cursor_until(&url, '?'));
    *file = find_file(module, &path, &named);
    if (!*file && !core->file_offset && binary->mapped_file.size) {
        us_text_format(&path, "%s.map", us_path_base_name(binary->path));
        *file = find_file(module, &path, &unnamed);
    }
    if (*file)
        return UNSPOOL_MISS_NONE;
    if (named.status == UNSPOOL_ERROR_NO_MEMORY || unnamed.status == UNSPOOL_ERROR_NO_MEMORY)
        return UNSPOOL_MISS_NO_MEMORY;
    if (*named.message || (unnamed.status && unnamed.status != UNSPOOL_ERROR_NO_FILE))
        us_warn(&binary->warner, "%s", *named.message ? named.message : unnamed.message);
    return core->source_map_url.size ? UNSPOOL_MISS_NO_FILE : UNSPOOL_MISS_NO_DEBUG_INFO;
}

unspool_miss us_open_source_map(const unspool_module *module, const struct wasm_core *core,
                                struct source_map *map)
{
    if (bytes_begin_with(core->source_map_url, "data:"))
        return use_data_url(module->binary, core, map);
    struct object *file;
    unspool_miss miss = find_source_map(module, core, &file);
    if (file)
        miss = us_use_source_map(module->binary, core, file->path, file->image, map);
    us_object_close(file);
    return miss;
}

bool us_find_in_source_map(const struct source_map *map, const struct wasm_core *core,
                           const struct wasm_function *function, uint64_t code_offset, size_t *hint,
                           unspool_source_frame *frame)
{
    const struct map_segment *segments = map->segments.items;
    uint64_t code_start = wasm_code_start(core);
    *hint = count_keys_from(segments, map->segments.count, sizeof *segments,
                            code_start + code_offset, *hint);
    const struct map_segment *segment = *hint ? &segments[*hint - 1] : NULL;
    /* Nothing ends a function's last segment, which must not reach into the next function. */
    uint64_t earliest = code_start + (function == core->functions ? 0 : function[-1].end);
    if (!segment || segment->offset < earliest || !segment->line ||
        !map->sources.items[segment->source])
        return false;
    *frame = (unspool_source_frame){.file = map->sources.items[segment->source],
                                    .line = segment->line,
                                    .column = segment->column};
    return true;
}

size_t us_source_map_size(const struct source_map *map)
{
    return vec_size(&map->segments) + vec_size(&map->sources) + arena_size(&map->strings);
}

void us_free_source_map(struct source_map *map)
{
    free(map->segments.items);
    free(map->sources.items);
    us_arena_free(&map->strings);
    *map = (struct source_map){0};
}
