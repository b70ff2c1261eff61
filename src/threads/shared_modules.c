#include "threads/shared_modules.h"

#include <stdlib.h>

#include "base/sort.h"
#include "object/breakpad/breakpad.h"
#include "symbols/symbolizer.h"

enum {
    MOST_MODULES = 1024,
    HEAP_BUDGET = 1 << 30,
    WARNINGS_BUDGET = 16 << 20,
};

/* The paths must be equal too, as a binary's debug files are sought beside it. */
static bool is_same_file(const struct object *ours, const struct file_status *our_status,
                         const struct object *theirs)
{
    struct file_status status;
    return strcmp(ours->path, theirs->path) == 0 && us_object_file_status(theirs, &status) &&
           status.device == our_status->device && status.inode == our_status->inode &&
           status.size == our_status->size && status.changed == our_status->changed &&
           ours->image_offset == theirs->image_offset &&
           bytes_equal(ours->build_id, theirs->build_id);
}

unspool_module *us_share_module(struct shared_modules *shared, unspool_module *module)
{
    struct file_status status;
    if (!module || !module->binary->mapped_file.size ||
        !us_object_file_status(module->binary, &status))
        return module;
    for (size_t i = 0; i < shared->list.count; i++) {
        struct shared_module *earlier = &shared->list.items[i];
        if (is_same_file(module->binary, &status, earlier->module->binary)) {
            earlier->last_use = ++shared->use_count;
            unspool_module_close(module);
            return us_module_hold(earlier->module);
        }
    }
    /* With no room, the module serves this dump alone. */
    if (shared->list.count < 2 * (size_t)MOST_MODULES &&
        vec_push(&shared->list, (struct shared_module){++shared->use_count, module, NULL}))
        us_module_hold(module);
    return module;
}

void us_note_unpacked(struct shared_modules *shared, struct bytes build_id,
                      const unspool_module *module)
{
    const struct breakpad_file *file = module ? module->binary->breakpad : NULL;
    struct dict_entry *entry = file && file->own_text.size && build_id.size
                                   ? us_dict_intern(&shared->unpacked, build_id)
                                   : NULL;
    if (entry)
        entry->value.number = module->stamp;
}

unspool_module *us_find_unpacked(struct shared_modules *shared, struct bytes build_id,
                                 unspool_arch arch)
{
    const struct dict_entry *entry =
        build_id.size ? us_dict_find(&shared->unpacked, build_id) : NULL;
    for (size_t i = 0; entry && i < shared->list.count; i++) {
        struct shared_module *earlier = &shared->list.items[i];
        if (earlier->module->stamp == entry->value.number &&
            earlier->module->binary->arch == arch) {
            earlier->last_use = ++shared->use_count;
            return us_module_hold(earlier->module);
        }
    }
    return NULL;
}

struct shared_module *us_shared_module(const struct shared_modules *shared,
                                       const unspool_module *module)
{
    for (size_t i = 0; i < shared->list.count; i++) {
        if (shared->list.items[i].module == module)
            return &shared->list.items[i];
    }
    return NULL;
}

static size_t heap_size_of(const struct shared_module *entry)
{
    return us_module_size(entry->module) +
           (entry->symbolizer ? us_symbolizer_size(entry->symbolizer) : 0);
}

static void drop(const struct shared_module *entry)
{
    unspool_symbolizer_free(entry->symbolizer);
    unspool_module_close(entry->module);
}

void us_trim_shared_modules(struct shared_modules *shared)
{
    struct shared_module *entries = shared->list.items;
    size_t count = shared->list.count, dropped = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += heap_size_of(&entries[i]);
    if ((total <= HEAP_BUDGET && count <= MOST_MODULES) ||
        !us_sort_by_key(entries, count, sizeof *entries))
        return;
    for (; dropped < count && (total > HEAP_BUDGET || count - dropped > MOST_MODULES); dropped++) {
        total -= heap_size_of(&entries[dropped]);
        drop(&entries[dropped]);
    }
    shared->list.count -= dropped;
    memmove(entries, entries + dropped, shared->list.count * sizeof *entries);
}

bool us_is_new_warning(struct shared_modules *shared, const char *warning)
{
    if (us_dict_find(&shared->warnings, bytes_of_string(warning)))
        return false;
    if (dict_size(&shared->warnings) < WARNINGS_BUDGET)
        us_dict_intern(&shared->warnings, bytes_of_string(warning));
    return true;
}

void us_free_shared_modules(struct shared_modules *shared)
{
    for (size_t i = 0; i < shared->list.count; i++)
        drop(&shared->list.items[i]);
    free(shared->list.items);
    us_dict_free(&shared->unpacked);
    us_dict_free(&shared->warnings);
}
