/* JSON for tables that are stored a column at a time. */
#ifndef UNSPOOL_EXPORT_JSON_H
#define UNSPOOL_EXPORT_JSON_H

#include "base/text.h"

/* A comma, unless this is the first member or element. */
static inline void json_separate(struct text *out)
{
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        text_add_char(out, ',');
}

static inline void json_key(struct text *out, const char *key)
{
    json_separate(out);
    us_text_add_json(out, key);
    text_add_char(out, ':');
}

/* `value` is JSON already. */
static inline void json_member(struct text *out, const char *key, const char *value)
{
    json_key(out, key);
    text_add_string(out, value);
}

static inline void json_string_member(struct text *out, const char *key, const char *value)
{
    json_key(out, key);
    us_text_add_json(out, value);
}

static inline void json_number(struct text *out, int64_t value)
{
    us_text_add_signed(out, value, 0);
}

/* A member that is an array. `add_element` is a statement, which can use the index `row`. */
#define JSON_COLUMN(out, key, count, add_element)    \
    do {                                             \
        json_member(out, key, "[");                  \
        for (size_t row = 0; row < (count); row++) { \
            if (row)                                 \
                text_add_char(out, ',');             \
            add_element;                             \
        }                                            \
        text_add_char(out, ']');                     \
    } while (0)

#define JSON_NUMBERS(out, key, count, value) \
    JSON_COLUMN(out, key, count, json_number(out, (int64_t)(value)))

#endif
