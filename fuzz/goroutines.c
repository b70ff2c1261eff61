/* Go's runtime, with any binary and any memory: as a dump, and as a sampled process. */
#include <stdlib.h>

#include "fuzz.h"
#include "runtimes/go/go.h"

enum {
    ORIGIN = 0x1000, /* Of the memory. */
    FRAMES = 4,
};

/* The same memory is seen again above 4 GB, where Go's heap lies. */
static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct cursor cursor = cursor_at(*(const struct bytes *)context, (uint32_t)address - ORIGIN);
    cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static void check_frames(struct runtime_stack *stack)
{
    uint32_t index = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        const struct language_frame *frame = &stack->frames.items[i];
        if (!frame->function || frame->native_index < index)
            abort();
        index = frame->native_index;
        use_string(frame->function);
        use_string(frame->file);
    }
    clear_runtime_stack(stack);
}

static void list_goroutines(void *state, const struct runtime_memory *memory, uint64_t sp)
{
    struct goroutine_listing listing = {memory, &(struct stopped_thread){sp, 0}, 1,
                                        .has_crashed = true};
    us_go_runtime.list_goroutines(state, &listing);
    for (size_t i = 0; i < listing.goroutines.count; i++) {
        const struct goroutine *goroutine = &listing.goroutines.items[i];
        use_string(goroutine->state);
        use_string(goroutine->wait_reason);
        use_string(goroutine->creator.function);
        use_string(goroutine->creator.file);
    }
    free(listing.goroutines.items);
}

/* The parts are the frames of a stack, the memory, and then the sections of the binary. */
void fuzz_goroutines(struct bytes input)
{
    struct cursor rest = cursor_over(input), frames = cursor_over(next_part(&rest));
    struct bytes memory = next_part(&rest);
    unspool_frame native[FRAMES];
    for (size_t i = 0; i < FRAMES; i++) {
        native[i] = (unspool_frame){cursor_u16(&frames), .kind = UNSPOOL_ADDRESS_RETURN};
        native[i].sp = cursor_u16(&frames);
    }
    struct copies copies;
    unspool_module *module = module_from_parts(cursor_rest(&rest), &copies);
    if (module) {
        void *state =
            us_go_runtime.open(&(struct runtime_image){module, 0, "go", {use_message, NULL}});
        struct runtime_stack stack = {{read_memory, read_memory, &memory},
                                      .is_sample = true,
                                      .native = native,
                                      .native_count = FRAMES,
                                      .end = UNSPOOL_END_OTHER_STACK};
        us_go_runtime.find_frames(state, &stack);
        check_frames(&stack);
        list_goroutines(state, &stack.memory, native->sp);
        us_go_runtime.name_goroutine_frames(state, &stack, true);
        check_frames(&stack);
        us_runtime_stack_free(&stack);
        us_go_runtime.close(state);
    }
    unspool_module_close(module);
    free_copies(&copies);
}
