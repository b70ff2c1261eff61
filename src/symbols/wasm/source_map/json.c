/* A source map's JSON. Jansson is loaded only now, so that no other program needs it. */
#include <errno.h>
#include <jansson.h>

#include "base/file.h"
#include "base/posix/libraries.h"
#include "base/words.h"
#include "symbols/wasm/source_map/source_map.h"

#ifdef __APPLE__
#define JANSSON_FILE "libjansson.4.dylib"
#else
#define JANSSON_FILE "libjansson.so.4"
#endif

#define JANSSON_FUNCTIONS(F) \
    F(loadb)                 \
    F(delete)                \
    F(object_get)            \
    F(array_size)            \
    F(array_get)             \
    F(integer_value)         \
    F(string_value)          \
    F(string_length)

struct jansson {
#define DECLARE(name) __typeof__(json_##name) *(name);
    JANSSON_FUNCTIONS(DECLARE)
#undef DECLARE
};

enum {
    MOST_VALUES = 1 << 22,
};

/* The library stays loaded. */
static bool load_jansson(struct jansson *json, unspool_error *error)
{
    void *library = dlopen(JANSSON_FILE, RTLD_NOW);
    bool is_bound = library != NULL;
#define BIND(name) is_bound = is_bound && bind_function(library, "json_" #name, &json->name);
    JANSSON_FUNCTIONS(BIND)
#undef BIND
    if (!is_bound)
        us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "reading it needs Jansson: %s", dlerror());
    return is_bound;
}

/* Jansson takes a hundred bytes or more for each value, however short its text. */
static bool has_too_many_values(struct bytes text)
{
    size_t count = 0;
    bool is_in_string = false;
    for (struct cursor cursor = cursor_over(text); cursor_left(&cursor);) {
        uint8_t byte = cursor_u8(&cursor);
        if (byte == '\\')
            cursor_u8(&cursor);
        is_in_string ^= byte == '"';
        count += !is_in_string && (byte == ',' || byte == '[' || byte == '{');
    }
    return count > MOST_VALUES;
}

static bool is_absolute(const char *url)
{
    return *url == '/' || strstr(url, "://");
}

static const char *keep_source(struct source_map *map, const char *root, const char *source)
{
    struct text path = {0};
    if (root && *root && !is_absolute(source))
        us_text_format(&path, "%s%s", root, root[strlen(root) - 1] == '/' ? "" : "/");
    text_add_string(&path, source);
    const char *joined = us_text_string(&path);
    while (strncmp(joined, "./", 2) == 0)
        joined += 2;
    const char *kept = path.failed ? NULL : us_arena_string(&map->strings, joined, strlen(joined));
    us_text_free(&path);
    return kept;
}

static bool read_sources(const struct jansson *json, const json_t *top, struct source_map *map,
                         unspool_error *error)
{
    const char *root = json->string_value(json->object_get(top, "sourceRoot"));
    const json_t *sources = json->object_get(top, "sources");
    for (size_t i = 0; i < json->array_size(sources); i++) {
        const char *source = json->string_value(json->array_get(sources, i));
        const char *path = source ? keep_source(map, root, source) : NULL;
        if ((source && !path) || !vec_push(&map->sources, path))
            return us_fail_memory(error);
        if (arena_size(&map->strings) > 2 * (size_t)LARGEST_SOURCE_MAP)
            return us_fail(error, UNSPOOL_ERROR_LIMIT, "the paths of its sources are too long");
    }
    return true;
}

static bool read_members(const struct jansson *json, const json_t *top, struct source_map *map,
                         unspool_error *error)
{
    const json_t *mappings = json->object_get(top, "mappings");
    if (json->object_get(top, "sections"))
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "an index of other maps is not read");
    if (json->integer_value(json->object_get(top, "version")) != 3 || !json->string_value(mappings))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "it is not a source map of version 3");
    struct bytes digits = {(const uint8_t *)json->string_value(mappings),
                           json->string_length(mappings)};
    return read_sources(json, top, map, error) && us_decode_segments(digits, map, error);
}

bool us_read_source_map(struct bytes text, struct source_map *map, unspool_error *error)
{
    if (text.size > LARGEST_SOURCE_MAP || has_too_many_values(text))
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "it has more than %d MB or %d values",
                       LARGEST_SOURCE_MAP >> 20, MOST_VALUES);
    const char *problem = us_why_not_text(text);
    if (problem)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s", problem);
    struct cursor cursor = cursor_over(text);
    cursor_skip_byte_order_mark(&cursor);
    /* Servers may add such a line, to keep the map from being run as a script. */
    if (bytes_begin_with(cursor_rest(&cursor), ")]}'"))
        cursor_until(&cursor, '\n');
    struct jansson json;
    if (!load_jansson(&json, error))
        return false;
    json_error_t failure = {0};
    errno = 0;
    json_t *top =
        json.loadb((const char *)cursor.at, cursor_left(&cursor), JSON_ALLOW_NUL, &failure);
    /* Jansson takes most failed allocations for bad syntax, and after some it drops a character. */
    if (errno == ENOMEM) {
        json.delete(top);
        return us_fail_memory(error);
    }
    if (!top)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "it is not JSON: line %d, column %d: %s",
                       failure.line, failure.column, failure.text);
    bool is_read = read_members(&json, top, map, error);
    json.delete(top);
    return is_read;
}
