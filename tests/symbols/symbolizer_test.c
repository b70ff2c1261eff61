/* The symbolizer's public API, on this program's own debug info. */
#include "unit.h"

#include <stdlib.h>
#include <unspool/symbolize.h>

#include "base/compiler.h"
#include "base/spans.h"

enum {
    EVERYTHING = UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS,
    COUNT = 3000,
};

static void assert_same(const unspool_source_info *a, const unspool_source_info *b)
{
    assert_ptr_equal(a->symbol, b->symbol);
    assert_int_equal(a->miss, b->miss);
    assert_int_equal(a->frame_count, b->frame_count);
    assert_memory_equal(a->frames, b->frames, a->frame_count * sizeof *a->frames);
}

TEST(every_way_of_asking_gives_the_same_answer)
{
    unspool_module *module = unspool_module_open("/proc/self/exe", NULL, NULL);
    unspool_section text;
    assert_true(unspool_module_section(module, ".text", &text));
    unspool_symbolizer_options options = {.size = sizeof options, .jobs = 3};
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, &options, NULL);
    unspool_module_close(module);

    /* They mostly rise, by small steps and large ones. */
    static uint64_t addresses[COUNT];
    for (size_t i = 0, offset = 0; i < COUNT; i++) {
        offset = (offset + random_below(random_below(20) ? 12 : text.data_size)) % text.data_size;
        addresses[i] = text.link_address + offset;
    }
    unspool_symbol_batch *batch =
        unspool_symbolize_batch(symbolizer, addresses, COUNT, EVERYTHING, NULL);
    unspool_symbol_cursor *cursor = unspool_symbol_cursor_new(symbolizer, NULL);
    size_t inlined = 0;
    for (size_t i = 0; i < COUNT; i++) {
        unspool_source_frame frames[32], other_frames[32];
        unspool_source_info info, other;
        unspool_symbolize(symbolizer, addresses[i], EVERYTHING, frames, 32, &info);
        unspool_symbol_cursor_seek(cursor, addresses[i], EVERYTHING, other_frames, 32, &other);
        assert_same(&info, &other);
        assert_same(&info, unspool_symbol_batch_at(batch, i));
        if (info.frame_count < 2)
            continue;
        inlined++;
        unspool_symbolize(symbolizer, addresses[i], EVERYTHING, other_frames, 1, &other);
        assert_memory_equal(other_frames, &frames[info.frame_count - 1], sizeof *frames);
        unspool_symbolize(symbolizer, addresses[i], UNSPOOL_WANT_LINES, other_frames, 32, &other);
        assert_int_equal(other.frame_count, 1);
        assert_int_equal(other_frames[0].line, frames[0].line);
    }
    assert_true(inlined > 100);
    assert_null(unspool_symbol_batch_at(batch, COUNT));
    unspool_symbol_cursor_free(cursor);
    unspool_symbol_batch_free(batch);
    unspool_symbolizer_free(symbolizer);
}

TEST(overlapping_spans_behave_like_an_array)
{
    for (int round = 0; round < 200; round++) {
        uint32_t model[200];
        memset(model, 0xff, sizeof model);
        struct span_list list = {0};
        bool lowest_wins = round % 2;
        for (uint32_t value = 0; value < (uint32_t)round % 50; value++) {
            uint64_t start = random_below(150), end = start + random_below(50);
            assert_true(vec_push(&list.spans, (struct span){start, end, value}));
            for (uint64_t i = start; i < end; i++)
                model[i] = lowest_wins ? MIN(model[i], value) : value;
        }
        struct span_map map;
        assert_true(
            us_span_map_build(&map, &list, lowest_wins ? LOWEST_VALUE_WINS : HIGHEST_VALUE_WINS));
        for (size_t i = 0, hint = 0; i < 300; i++) {
            size_t address = i < COUNT_OF(model) ? i : random_below(COUNT_OF(model));
            assert_int_equal(span_map_find(&map, address, &hint), model[address]);
        }
        free(map.edges);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_asking_gives_the_same_answer),
        cmocka_unit_test(overlapping_spans_behave_like_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
