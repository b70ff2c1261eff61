#include "unit.h"

#include <unistd.h>
#include <unspool/threads.h>

#include "base/error.h"
#include "base/file.h"
#include "base/map.h"
#include "base/sort.h"
#include "base/temporary.h"
#include "base/words.h"

TEST(a_cursor_that_runs_out_stays_failed)
{
    struct cursor cursor = cursor_over((struct bytes){(const uint8_t[]){1, 2, 3}, 3});
    assert_int_equal(cursor_u16(&cursor), 0x0201);
    assert_int_equal(cursor_u16(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);

    cursor = cursor_over(bytes_of_string("eight by"));
    assert_int_equal(cursor_array(&cursor, UINT64_C(1) << 61, 8).size, 0);
    assert_true(cursor.failed);
}

/* The examples are those of DWARF 5, section 7.6. */
TEST(leb128)
{
    static const uint8_t numbers[] = {0xb9, 0x64, 0xff, 0x7e, 0x80, 0x7f, 0x80};
    struct cursor cursor = cursor_over((struct bytes){numbers, sizeof numbers});
    assert_int_equal(cursor_uleb(&cursor), 12857);
    assert_true(cursor_sleb(&cursor) == -129);
    assert_true(cursor_sleb(&cursor) == -128);
    assert_false(cursor.failed);
    cursor_uleb(&cursor);
    assert_true(cursor.failed);
}

TEST(words_of_text)
{
    struct cursor line = cursor_over(bytes_of_string(" 0XfF10\tname\r"));
    assert_int_equal(cursor_hex(&line), 0xff10);
    assert_true(bytes_equal(cursor_word(&line), bytes_of_string("name")));
    line = cursor_over(bytes_of_string("12g4"));
    cursor_hex(&line);
    assert_true(line.failed);
}

TEST(a_map_behaves_like_an_array)
{
    static char values[500];
    void *model[COUNT_OF(values)] = {0};
    struct map map = {0};
    for (int i = 0; i < 20000; i++) {
        uint64_t key = random_below(COUNT_OF(values));
        assert_ptr_equal(us_map_get(&map, key << 12), model[key]);
        if (random_below(2)) {
            assert_true(us_map_put(&map, key << 12, model[key] = &values[key]));
        } else {
            assert_ptr_equal(us_map_remove(&map, key << 12), model[key]);
            model[key] = NULL;
        }
    }
    us_map_free(&map);
}

TEST(sorting_is_stable)
{
    static struct {
        uint64_t key, position;
    } items[3000];
    for (size_t count = 1; count <= COUNT_OF(items); count = count * 3 + 1) {
        for (size_t i = 0; i < count; i++) {
            items[i].key = random_below(40) << random_below(58);
            items[i].position = i;
        }
        assert_true(us_sort_by_key(items, count, sizeof *items));
        for (size_t i = 1; i < count; i++)
            assert_true(
                items[i - 1].key < items[i].key ||
                (items[i - 1].key == items[i].key && items[i - 1].position < items[i].position));
    }
}

#ifndef _WIN32
TEST(a_string_ends_even_if_its_mapped_file_is_overwritten)
{
    static uint8_t letters[256 << 10];
    memset(letters, 'x', sizeof letters);
    int file = us_open_temporary_file();
    assert_int_equal(ftruncate(file, sizeof letters), 0);
    /* The second tends to lie just below the first. */
    struct bytes first, second;
    assert_true(us_file_map_open(file, "first", sizeof letters, &first, NULL));
    assert_true(us_file_map_open(file, "second", sizeof letters, &second, NULL));
    assert_true(us_write_at(file, (struct bytes){letters, sizeof letters}, 0));
    assert_in_range(strlen((const char *)second.data), 0, sizeof letters);
    us_file_unmap(first);
    us_file_unmap(second);
    close(file);
}
#endif

TEST(options_of_other_releases)
{
    struct {
        size_t size, old_field, new_field;
    } theirs = {2 * sizeof(size_t), 5, 6}, ours;
    assert_true(us_read_options(&ours, sizeof ours, &theirs, NULL));
    assert_int_equal(ours.old_field, 5);
    assert_int_equal(ours.new_field, 0);

    unspool_error error;
    theirs.size = sizeof theirs;
    assert_false(us_read_options(&ours, 2 * sizeof(size_t), &theirs, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_UNSUPPORTED);
}

#if UNSPOOL_WITH_THREADS
TEST(flags_of_later_releases)
{
    unspool_error error;
    unspool_threads_options options = {sizeof options, .flags = 2 * UNSPOOL_THREADS_SCAN};
    assert_null(unspool_threads_from_dump("core", &options, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_UNSUPPORTED);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cursor_that_runs_out_stays_failed),
        cmocka_unit_test(leb128),
        cmocka_unit_test(words_of_text),
        cmocka_unit_test(a_map_behaves_like_an_array),
        cmocka_unit_test(sorting_is_stable),
#ifndef _WIN32
        cmocka_unit_test(a_string_ends_even_if_its_mapped_file_is_overwritten),
#endif
        cmocka_unit_test(options_of_other_releases),
#if UNSPOOL_WITH_THREADS
        cmocka_unit_test(flags_of_later_releases),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
