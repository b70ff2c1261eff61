/* Any registers and any stack, over any code and tables. */
#include <stdlib.h>

#include "base/words.h"
#include "fuzz.h"

enum {
    STACK_ADDRESS = 0x70000000,
    STACK_SIZE = 512,
    REGISTERS = 33,
    MOST_FRAMES = 200,
};

static bool are_same(const unspool_frame *one, const unspool_frame *other)
{
    return one->address == other->address && one->sp == other->sp && one->kind == other->kind;
}

/* A walk must end, and agree with itself once its rules are cached. */
static void walk_twice(const unspool_snapshot *snapshot)
{
    unspool_walker_options options = {.size = sizeof options, .cache_entries = 64};
    unspool_walker *walker = unspool_walker_new(&options, NULL);
    unspool_frame cold[MOST_FRAMES], warm[MOST_FRAMES];
    unspool_end cold_end, warm_end;
    size_t count = unspool_walk(walker, snapshot, cold, MOST_FRAMES, &cold_end);
    if (unspool_walk(walker, snapshot, warm, MOST_FRAMES, &warm_end) != count ||
        cold_end != warm_end || cold_end == UNSPOOL_END_NONE)
        abort();
    for (size_t i = 0; i < count; i++) {
        if (!are_same(&cold[i], &warm[i]))
            abort();
    }
    unspool_walker_free(walker);
}

/* As a dump has the code around a pc. Here it is the stack's bytes, over and over. */
static bool read_code(void *stack, uint64_t address, void *out, size_t size)
{
    struct cursor code = cursor_at((struct bytes){stack, STACK_SIZE}, address % STACK_SIZE);
    cursor_copy(&code, out, size);
    return address < STACK_ADDRESS && !code.failed;
}

/*
 * The input is the known registers' mask, their values and the stack, and then a symbol file or a
 * module's parts.
 */
void fuzz_walker(struct bytes input)
{
    struct cursor cursor = cursor_over(input);
    unspool_registers registers = {.known = cursor_u64(&cursor)};
    for (size_t i = 0; i < REGISTERS; i++)
        registers.value[i] = cursor_u64(&cursor);
    struct bytes stack = cursor_bytes(&cursor, STACK_SIZE);
    if (cursor.failed)
        return;

    struct copies copies = {0};
    struct bytes rest = cursor_rest(&cursor);
    unspool_module *symbol_file =
        bytes_begin_with(rest, "MODULE")
            ? unspool_module_from_image("input", rest.data, rest.size, NULL, NULL)
            : NULL;
    unspool_mapping mapping = {
        .size = sizeof mapping,
        .start = 0x1000,
        .end = 1 << 30,
        .file_offset = 0x1000,
        .module = symbol_file ? symbol_file : module_from_parts(rest, &copies),
    };
    unspool_space *space = unspool_space_new(NULL);
    unspool_space_map(space, &mapping, NULL);
    uint8_t *own_stack = memcpy(malloc(STACK_SIZE), stack.data, STACK_SIZE);
    walk_twice(&(unspool_snapshot){
        .size = sizeof(unspool_snapshot),
        .arch = unspool_module_arch(mapping.module),
        .space = space,
        .registers = &registers,
        .stack = own_stack,
        .stack_size = STACK_SIZE,
        .stack_address = STACK_ADDRESS,
        .read = symbol_file ? read_code : NULL,
        .read_context = own_stack,
    });
    free(own_stack);
    unspool_space_free(space);
    unspool_module_close(mapping.module);
    free_copies(&copies);
}
