/* Any registers, in a JVM with any memory, which changes between samples. */
#include <stdlib.h>

#include "fuzz.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/jvm.h"

enum {
    ORIGIN = 0x1000, /* Of the memory. */
    REGISTERS = 17,
    MOST_SAMPLES = 12,
    MOST_FRAMES = 64,
    MILLISECOND = 1000000,
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct cursor cursor = cursor_at(*(const struct bytes *)context, address - ORIGIN);
    cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static void check_frames(const struct runtime_stack *stack, size_t native_count)
{
    uint32_t index = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        const struct language_frame *frame = &stack->frames.items[i];
        if (!frame->function || frame->native_index < index || frame->native_index >= native_count)
            abort();
        index = frame->native_index;
        use_string(frame->function);
        use_string(frame->file);
    }
}

/* A sample is its time, its delay, a byte to change and its place, and then the registers. */
static void walk_samples(struct jvm *jvm, struct cursor samples, uint8_t *data, size_t size)
{
    struct bytes memory = {data, size};
    unspool_space *space = unspool_space_new(NULL);
    unspool_space_map(space, &(unspool_mapping){sizeof(unspool_mapping), 1, .end = 1 << 20}, NULL);
    unspool_walker *walker =
        unspool_walker_new(&(unspool_walker_options){sizeof(unspool_walker_options), 64}, NULL);
    struct runtime_stack stack = {{NULL, read_memory, &memory}, space, .is_sample = true};
    for (int i = 0; i < MOST_SAMPLES && cursor_left(&samples); i++) {
        stack.time = (uint64_t)cursor_u16(&samples) * MILLISECOND;
        stack.time_now =
            MAX(stack.time_now, stack.time) + (uint64_t)cursor_u8(&samples) * MILLISECOND;
        uint8_t change = cursor_u8(&samples);
        size_t place = cursor_u16(&samples);
        if (place < size)
            data[place] ^= change;
        unspool_registers registers = {.known = (1 << REGISTERS) - 1};
        for (size_t number = 0; number < REGISTERS; number++)
            registers.value[number] = cursor_u16(&samples);
        unspool_snapshot snapshot = {
            sizeof snapshot,        UNSPOOL_ARCH_X86_64, space, &registers, data, size,
            .stack_address = ORIGIN};
        unspool_frame frames[MOST_FRAMES];
        unspool_end end;
        clear_runtime_stack(&stack);
        check_frames(&stack, us_hotspot_runtime.walk(jvm, &stack, walker, &snapshot, frames,
                                                     MOST_FRAMES, &end));
    }
    us_runtime_stack_free(&stack);
    unspool_walker_free(walker);
    unspool_space_free(space);
}

/* The parts are the samples and the memory, which begins with the exported variables. */
void fuzz_hotspot(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    struct bytes samples = next_part(&rest), memory = cursor_rest(&rest);
    if (!memory.size)
        return;
    struct jvm *jvm = calloc(1, sizeof *jvm);
    jvm->warner.warn = use_message;
    jvm->path = "libjvm.so";
    for (size_t i = 0; i < JVM_EXPORT_COUNT; i++)
        jvm->exports[i] = ORIGIN + i * JVM_WORD;
    jvm->stub_list = ORIGIN + JVM_EXPORT_COUNT * JVM_WORD;
    uint8_t *own = memcpy(malloc(memory.size), memory.data, memory.size);
    walk_samples(jvm, cursor_over(samples), own, memory.size);
    free(own);
    us_hotspot_runtime.close(jvm);
}
