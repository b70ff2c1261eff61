#include "symbols/wasm/urls.h"

#include "base/words.h"

static bool cursor_skip_prefix(struct cursor *cursor, const char *prefix)
{
    bool is_there = bytes_begin_with(cursor_rest(cursor), prefix);
    cursor_skip(cursor, is_there ? strlen(prefix) : 0);
    return is_there;
}

void us_add_path_of_url(struct text *path, struct bytes url)
{
    struct cursor cursor = cursor_over(url);
    if (cursor_skip_prefix(&cursor, "https://") || cursor_skip_prefix(&cursor, "http://")) {
        cursor_until(&cursor, '/');
        cursor = cursor_over(cursor_until(&cursor, '?'));
    } else if (cursor_skip_prefix(&cursor, "file://")) {
        cursor_skip_prefix(&cursor, "localhost");
    }
    while (cursor_left(&cursor)) {
        uint64_t byte = cursor_u8(&cursor);
        struct cursor after = cursor, digits = cursor_take(&after, 2);
        uint64_t escaped = byte == '%' ? cursor_hex(&digits) : 0;
        if (escaped && !digits.failed && !cursor_left(&digits)) {
            byte = escaped;
            cursor = after;
        }
        text_add_char(path, (char)byte);
    }
}
