/* The table of runtimes, and what they share. */
#include <stdlib.h>

#include "runtimes/go/go.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/python/python.h"

static const struct runtime *const runtimes[] = {
#if UNSPOOL_WITH_ELF
    &us_hotspot_runtime,
    &us_python_runtime,
    &us_go_runtime, /* Last, as a Go program may have another runtime linked into it. */
#endif
    NULL,
};

const struct runtime *us_runtime_in(unspool_module *module, const char *path)
{
    for (const struct runtime *const *runtime = runtimes; module && *runtime; runtime++) {
        if ((*runtime)->is_in(module, path))
            return *runtime;
    }
    return NULL;
}

bool us_is_named_like_runtime(const char *path)
{
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        if ((*runtime)->is_named_like && (*runtime)->is_named_like(path))
            return true;
    }
    return false;
}

void us_set_native_role(struct runtime_stack *stack, size_t native_index, enum native_role role)
{
    while (stack->roles.count <= native_index) {
        if (!vec_push(&stack->roles, NATIVE_SHOWN)) {
            stack->is_out_of_memory = true;
            return;
        }
    }
    stack->roles.items[native_index] = (uint8_t)role;
}

void us_runtime_stack_free(struct runtime_stack *stack)
{
    free(stack->frames.items);
    free(stack->roles.items);
    *stack = (struct runtime_stack){0};
}
