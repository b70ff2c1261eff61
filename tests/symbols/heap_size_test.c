/*
 * What modules and symbolizers say that they hold, against what malloc says. The subject is this
 * program, or each file that is named on the command line.
 */
#include "unit.h"

#include <malloc.h>
#include <stdio.h>
#include <unspool/locate.h>

#include "base/map.h"
#include "symbols/symbolizer.h"
#include "unwind/lookup.h"

enum {
    EVERYTHING = UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS,
    ADDRESS_COUNT = 5000,
    /* Freed blocks that malloc keeps at hand still count as in use. */
    SLACK = 16 << 10,
};

static size_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void assert_near(const char *what, size_t counted, size_t measured)
{
    print_message("%s: counted %zu, measured %zu\n", what, counted, measured);
    /* A sanitizer has an allocator of its own, of which glibc knows nothing. */
    if (measured)
        assert_in_range(counted + SLACK, measured * 85 / 100, measured * 115 / 100 + 2 * SLACK);
}

static bool bracket(__attribute__((unused)) void *context, const char *name, char *buffer,
                    size_t size)
{
    return snprintf(buffer, size, "<%s>", name) > 0;
}

static uint64_t hash_in(uint64_t hash, const char *text)
{
    return hash_mix(hash + us_hash_bytes(bytes_of_string(text ? text : "")));
}

/* Names addresses all over the code, and looks up their rules. Gives a hash of the answers. */
static uint64_t use(unspool_symbolizer *symbolizer, size_t *line_count)
{
    unspool_section text;
    assert_true(unspool_module_section(symbolizer->module, ".text", &text));
    uint64_t hash = 0;
    for (uint64_t i = 0; i < ADDRESS_COUNT; i++) {
        uint64_t address = text.link_address + i * text.data_size / ADDRESS_COUNT;
        unspool_source_frame frames[32];
        unspool_source_info info;
        unspool_symbolize(symbolizer, address, EVERYTHING, frames, COUNT_OF(frames), &info);
        hash = hash_in(hash, info.symbol);
        for (size_t j = 0; j < info.frame_count; j++)
            hash = hash_in(hash_in(hash + frames[j].line, frames[j].function), frames[j].file);
        *line_count += info.frame_count && frames[0].line;
        struct row row;
        if (us_find_table_row(symbolizer->module, address, &row) == LOOKUP_FOUND)
            hash += row.start;
    }
    return hash;
}

/* Fills malloc's caches of freed blocks, so that they weigh the same before and after. */
static size_t settled_heap(void)
{
    /* 32-bit Arm has a cache for every multiple of 8 bytes. */
    for (size_t size = 8; size <= 1032; size += 8) {
        void *volatile blocks[8];
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
    }
    return heap_in_use();
}

static size_t growth_since(size_t start)
{
    size_t now = settled_heap();
    return now - MIN(now, start);
}

static void sizes_are_true_and_trimming_changes_no_answer(void **state)
{
    unspool_locator *locator = unspool_locator_new(NULL, NULL);
    unspool_module_options module_options = {.size = sizeof module_options, .locator = locator};
    unspool_symbolizer_options options = {.size = sizeof options, .demangle = bracket};
    print_message("%s\n", (const char *)*state);
    size_t start = settled_heap();
    unspool_module *module = unspool_module_open(*state, &module_options, NULL);
    assert_non_null(module);
    size_t fresh_size = us_module_size(module);

    uint64_t hashes[2];
    for (size_t round = 0; round < COUNT_OF(hashes); round++) {
        unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, &options, NULL);
        size_t line_count = 0;
        hashes[round] = use(symbolizer, &line_count);
        assert_true(line_count > ADDRESS_COUNT / 4);
        unspool_module_prepare(module);
        size_t used_size = us_module_size(module);
        assert_near("both", used_size + us_symbolizer_size(symbolizer), growth_since(start));

        unspool_symbolizer_free(symbolizer);
        assert_near("module", used_size, growth_since(start));
        assert_true(used_size > fresh_size);

        uint64_t stamp = module->stamp;
        us_module_trim(module);
        assert_int_not_equal(module->stamp, stamp);
        assert_int_equal(us_module_size(module), fresh_size);
        assert_near("trimmed", fresh_size, growth_since(start));
    }
    assert_int_equal(hashes[0], hashes[1]);
    unspool_module_close(module);
    unspool_locator_free(locator);
}

int main(int count, char **arguments)
{
    int failures = 0;
    for (int i = count > 1; i < count; i++) {
        const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(
            sizes_are_true_and_trimming_changes_no_answer, i ? arguments[i] : "/proc/self/exe")};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures != 0;
}
