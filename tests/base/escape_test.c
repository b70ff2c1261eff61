/* The escaper and base names. */
#include <stdio.h>
#include <unspool/text.h>

#include "base/file.h"
#include "unit.h"

static bool append(void *text, const void *data, size_t size)
{
    text_add(text, data, size);
    return true;
}

static void expect(struct text *text, const char *expected)
{
    assert_string_equal(us_text_string(text), expected);
    us_text_free(text);
}

TEST(each_style_has_its_replacements)
{
    /* A tab, DEL, U+009B, a lone 0x9b, Latin-1, UTF-8, a surrogate, an overlong '/', and ASCII. */
    const char *name = "\t \x7f \xc2\x9b \x9b \xe9 \xc3\xa9 \xed\xa0\xbf \xc0\xaf <\"\\";
    struct text out = {0};
    assert_true(unspool_write_escaped(name, UNSPOOL_ESCAPE_CONTROLS, append, &out));
    expect(&out, "? ? ? ? \xe9 \xc3\xa9 \xed\xa0\xbf \xc0\xaf <\"\\");
    assert_true(unspool_write_escaped(name, UNSPOOL_ESCAPE_UTF8, append, &out));
    expect(&out, "? ? ? ? ? \xc3\xa9 ??? ?? <\"\\");
    assert_true(unspool_write_escaped(name, UNSPOOL_ESCAPE_JSON, append, &out));
    expect(&out, "\"\\u0009 \\u007f \\u009b \\ufffd \\ufffd \xc3\xa9 \\ufffd\\ufffd\\ufffd "
                 "\\ufffd\\ufffd <\\u0022\\u005c\"");
    us_text_add_printable(&out, name);
    expect(&out, "? ? ?? ? \xe9 \xc3\xa9 \xed\xa0\xbf \xc0\xaf <\"\\");
    text_add_string(&out, name);
    us_make_printable(out.data, out.size);
    expect(&out, "? ? ?? ? \xe9 \xc3\xa9 \xed\xa0\xbf \xc0\xaf <\"\\");
    us_text_add_unicode(&out, bytes_of_string(name));
    expect(&out, "? ? ?? ? ? \xc3\xa9 ??? ?? <\"\\");
}

/* The escaper reads eight bytes at a time, so the position matters. */
TEST(every_byte_is_judged_at_every_position)
{
    const char *filler = "abcdefghijklmnopqrst";
    for (unsigned byte = 1; byte < 256; byte++) {
        char escaped[8] = {(char)byte};
        if (byte < ' ' || byte >= 0x7f || strchr("\"\\<", (int)byte))
            (void)snprintf(escaped, sizeof escaped, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
        for (int before = 0; before < 20; before++) {
            for (int after = 0; after < 10; after++) {
                char name[32], expected[48];
                (void)snprintf(name, sizeof name, "%.*s%c%.*s", before, filler, byte, after,
                               filler);
                (void)snprintf(expected, sizeof expected, "\"%.*s%s%.*s\"", before, filler, escaped,
                               after, filler);
                struct text out = {0};
                us_text_add_json(&out, name);
                expect(&out, expected);
            }
        }
    }
}

static bool refuse(void *calls, const void *data, size_t size)
{
    (void)data, (void)size;
    ++*(int *)calls;
    return false;
}

TEST(a_writer_can_stop_the_escaper)
{
    int calls = 0;
    assert_false(unspool_write_escaped("a\nb\nc", UNSPOOL_ESCAPE_UTF8, refuse, &calls));
    assert_int_equal(calls, 1);
}

TEST(a_backslash_separates_only_in_windows_paths)
{
    assert_string_equal(unspool_base_name("C:\\src/lib\\a.c"), "a.c");
    assert_string_equal(unspool_base_name("C:\\src\\lib/a.c"), "a.c");
    assert_string_equal(unspool_base_name("lib/"), "");
    assert_string_equal(us_base_name("/src/lib\\a.c", false), "lib\\a.c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_style_has_its_replacements),
        cmocka_unit_test(every_byte_is_judged_at_every_position),
        cmocka_unit_test(a_writer_can_stop_the_escaper),
        cmocka_unit_test(a_backslash_separates_only_in_windows_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
