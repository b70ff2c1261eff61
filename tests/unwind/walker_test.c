/* The walker's public API, on tables and stacks that are written out here. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <unspool/code.h>

#include "base/text.h"
#include "profile/splice.h"
#include "self/shared_steps.h"
#include "unwind/lookup.h"
#include "unwind/space.h"

enum {
    TEXT = 0x1000,
    FUNCTION_SIZE = 0x10,
    STACK = 0x8000,
    /* The functions, each with one row. */
    PLAIN = TEXT,
    ROOT = TEXT + 0x10,
    PUSHES_RBX = TEXT + 0x20,
    CFA_IN_RBX = TEXT + 0x30,
    CFA_IN_MEMORY = TEXT + 0x40,
    STANDS_STILL = TEXT + 0x50,
    LOOPS_FOREVER = TEXT + 0x60,
    DAMAGED = TEXT + 0x70,
    NO_TABLE = TEXT + 0x80,
    SIGNAL_RETURN = TEXT + 0x90,
    JIT = 0x5000,
    FAR_STACK = 0x800000,
};

static struct text table;
static unspool_space *space;
static unspool_walker *walker;
static unspool_frame frames[8];
static unspool_end end;

static void add_entry(const void *head, size_t head_size, const char *instructions, size_t size)
{
    uint32_t length = (uint32_t)(head_size + size);
    text_add(&table, &length, sizeof length);
    text_add(&table, head, head_size);
    text_add(&table, instructions, size);
}

static void add_fde(uint32_t start, const char *instructions, size_t size)
{
    add_entry((uint32_t[]){0, start, 0, FUNCTION_SIZE, 0}, 20, instructions, size);
}

#define FDE(start, instructions) add_fde(start, instructions, sizeof(instructions) - 1)

static void map_module(void)
{
    static uint8_t traps[0x100];
    memset(traps, 0xcc, sizeof traps);
    traps[ROOT - TEXT - 5] = 0xe8; /* PLAIN ends with a call. */
    unspool_section sections[] = {{".text", TEXT, traps, sizeof traps},
                                  {".debug_frame", 0, table.data, table.size}};
    unspool_module *module =
        unspool_module_from_sections("made", UNSPOOL_ARCH_X86_64, sections, 2, NULL, NULL);
    unspool_mapping mapping = {sizeof mapping, TEXT, TEXT + sizeof traps, TEXT, module, "tag"};
    assert_true(module && unspool_space_map(space, &mapping, NULL));
    unspool_module_close(module);
}

static int set_up(__attribute__((unused)) void **state)
{
    /* cfa=rsp+8 ra=[cfa-8] */
    add_entry("\xff\xff\xff\xff\x01\x00\x01\x78\x10", 9, "\x0c\x07\x08\x90\x01", 5);
    FDE(PLAIN, "");
    FDE(ROOT, "\x07\x10");
    FDE(PUSHES_RBX, "\x0e\x10\x83\x02");
    FDE(CFA_IN_RBX, "\x0c\x03\x08");
    FDE(CFA_IN_MEMORY, "\x0f\x03\x77\x00\x06");
    FDE(STANDS_STILL, "\x0e\x00\x90\x00");
    FDE(LOOPS_FOREVER, "\x0f\x03\x2f\xfd\xff");
    FDE(DAMAGED, "\x0b");
    /* A CIE for signal frames, with rsp=[rsp] ra=[rsp+8], and its one FDE. */
    uint32_t signal_cie = (uint32_t)table.size;
    add_entry("\xff\xff\xff\xff\x01S\x00\x01\x78\x10", 10,
              "\x0f\x03\x77\x00\x06\x10\x10\x02\x77\x08", 10);
    add_entry((uint32_t[]){signal_cie, SIGNAL_RETURN, 0, FUNCTION_SIZE, 0}, 20, "", 0);
    space = unspool_space_new(NULL);
    walker = unspool_walker_new(NULL, NULL);
    map_module();
    return !unspool_space_map(
        space, &(unspool_mapping){sizeof(unspool_mapping), JIT, JIT + 0x100, 0, NULL, NULL}, NULL);
}

static int tear_down(__attribute__((unused)) void **state)
{
    unspool_walker_free(walker);
    unspool_space_free(space);
    us_text_free(&table);
    return 0;
}

static size_t walk(uint64_t pc, uint64_t fp, const uint64_t *stack, size_t size)
{
    unspool_registers registers = {
        1 << UNSPOOL_X86_64_RIP | 1 << UNSPOOL_X86_64_RSP | 1 << UNSPOOL_X86_64_RBP,
        {[UNSPOOL_X86_64_RIP] = pc, [UNSPOOL_X86_64_RSP] = STACK, [UNSPOOL_X86_64_RBP] = fp}};
    unspool_snapshot snapshot = {
        sizeof snapshot,       UNSPOOL_ARCH_X86_64, space, &registers, stack, size,
        .stack_address = STACK};
    /* The second walk is served by the cache. */
    size_t count = unspool_walk(walker, &snapshot, frames, COUNT_OF(frames), &end);
    unspool_end first_end = end;
    assert_int_equal(unspool_walk(walker, &snapshot, frames, COUNT_OF(frames), &end), count);
    assert_int_equal(end, first_end);
    return count;
}

#define WALK(pc, fp, ...) walk(pc, fp, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define EXPECT(count, reason, walked)                \
    do {                                             \
        assert_int_equal(walked, count);             \
        assert_int_equal(end, UNSPOOL_END_##reason); \
    } while (0)

TEST(frames_say_how_they_were_found)
{
    EXPECT(3, ROOT, WALK(PLAIN, 0, PLAIN + 4, ROOT + 4));
    unspool_frame caller = {
        PLAIN + 4, STACK + 8, frames[0].tag, UNSPOOL_ADDRESS_RETURN, UNSPOOL_METHOD_DEBUG_FRAME,
        {0}};
    /* On 32-bit Arm the struct ends in padding, which may hold anything. */
    assert_memory_equal(&frames[1], &caller,
                        offsetof(unspool_frame, reserved) + sizeof caller.reserved);
    assert_string_equal(frames[0].tag, "tag");
    assert_int_equal(frames[0].method, UNSPOOL_METHOD_REGISTERS);

    unspool_walker_stats stats = {.size = sizeof stats};
    unspool_walker_get_stats(walker, &stats);
    assert_int_equal(stats.cache_misses, 3);
    assert_int_equal(stats.cache_hits, 3);
}

TEST(a_signal_from_generated_code_on_a_stack_that_was_not_copied)
{
    EXPECT(2, OTHER_STACK, WALK(SIGNAL_RETURN, FAR_STACK, FAR_STACK, JIT + 4));
    EXPECT(2, OTHER_STACK, WALK(SIGNAL_RETURN, 1, FAR_STACK, JIT + 4));
    EXPECT(2, OTHER_STACK, WALK(SIGNAL_RETURN, 0, FAR_STACK, JIT + 4));
    /* On the same stack, it is the rule that is missing. */
    EXPECT(2, NO_RULE, WALK(SIGNAL_RETURN, FAR_STACK, STACK + 16, JIT + 4, 0));
}

static uint64_t misses_at_many_addresses(void)
{
    unspool_walker_stats before = {.size = sizeof before}, after = before;
    unspool_walker_get_stats(walker, &before);
    for (uint64_t i = 0; i < 50000; i++)
        EXPECT(1, NO_RULE, walk(0x100000 + 4 * i, 0, NULL, 0));
    unspool_walker_get_stats(walker, &after);
    return after.cache_misses - before.cache_misses;
}

TEST(a_cache_keeps_its_rules_as_it_grows)
{
    assert_int_equal(misses_at_many_addresses(), 50000);
    assert_int_equal(misses_at_many_addresses(), 0);
}

TEST(one_address_has_two_rules_as_a_pc_and_as_a_return_address)
{
    EXPECT(1, ROOT, WALK(ROOT, 0, 0));
    EXPECT(3, ROOT, WALK(PLAIN, 0, ROOT, ROOT + 1));
}

TEST(each_end_has_its_reason)
{
    const uint64_t again = PLAIN + 1;
    EXPECT(2, STACK_COPY, WALK(PLAIN, 0, again));
    EXPECT(2, NO_RULE, WALK(PLAIN, 0, NO_TABLE + 1, 0));
    EXPECT(1, BAD_DATA, WALK(PLAIN, 0, 0));
    EXPECT(1, BAD_DATA, WALK(DAMAGED, 0, again));
    EXPECT(1, BAD_DATA, WALK(LOOPS_FOREVER, 0, again));
    EXPECT(1, NO_PROGRESS, WALK(STANDS_STILL + 1, 0, STANDS_STILL + 1));
    EXPECT(8, DEPTH_LIMIT, WALK(PLAIN, 0, again, again, again, again, again, again, again, again));
}

TEST(a_samples_bad_bytes_are_not_remembered)
{
    EXPECT(1, STACK_COPY, WALK(CFA_IN_MEMORY, 0, 0x99990000));
    EXPECT(2, ROOT, WALK(CFA_IN_MEMORY, 0, STACK + 24, 0, ROOT + 1));
}

TEST(a_register_that_the_fast_tier_skipped_is_recovered)
{
    EXPECT(4, ROOT, WALK(PLAIN, 0, PUSHES_RBX + 1, STACK + 32, CFA_IN_RBX + 1, 0, ROOT + 1));
    EXPECT(2, NO_RULE, WALK(PLAIN, 0, CFA_IN_RBX + 1, ROOT + 1));
}

TEST(frame_pointers_are_checked_and_labelled)
{
    EXPECT(3, NO_RULE, WALK(JIT, STACK, STACK + 16, JIT + 8, 0, JIT + 9));
    assert_int_equal(frames[1].method, UNSPOOL_METHOD_FRAME_POINTER);
    EXPECT(2, NO_PROGRESS, WALK(JIT, STACK, STACK, JIT + 8)); /* It points to itself. */
    EXPECT(1, NO_RULE, WALK(JIT, STACK, 0, ROOT + 8));        /* No call precedes that. */
}

static size_t splice(size_t count, const uint64_t *chain, size_t size)
{
    return us_splice_chain(walker, (struct bytes){(const uint8_t *)chain, size}, frames, count,
                           COUNT_OF(frames), &end);
}

#define SPLICE(count, ...) \
    splice(count, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

TEST(the_kernels_chain_continues_a_walk_only_where_it_can_be_trusted)
{
    EXPECT(2, STACK_COPY, WALK(JIT, STACK, STACK + 64, JIT + 8));
    EXPECT(2, STACK_COPY, SPLICE(2, JIT, JIT + 9, ROOT + 1));            /* They disagree. */
    EXPECT(3, STACK_COPY, SPLICE(2, JIT, JIT + 8, PLAIN + 1, ROOT + 1)); /* PLAIN keeps no chain. */
    EXPECT(4, ROOT, SPLICE(2, JIT, JIT + 8, JIT + 12, ROOT + 1));
    assert_int_equal(frames[3].method, UNSPOOL_METHOD_FRAME_POINTER);
}

TEST(a_walk_that_cannot_begin_blames_no_table)
{
    unspool_snapshot snapshot = {sizeof snapshot, UNSPOOL_ARCH_X86_64, space,
                                 &(unspool_registers){0}, .stack = NULL};
    EXPECT(0, UNAVAILABLE, unspool_walk(walker, &snapshot, frames, COUNT_OF(frames), &end));
}

TEST(generated_code_is_named_by_its_lines)
{
    unspool_code_line lines[] = {{8, 2, "a.js", "inner"}, {0, 1, "a.js", NULL}}, found;
    unspool_code code = {sizeof code, JIT, JIT + 16, "outer", lines, .line_count = 2};
    assert_true(unspool_space_add_code(space, &code, NULL));
    assert_true(unspool_space_find_code(space, JIT + 7, &found));
    assert_string_equal(found.function, "outer");
    assert_true(unspool_space_find_code(space, JIT + 8, &found));
    assert_string_equal(found.function, "inner");
    assert_int_equal(found.line, 2);
    assert_true(unspool_space_remove_code(space, JIT, JIT + 16, NULL));
    assert_false(unspool_space_find_code(space, JIT + 8, &found));
}

TEST(a_quick_step_does_not_pass_for_a_neighbours_with_another_base)
{
    uint32_t from_sp = quick_salt(0, UNSPOOL_METHOD_EH_FRAME, STEP_FROM_SP),
             from_fp = quick_salt(0, UNSPOOL_METHOD_EH_FRAME, STEP_FROM_FP);
    for (uint64_t address = TEXT; address < TEXT + 4096; address++) {
        uint64_t entry = (uint64_t)(salt_of_quick_step(0, address) ^ from_sp) << 32;
        assert_int_equal(salt_of_quick_step(entry, address), from_sp);
        for (uint64_t near = address - 16; near < address + 16; near++)
            assert_int_not_equal(salt_of_quick_step(entry, near), from_fp);
    }
}

TEST(a_removed_module_leaves_no_rule_behind)
{
    EXPECT(2, ROOT, WALK(PLAIN, 0, ROOT + 1));
    assert_true(unspool_space_unmap(space, ROOT, ROOT + FUNCTION_SIZE, NULL));
    EXPECT(1, BAD_DATA, WALK(PLAIN, 0, ROOT + 1));
    map_module();
    EXPECT(2, ROOT, WALK(PLAIN, 0, ROOT + 1));
}

TEST(a_modules_mappings_share_its_rules_but_not_their_tags)
{
    enum {
        BIAS = 0x2000
    };
    uint64_t link_address;
    unspool_module *module = unspool_space_find(space, TEXT, &link_address);
    unspool_mapping again = {sizeof again, TEXT + BIAS, TEXT + BIAS + 0x100, TEXT, module, "again"};
    EXPECT(3, ROOT, WALK(PLAIN, 0, PLAIN + 4, ROOT + 4));
    assert_true(unspool_space_map(space, &again, NULL));
    EXPECT(3, ROOT, WALK(PLAIN + BIAS, 0, PLAIN + 4, ROOT + 4 + BIAS));
    assert_string_equal(frames[0].tag, "again");
    assert_string_equal(frames[1].tag, "tag");
    assert_string_equal(frames[2].tag, "again");

    unspool_walker_stats stats = {.size = sizeof stats};
    unspool_walker_get_stats(walker, &stats);
    assert_int_equal(stats.cache_misses, 3);
}

static size_t walk_as_x86(uint64_t pc)
{
    unspool_registers registers = {1 << UNSPOOL_X86_EIP | 1 << UNSPOOL_X86_ESP,
                                   {[UNSPOOL_X86_EIP] = pc, [UNSPOOL_X86_ESP] = STACK}};
    const uint64_t stack[] = {0, ROOT + 4};
    unspool_snapshot snapshot = {sizeof snapshot, UNSPOOL_ARCH_X86,      space, &registers, stack,
                                 sizeof stack,    .stack_address = STACK};
    return unspool_walk(walker, &snapshot, frames, COUNT_OF(frames), &end);
}

static void walk_as_both_in_turn(void)
{
    for (int turn = 0; turn < 2; turn++) {
        EXPECT(1, NO_RULE, walk_as_x86(PUSHES_RBX));
        EXPECT(2, ROOT, WALK(PUSHES_RBX, 0, 0, ROOT + 4));
    }
}

TEST(a_walk_of_another_architecture_neither_uses_nor_spoils_a_modules_rules)
{
    walk_as_both_in_turn();
    /* With generated code inside it, a module's entries go by run-time address. */
    unspool_code code = {sizeof code, NO_TABLE, NO_TABLE + FUNCTION_SIZE, "over", .tag = "code"};
    assert_true(unspool_space_add_code(space, &code, NULL));
    walk_as_both_in_turn();
}

TEST(a_row_keeps_no_flag_of_the_one_that_it_replaces)
{
    uint64_t link_address;
    unspool_module *module = unspool_space_find(space, PLAIN, &link_address);
    struct row fresh, reused;
    memset(&fresh, 0, sizeof fresh);
    memset(&reused, true, sizeof reused);
    assert_int_equal(us_find_table_row(module, link_address, &fresh), LOOKUP_FOUND);
    assert_int_equal(us_find_table_row(module, link_address, &reused), LOOKUP_FOUND);
    assert_false(reused.has_left_stack);
    assert_memory_equal(&fresh, &reused, sizeof fresh);
}

TEST(generated_code_hides_the_rules_of_a_module_under_it)
{
    unspool_code code = {sizeof code, ROOT, ROOT + FUNCTION_SIZE, "over", .tag = "code"};
    EXPECT(2, ROOT, WALK(PLAIN, 0, ROOT + 1));
    assert_true(unspool_space_add_code(space, &code, NULL));
    EXPECT(2, NO_RULE, WALK(PLAIN, 0, ROOT + 1));
    assert_string_equal(frames[0].tag, "tag");
    assert_string_equal(frames[1].tag, "code");
    assert_true(unspool_space_remove_code(space, ROOT, ROOT + FUNCTION_SIZE, NULL));
    EXPECT(2, ROOT, WALK(PLAIN, 0, ROOT + 1));
}

TEST(every_function_of_a_large_table_is_found)
{
    enum {
        COUNT = 5000,
        FIRST = 0x100000,
    };
    /* Roots and damaged entries alternate, crowded in some places and far apart in others. */
    static uint32_t starts[COUNT + 1] = {FIRST};
    for (size_t i = 0; i < COUNT; i++) {
        add_fde(starts[i], i % 2 ? "\x0b\x00" : "\x07\x10", 2);
        starts[i + 1] = starts[i] + FUNCTION_SIZE * (random_below(100) ? 1U : 500U);
    }
    unspool_section sections[] = {{".text", FIRST, NULL, starts[COUNT] - FIRST},
                                  {".debug_frame", 0, table.data, table.size}};
    sections[0].data = calloc(1, sections[0].data_size);
    unspool_module *module =
        unspool_module_from_sections("large", UNSPOOL_ARCH_X86_64, sections, 2, NULL, NULL);
    unspool_mapping mapping = {sizeof mapping, FIRST, starts[COUNT], FIRST, module, NULL};
    assert_true(module && unspool_space_map(space, &mapping, NULL));
    for (size_t i = 0; i < COUNT; i++) {
        for (uint32_t offset = 0; offset < FUNCTION_SIZE; offset += FUNCTION_SIZE - 1) {
            assert_int_equal(walk(starts[i] + offset, 0, NULL, 0), 1);
            assert_int_equal(end, i % 2 ? UNSPOOL_END_BAD_DATA : UNSPOOL_END_ROOT);
        }
    }
    unspool_module_close(module);
    free((void *)sections[0].data);
}

TEST(spaces_and_their_copies_behave_like_arrays)
{
    enum {
        PAGES = 64,
        COPIES = 4
    };
    static char tags[2000];
    static const void *models[COPIES][PAGES];
    unspool_space *copies[COPIES];
    for (size_t i = 0; i < COPIES; i++)
        copies[i] = unspool_space_new(NULL);
    for (size_t step = 0; step < sizeof tags; step++) {
        size_t one = random_below(COPIES), other = random_below(COPIES),
               start = random_below(PAGES);
        unspool_mapping mapping = {sizeof mapping, start,
                                   start + 1 + random_below(MIN(PAGES - start, 9)),
                                   .tag = random_below(4) ? &tags[step] : NULL};
        assert_true(mapping.tag ? unspool_space_map(copies[one], &mapping, NULL)
                                : unspool_space_unmap(copies[one], start, mapping.end, NULL));
        for (size_t page = start; page < mapping.end; page++)
            models[one][page] = mapping.tag;
        if (one != other && !random_below(10)) {
            unspool_space_free(copies[other]);
            copies[other] = unspool_space_copy(copies[one], NULL);
            memcpy(models[other], models[one], sizeof models[one]);
        }
        for (size_t page = 0; page < PAGES; page++) {
            const struct region *region = us_space_region(copies[other], page);
            assert_ptr_equal(region ? region->tag : NULL, models[other][page]);
        }
    }
    for (size_t i = 0; i < COPIES; i++)
        unspool_space_free(copies[i]);
}

int main(void)
{
#define WITH_MODULE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_MODULE(frames_say_how_they_were_found),
        WITH_MODULE(one_address_has_two_rules_as_a_pc_and_as_a_return_address),
        WITH_MODULE(a_cache_keeps_its_rules_as_it_grows),
        WITH_MODULE(each_end_has_its_reason),
        WITH_MODULE(a_signal_from_generated_code_on_a_stack_that_was_not_copied),
        WITH_MODULE(a_samples_bad_bytes_are_not_remembered),
        WITH_MODULE(a_register_that_the_fast_tier_skipped_is_recovered),
        WITH_MODULE(frame_pointers_are_checked_and_labelled),
        WITH_MODULE(the_kernels_chain_continues_a_walk_only_where_it_can_be_trusted),
        WITH_MODULE(a_walk_that_cannot_begin_blames_no_table),
        WITH_MODULE(generated_code_is_named_by_its_lines),
        WITH_MODULE(a_quick_step_does_not_pass_for_a_neighbours_with_another_base),
        WITH_MODULE(a_removed_module_leaves_no_rule_behind),
        WITH_MODULE(a_modules_mappings_share_its_rules_but_not_their_tags),
        WITH_MODULE(a_walk_of_another_architecture_neither_uses_nor_spoils_a_modules_rules),
        WITH_MODULE(a_row_keeps_no_flag_of_the_one_that_it_replaces),
        WITH_MODULE(generated_code_hides_the_rules_of_a_module_under_it),
        WITH_MODULE(every_function_of_a_large_table_is_found),
        cmocka_unit_test(spaces_and_their_copies_behave_like_arrays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
