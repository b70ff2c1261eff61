/* `report --json`, with a line for each row. */
#include <inttypes.h>

#include "report.h"

static void print_string_field(const char *name, const char *value)
{
    printf(", \"%s\": ", name);
    print_json_string(value);
}

/* Leaves the object open. */
static void begin_function(const unspool_function *function)
{
    fputs("{\"name\": ", stdout);
    print_json_string(function->name);
    print_string_field("module", function->module);
}

static void begin_row(const unspool_function *function, uint64_t keys)
{
    begin_function(function);
    printf(", \"self\": %" PRIu64 ", \"total\": %" PRIu64 ", \"samples\": %" PRIu64, function->self,
           function->total, function->self_count);
    if (keys & UNSPOOL_GROUP_BY_FILE)
        print_string_field("file", function->file);
    if (keys & UNSPOOL_GROUP_BY_LINE)
        printf(", \"line\": %" PRIu32, function->line);
    if (keys & UNSPOOL_GROUP_BY_PROGRAM)
        print_string_field("program", function->program);
    if (keys & UNSPOOL_GROUP_BY_THREAD_NAME)
        print_string_field("thread", function->thread_name);
    if (keys & UNSPOOL_GROUP_BY_THREAD)
        printf(", \"pid\": %" PRId32 ", \"tid\": %" PRId32, function->pid, function->tid);
}

static void print_calls(const struct rows *rows, enum role role, const char *name)
{
    printf(", \"%s\": [", name);
    for (size_t i = 0, count = 0; i < rows->count; i++) {
        if (rows->items[i].role != role)
            continue;
        fputs(count++ ? ",\n    " : "\n    ", stdout);
        begin_function(rows->items[i].function);
        printf(", \"weight\": %" PRIu64 "}", rows->items[i].weight);
    }
    fputc(']', stdout);
}

void print_json_report(const struct rows *rows, uint64_t keys)
{
    const unspool_profile *profile = rows->profile;
    fputs("{\"unit\": ", stdout);
    print_json_string(profile->unit);
    printf(", \"total\": %" PRIu64, profile->total);
    print_string_field("event", profile->event);
    printf(", \"samples\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"rows\": [", profile->sample_count,
           profile->lost_count);
    for (size_t i = 0, count = 0; i < rows->count; i++) {
        const struct row *row = &rows->items[i];
        if (row->role && row->role != ROLE_TOTAL)
            continue; /* Of calls, only the function itself is a row. */
        fputs(count++ ? ",\n  " : "\n  ", stdout);
        begin_row(row->function, keys);
        if (row->role) {
            print_calls(rows, ROLE_CALLER, "callers");
            print_calls(rows, ROLE_CALLEE, "callees");
        }
        fputc('}', stdout);
    }
    fputs("\n]}\n", stdout);
}
