#include "jit/changes.h"

#include <stdlib.h>

bool us_add_jit_change(struct jit_changes *changes, struct jit_change change)
{
    if (change.code && !change.code->logged_size)
        change.code->logged_size = MAX(change.size, 1);
    if (change.code && vec_push(&changes->list, change))
        return true;
    us_code_release(change.code);
    return false;
}

void us_free_jit_changes(struct jit_changes *changes)
{
    for (size_t i = 0; i < changes->list.count; i++)
        us_code_release(changes->list.items[i].code);
    free(changes->list.items);
}

bool us_is_managed_image(const unspool_module *module)
{
    return module && code_begins_with(module->binary->image, "MZ", 2);
}

static bool overlaps_binary(const unspool_space *space, const struct region *code)
{
    for (uint64_t next = code->start; next < code->end;) {
        const struct region *under = us_space_overlap(space, LAYER_MAPPINGS, next, code->end - 1);
        if (!under || (under->module && !under->is_overlaid && !us_is_managed_image(under->module)))
            return under != NULL;
        next = under->end;
    }
    return false;
}

bool us_apply_jit_change(unspool_space *space, const struct jit_change *change, const void *tag,
                         uint64_t *used_size)
{
    const struct region *old = change->old_start ? us_space_region(space, change->old_start) : NULL;
    if (old && old->code == change->code &&
        !us_space_remove(space, LAYER_CODE, old->start, old->end, NULL))
        return false;
    struct region region = {
        .start = change->start,
        .end = change->start + MIN(change->size, UINT64_MAX - change->start),
        .file_bias = change->start - (*used_size + 1),
        .load_bias = change->start - change->code->start,
        .code = change->code,
        .tag = tag,
    };
    *used_size += MIN(change->size, UINT32_MAX);
    return region.start == region.end || overlaps_binary(space, &region) ||
           us_space_add(space, LAYER_CODE, &region, NULL);
}

bool us_apply_jit_changes(unspool_space *space, const struct jit_changes *changes)
{
    for (size_t i = 0; i < changes->list.count; i++) {
        if (!us_apply_jit_change(space, &changes->list.items[i], NULL, &(uint64_t){0}))
            return false;
    }
    return true;
}
