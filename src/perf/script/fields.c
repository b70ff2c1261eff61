/* Which columns each event shows. */
#include <strings.h>

#include "base/words.h"
#include "perf/script/script.h"

static const struct {
    const char *name;
    enum field field;
    uint64_t needs; /* In the event's samples. */
} known_fields[] = {
    {"comm", FIELD_COMM, 0},           {"pid", FIELD_PID, SAMPLE_TID},
    {"tid", FIELD_TID, SAMPLE_TID},    {"cpu", FIELD_CPU, SAMPLE_CPU},
    {"time", FIELD_TIME, SAMPLE_TIME}, {"period", FIELD_PERIOD, 0},
    {"event", FIELD_EVENT, 0},         {"trace", FIELD_TRACE, 0},
    {"ip", FIELD_IP, SAMPLE_IP},       {"sym", FIELD_SYM, 0},
    {"symoff", FIELD_SYMOFF, 0},       {"dso", FIELD_DSO, 0},
    {"dsoff", FIELD_DSOFF, 0},         {"srcline", FIELD_SRCLINE, 0},
};

static unsigned field_named(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(known_fields); i++) {
        if (strlen(known_fields[i].name) == name.size &&
            strncasecmp(known_fields[i].name, (const char *)name.data, name.size) == 0)
            return known_fields[i].field;
    }
    return 0;
}

static bool parse_field(struct bytes word, struct field_choice *choice, unspool_error *error)
{
    bool adds = word.data[0] == '+', removes = word.data[0] == '-';
    struct bytes name = adds || removes ? bytes_slice(word, 1, word.size - 1) : word;
    unsigned field = field_named(name);
    if (!field)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the field '%.*s' is not supported",
                       (int)MIN(name.size, 100), (const char *)name.data);
    if (!adds && !removes)
        choice->removed = ~0U;
    choice->added = removes ? choice->added & ~field : choice->added | field;
    choice->removed |= removes ? field : 0;
    return true;
}

bool us_parse_fields(const char *list, struct field_choice *choice, unspool_error *error)
{
    *choice = (struct field_choice){0};
    for (struct cursor rest = cursor_over(bytes_of_string(list ? list : "")); cursor_left(&rest);) {
        struct cursor item = cursor_over(cursor_until(&rest, ','));
        for (struct bytes word; (word = cursor_word(&item)).size;) {
            if (!parse_field(word, choice, error))
                return false;
        }
    }
    return true;
}

bool us_fields_of_event(struct field_choice choice, const struct event *event, unsigned *fields,
                        unspool_error *error)
{
    unsigned usual = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT;
    if (event->type != EVENT_TYPE_TRACEPOINT)
        usual |= FIELD_PERIOD | FIELD_IP;
    else
        usual |= FIELD_TRACE | (event_has_stacks(event) ? FIELD_IP : 0U);
    *fields = ((usual | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO) & ~choice.removed) | choice.added;
    if (event->type != EVENT_TYPE_TRACEPOINT)
        *fields &= ~(unsigned)FIELD_TRACE;

    for (size_t i = 0; i < COUNT_OF(known_fields); i++) {
        if (!(known_fields[i].needs & ~event->sample_type))
            continue;
        if ((choice.added & known_fields[i].field) && !event_is_dummy(event))
            return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                           "the event '%s' was recorded without the field '%s'", event->name,
                           known_fields[i].name);
        *fields &= ~(unsigned)known_fields[i].field;
    }
    return true;
}
