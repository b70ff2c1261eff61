#include "locate/folder_index.h"

#include "base/system.h"
#include "object/elf/elf.h"

enum {
    MOST_FILES = 20000,
};

struct indexing {
    struct folder_index *index;
    size_t file_count;
};

/* Recorders pad or cut the end of an id, and never its start. */
static uint64_t key_of(struct bytes build_id)
{
    struct cursor id = cursor_over(build_id);
    return cursor_uint(&id, MIN(build_id.size, sizeof(uint64_t)));
}

static bool add_file(struct folder_index *index, const char *path, struct bytes build_id)
{
    size_t size = strlen(path) + 1;
    struct indexed_file *file = us_arena_alloc(&index->arena, sizeof *file + size);
    if (!file)
        return false;
    file->next = us_map_get(&index->by_id_start, key_of(build_id));
    memcpy(file->path, path, size);
    return us_map_put(&index->by_id_start, key_of(build_id), file);
}

static void visit(void *context, const char *path)
{
    struct indexing *indexing = context;
    /* Opening a gzipped symbol file would unpack it. */
    if (++indexing->file_count > MOST_FILES || strstr(path, ".sym.gz"))
        return;
    unspool_error error = {0};
    struct object *file = us_object_open(path, NULL, (struct warner){0}, &error);
    if (file ? is_elf(file) && file->build_id.size &&
                   !add_file(indexing->index, path, file->build_id)
             : error.status == UNSPOOL_ERROR_NO_MEMORY)
        indexing->index->lacks_memory = true;
    us_object_close(file);
}

const struct indexed_file *us_folder_index_find(struct folder_index *index, struct bytes build_id,
                                                const struct warner *warner)
{
    if (once_begin(&index->built)) {
        struct indexing indexing = {index, 0};
        index->lacks_memory |= !us_folder_each(index->folder, visit, &indexing);
        if (indexing.file_count > MOST_FILES)
            us_warn(warner, "%s: only %d of its files were read; sort them into .build-id/",
                    index->folder, MOST_FILES);
        us_once_end(&index->built);
    }
    return us_map_get(&index->by_id_start, key_of(build_id));
}

void us_folder_index_free(struct folder_index *index)
{
    us_map_free(&index->by_id_start);
    us_arena_free(&index->arena);
}
