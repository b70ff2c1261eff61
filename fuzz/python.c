/* Any build of CPython, with any memory and any trace, both stopped and sampled. */
#include <stdlib.h>

#include "fuzz.h"
#include "object/module.h"
#include "runtimes/python/chain.h"
#include "runtimes/python/python.h"
#include "runtimes/python/versions.h"

enum {
    NATIVE_FRAMES = 8,
    STACK_OFFSET = 0x2800, /* In the memory, which starts with _PyRuntime. */
    FRAME_SIZE = 0x100,
};

struct process {
    uint64_t origin;
    struct bytes memory, trace;
};

static bool read_from(struct bytes bytes, uint64_t offset, void *out, size_t size)
{
    struct cursor cursor = cursor_at(bytes, offset);
    cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static bool read_trace(void *context, uint64_t address, void *out, size_t size)
{
    return read_from(((const struct process *)context)->trace, address - PYTHON_TRACE_ADDRESS, out,
                     size);
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct process *process = context;
    return read_from(process->memory, address - process->origin, out, size) ||
           read_trace(context, address, out, size);
}

static void look(const struct runtime_image *image, struct runtime_stack stack)
{
    void *state = us_python_runtime.open(image);
    if (stack.is_sample)
        us_python_runtime.learn(state, &stack.memory);
    us_python_runtime.find_frames(state, &stack);
    for (size_t i = 0; i < stack.frames.count; i++) {
        use_string(stack.frames.items[i].function);
        use_string(stack.frames.items[i].file);
    }
    if (stack.roles.count > stack.native_count)
        abort();
    us_runtime_stack_free(&stack);
    us_python_runtime.close(state);
}

/* The parts are the binary, a sample's trace, and the memory. */
void fuzz_python(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    struct runtime_image image = {unspool_module_open(as_file(next_part(&rest)), NULL, NULL),
                                  .path = "python", .warner = {.warn = use_message}};
    struct process process = {.trace = next_part(&rest)};
    process.memory = cursor_rest(&rest);
    if (image.module && us_python_runtime.is_in(image.module, image.path)) {
        struct python_layout layout = {0};
        us_find_python_layout(image.module->binary, &layout, NULL);
        process.origin = layout.runtime;
        unspool_frame native[NATIVE_FRAMES];
        for (size_t i = 0; i < NATIVE_FRAMES; i++)
            native[i] = (unspool_frame){i % 2 ? layout.code_type : 0,
                                        .sp = process.origin + STACK_OFFSET + i * FRAME_SIZE};
        const struct runtime_memory ways[] = {{read_memory, NULL, &process},
                                              {read_trace, read_memory, &process}};
        for (size_t i = 0; i < 4; i++)
            look(&image,
                 (struct runtime_stack){ways[i == 3], .registers = &(unspool_registers){.known = 1},
                                        .thread_id = 1, .is_sample = i >= 2, .native = native,
                                        .native_count = i == 1 ? 1 : NATIVE_FRAMES,
                                        .end = i == 1 ? UNSPOOL_END_NO_RULE : UNSPOOL_END_ROOT});
    }
    unspool_module_close(image.module);
}
