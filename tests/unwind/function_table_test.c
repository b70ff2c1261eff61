/* Windows' function tables for generated code, through the public API. */
#include "unit.h"

#include <string.h>
#include <unspool/code.h>

enum {
    BASE = 0x400000,
    STACK = 0x8000,
    /* On x86-64, from the base. */
    SAVES_RBX = 0x00,
    FRAME_IN_RBX = 0x20,
    HANDLER = 0x30,
    LEAF = 0x40,
    CODE_END = 0x50,
    SAVES_RBX_INFO = 0x50,
    FRAME_IN_RBX_INFO = 0x58,
    HANDLER_INFO = 0x60,
    IMAGE_SIZE = 0x68,
    /* Within SAVES_RBX. */
    JUMP = SAVES_RBX + 9,
    POP = SAVES_RBX + 15,
    RETURN = SAVES_RBX + 16,
    AFTER_CALL = FRAME_IN_RBX + 6,
};

static const struct {
    char saves_rbx[0x20], frame_in_rbx[0x10], handler[0x10], leaf[0x10];
    char saves_rbx_info[8], frame_in_rbx_info[8], handler_info[8];
} sound_image = {
    /* push rbx; sub rsp, 16; mov rax, [rdx + 0x58]; jmp to the next; add rsp, 16; pop rbx; ret */
    .saves_rbx = "\x53\x48\x83\xec\x10\x48\x8b\x42\x58\xeb\x00\x48\x83\xc4\x10\x5b\xc3",
    /* push rbx; mov rbx, rsp; call rax; nop */
    .frame_in_rbx = "\x53\x48\x89\xe3\xff\xd0\x90",
    .handler = "\x90",
    .leaf = "\x90\xc3",
    .saves_rbx_info = {1, 5, 2, 0, 5, 0x12, 1, 0x30},
    .frame_in_rbx_info = {1, 4, 2, 3, 4, 0x03, 1, 0x30},
    .handler_info = {1, 0, 1, 0, 0, 0x1a}, /* A machine frame, with an error code. */
};

static const uint32_t unsorted_table[][3] = {
    {HANDLER, HANDLER + 1, HANDLER_INFO},
    {SAVES_RBX, RETURN + 1, SAVES_RBX_INFO},
    {FRAME_IN_RBX, AFTER_CALL + 1, FRAME_IN_RBX_INFO},
};

static uint8_t image[IMAGE_SIZE];
static size_t first_readable;
static unspool_code code;
static unspool_space *space;
static unspool_walker *walker;
static unspool_frame frames[8];
static unspool_end end;

static bool read_image(void *context, uint64_t address, void *out, size_t size)
{
    uint64_t offset = address - BASE;
    if (offset < first_readable || offset > IMAGE_SIZE || size > IMAGE_SIZE - offset)
        return false;
    memcpy(out, (const uint8_t *)context + offset, size);
    return true;
}

static int set_up(__attribute__((unused)) void **state)
{
    memcpy(image, &sound_image, sizeof image);
    first_readable = 0;
    code = (unspool_code){sizeof code,
                          BASE,
                          BASE + CODE_END,
                          .context = image,
                          .function_table = unsorted_table,
                          .function_count = 3,
                          .function_table_base = BASE,
                          .arch = UNSPOOL_ARCH_X86_64,
                          .read = read_image};
    space = unspool_space_new(NULL);
    walker = unspool_walker_new(NULL, NULL);
    return !space || !walker || !unspool_space_add_code(space, &code, NULL);
}

static int tear_down(__attribute__((unused)) void **state)
{
    unspool_walker_free(walker);
    unspool_space_free(space);
    return 0;
}

/* Each of these stacks has sixteen words. */
static size_t walk(uint64_t pc, size_t sp_index, const uint64_t *stack)
{
    bool is_x86_64 = code.arch == UNSPOOL_ARCH_X86_64;
    unspool_registers registers = {.known = UINT64_MAX};
    registers.value[is_x86_64 ? UNSPOOL_X86_64_RIP : UNSPOOL_AARCH64_PC] = BASE + pc;
    registers.value[is_x86_64 ? UNSPOOL_X86_64_RSP : UNSPOOL_AARCH64_SP] = STACK + 8 * sp_index;
    unspool_snapshot snapshot = {
        sizeof snapshot, code.arch,          space, &registers,
        stack,           16 * sizeof *stack, STACK, .address_mask = UINT32_MAX};
    return unspool_walk(walker, &snapshot, frames, sizeof frames / sizeof *frames, &end);
}

static void assert_caller(size_t depth, uint64_t offset, size_t sp_index, unspool_address_kind kind)
{
    assert_int_equal(frames[depth].address, BASE + offset);
    assert_int_equal(frames[depth].sp, STACK + 8 * sp_index);
    assert_int_equal(frames[depth].kind, kind);
    assert_int_equal(frames[depth].method, UNSPOOL_METHOD_PDATA);
}

static const uint64_t two_callers[16] = {
    [2] = STACK + 8 * 6, /* rbx */
    [3] = BASE + AFTER_CALL,
    [7] = BASE + LEAF + 1,
};

TEST(a_jump_within_the_function_is_no_epilogue)
{
    assert_int_equal(walk(JUMP, 0, two_callers), 3);
    assert_caller(1, AFTER_CALL, 4, UNSPOOL_ADDRESS_RETURN);
    assert_caller(2, LEAF + 1, 8, UNSPOOL_ADDRESS_RETURN);
    assert_int_equal(end, UNSPOOL_END_NO_RULE); /* A leaf calls nothing. */
}

TEST(an_epilogue_is_followed)
{
    assert_int_equal(walk(POP, 2, two_callers), 3);
    assert_caller(1, AFTER_CALL, 4, UNSPOOL_ADDRESS_RETURN);
    assert_caller(2, LEAF + 1, 8, UNSPOOL_ADDRESS_RETURN);
}

TEST(a_machine_frame_leads_to_an_interrupted_leaf)
{
    static const uint64_t stack[16] = {
        [1] = BASE + LEAF, [4] = STACK + 8 * 9, [9] = BASE + AFTER_CALL};
    assert_int_equal(walk(HANDLER, 0, stack), 3);
    assert_caller(1, LEAF, 9, UNSPOOL_ADDRESS_PC);
    assert_caller(2, AFTER_CALL, 10, UNSPOOL_ADDRESS_RETURN);
}

TEST(without_the_code_a_pc_has_no_rule)
{
    first_readable = CODE_END;
    assert_int_equal(walk(POP, 2, two_callers), 1);
    assert_int_equal(end, UNSPOOL_END_NO_RULE);
}

TEST(a_new_table_replaces_cached_rules)
{
    assert_int_equal(walk(JUMP, 0, two_callers), 3);
    image[SAVES_RBX_INFO] = 0; /* There is no such version. */
    assert_true(unspool_space_add_code(space, &code, NULL));
    assert_int_equal(walk(JUMP, 0, two_callers), 1);
    assert_int_equal(end, UNSPOOL_END_BAD_DATA);
}

TEST(packed_data_needs_no_memory)
{
    /* Eight instructions, which sign lr and save it with fp in a frame of 32 bytes. */
    static const uint32_t table[] = {0, 1 | 8 << 2 | 2 << 21 | 2 << 23};
    static const uint64_t stack[16] = {[1] = 0x5a5a000000000000 + BASE + LEAF};
    code.function_table = table;
    code.function_count = 1;
    code.arch = UNSPOOL_ARCH_AARCH64;
    first_readable = IMAGE_SIZE;
    assert_true(unspool_space_add_code(space, &code, NULL));
    assert_int_equal(walk(8, 0, stack), 2);
    assert_caller(1, LEAF, 4, UNSPOOL_ADDRESS_RETURN);
}

TEST(an_incomplete_table_is_refused)
{
    unspool_code wrong[] = {code, code, code, code};
    wrong[0].read = NULL;
    wrong[1].function_table = NULL;
    wrong[2].arch = UNSPOOL_ARCH_X86;
    wrong[3].function_count = SIZE_MAX;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        unspool_error error;
        assert_false(unspool_space_add_code(space, &wrong[i], &error));
        assert_int_equal(error.status, UNSPOOL_ERROR_ARGUMENT);
    }
}

TEST(any_bytes_are_safe)
{
    uint32_t table[3][3];
    code.function_table = table;
    size_t callers = 0;
    for (int round = 0; round < 20000; round++) {
        memcpy(image, &sound_image, sizeof image);
        memcpy(table, unsorted_table, sizeof table);
        for (size_t changes = random_below(40); changes; changes--)
            image[random_below(IMAGE_SIZE)] = (uint8_t)random_below(256);
        table[random_below(3)][random_below(3)] =
            (uint32_t)random_below(round % 3 ? IMAGE_SIZE : UINT32_MAX);
        code.arch = round % 2 ? UNSPOOL_ARCH_X86_64 : UNSPOOL_ARCH_AARCH64;
        assert_true(unspool_space_add_code(space, &code, NULL));
        callers += walk(random_below(CODE_END), random_below(4), two_callers) - 1;
        assert_int_not_equal(end, UNSPOOL_END_NONE);
    }
    assert_true(callers > 100);
}

#define WITH_SPACE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SPACE(a_jump_within_the_function_is_no_epilogue),
        WITH_SPACE(an_epilogue_is_followed),
        WITH_SPACE(a_machine_frame_leads_to_an_interrupted_leaf),
        WITH_SPACE(without_the_code_a_pc_has_no_rule),
        WITH_SPACE(a_new_table_replaces_cached_rules),
        WITH_SPACE(packed_data_needs_no_memory),
        WITH_SPACE(an_incomplete_table_is_refused),
        WITH_SPACE(any_bytes_are_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
