/* The public shape: compiled patterns, and flags. */
#include "profile/shaping/shape.h"

#include <stdlib.h>

static bool compile_all(struct patterns *patterns, const char *const *texts, size_t count,
                        unspool_error *error)
{
    if (count && !(patterns->items = calloc(count, sizeof *patterns->items)))
        return us_fail_memory(error);
    patterns->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!us_pattern_compile(&patterns->items[i], texts[i], error))
            return false;
    }
    return true;
}

unspool_shape *unspool_shape_new(const unspool_shape_options *given, unspool_error *error)
{
    unspool_shape_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_SHAPE_BY_PROGRAM, error))
        return NULL;
    unspool_shape *shape = calloc(1, sizeof *shape);
    if (!shape) {
        us_fail_memory(error);
        return NULL;
    }
    shape->flags = options.flags;
    if (compile_all(&shape->focus, options.focus, options.focus_count, error) &&
        compile_all(&shape->hide, options.hide, options.hide_count, error))
        return shape;
    unspool_shape_free(shape);
    return NULL;
}

static void free_all(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        us_pattern_free(&patterns->items[i]);
    free(patterns->items);
}

void unspool_shape_free(unspool_shape *shape)
{
    if (!shape)
        return;
    free_all(&shape->focus);
    free_all(&shape->hide);
    free(shape);
}
