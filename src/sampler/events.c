#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/file.h"
#include "base/words.h"
#include "perf/events.h"
#include "sampler/record_layout.h"
#include "sampler/wall/wall.h"

enum {
    DEFAULT_FREQUENCY = 999,      /* So as not to keep step with timers. */
    DEFAULT_WALL_FREQUENCY = 299, /* Lower, to leave room for the cost of the waits. */
    LARGEST_TRACING_FILE = 16 << 20,
};

static const char *const tracing_roots[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};

bool us_read_tracing_file(struct bytes folder, const char *name, struct text *contents)
{
    bool is_read = false;
    for (size_t i = 0; !is_read && i < COUNT_OF(tracing_roots); i++) {
        struct text path = {0};
        us_text_format(&path, "%s/%.*s/%s", tracing_roots[i], (int)folder.size,
                       (const char *)folder.data, name);
        is_read = us_file_read(us_text_string(&path), LARGEST_TRACING_FILE, contents, NULL);
        us_text_free(&path);
    }
    return is_read;
}

void us_add_tracepoint_folder(const struct live_event *event, struct text *folder)
{
    struct cursor name = cursor_over(bytes_of_string(event->name));
    text_add_string(folder, "events");
    for (int part = 0; part < 2; part++) {
        struct bytes word = cursor_until(&name, ':');
        text_add_char(folder, '/');
        text_add(folder, word.data, word.size);
    }
}

static bool is_named(struct bytes name, const char *known)
{
    return known && strlen(known) == name.size &&
           strncasecmp(known, (const char *)name.data, name.size) == 0;
}

static bool find_counter(struct bytes name, struct perf_event_attr *attribute)
{
    static const char *const aliases[][2] = {
        {"cpu-cycles", "cycles"},   {"branch-instructions", "branches"}, {"faults", "page-faults"},
        {"cs", "context-switches"}, {"migrations", "cpu-migrations"},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        name = is_named(name, aliases[i][0]) ? bytes_of_string(aliases[i][1]) : name;
    for (attribute->type = 0; attribute->type <= PERF_TYPE_SOFTWARE; attribute->type++) {
        for (attribute->config = 0; us_counter_name(attribute->type, attribute->config);
             attribute->config++) {
            if (is_named(name, us_counter_name(attribute->type, attribute->config)))
                return true;
        }
    }
    struct cursor raw = cursor_over(name);
    attribute->type = PERF_TYPE_RAW;
    bool is_raw = cursor_u8(&raw) == 'r';
    attribute->config = cursor_hex(&raw);
    return is_raw && !raw.failed;
}

static bool find_tracepoint(struct live_event *event)
{
    struct text folder = {0}, id = {0};
    us_add_tracepoint_folder(event, &folder);
    bool is_found =
        !strchr(event->name, '/') && us_read_tracing_file(text_bytes(&folder), "id", &id);
    event->attribute.type = PERF_TYPE_TRACEPOINT;
    event->attribute.config = strtoull(us_text_string(&id), NULL, 10);
    us_text_free(&folder);
    us_text_free(&id);
    return is_found;
}

static bool explain_missing_tracepoint(const struct live_event *event, unspool_error *error)
{
    struct text header = {0};
    bool is_readable = us_read_tracing_file(bytes_of_string("events"), "header_page", &header);
    us_text_free(&header);
    if (is_readable)
        return us_fail(error, UNSPOOL_ERROR_IO, "%s: there is no such tracepoint", event->name);
    bool is_denied = access("/sys/kernel/tracing/events/header_page", R_OK) != 0 && errno == EACCES;
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: tracepoints need tracefs, which %s at %s",
                   event->name, is_denied ? "this user may not read" : "is not mounted",
                   tracing_roots[0]);
}

static bool read_modifiers(struct bytes letters, struct live_event *event)
{
    struct perf_event_attr *attribute = &event->attribute;
    bool wants_user = false, wants_kernel = false;
    for (struct cursor rest = cursor_over(letters); cursor_left(&rest);) {
        uint8_t letter = cursor_u8(&rest);
        wants_user |= letter == 'u';
        wants_kernel |= letter == 'k';
        if (letter == 'p' && attribute->precise_ip < 3)
            attribute->precise_ip++;
        else if (letter != 'u' && letter != 'k')
            return false;
    }
    attribute->exclude_user = wants_kernel && !wants_user;
    if (wants_user && !wants_kernel)
        exclude_kernel(attribute);
    event->may_drop_kernel =
        !wants_user && !wants_kernel && attribute->type != PERF_TYPE_TRACEPOINT;
    return true;
}

static void choose_fields(const struct counters *counters, const unspool_sampler_options *options,
                          struct perf_event_attr *attribute)
{
    bool is_tracepoint = attribute->type == PERF_TYPE_TRACEPOINT;
    attribute->size = PERF_ATTR_SIZE_VER5;
    attribute->freq = !options->period && (options->frequency || !is_tracepoint);
    attribute->sample_period = options->period      ? options->period
                               : options->frequency ? options->frequency
                               : is_tracepoint      ? 1
                                                    : DEFAULT_FREQUENCY;
    /* With a fixed period, SAMPLE_PERIOD would make a software counter sample every event. */
    attribute->sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU |
                             (attribute->freq ? SAMPLE_PERIOD : 0U) |
                             (is_tracepoint ? SAMPLE_RAW : 0U);
    if (!(options->flags & UNSPOOL_SAMPLER_NO_STACKS))
        attribute->sample_type |= SAMPLE_CALLCHAIN;
    if (REGISTER_MASK &&
        !(options->flags & (UNSPOOL_SAMPLER_NO_STACKS | UNSPOOL_SAMPLER_FRAME_POINTERS))) {
        attribute->sample_type |= SAMPLE_REGS_USER | SAMPLE_STACK_USER;
        attribute->sample_regs_user = REGISTER_MASK;
    }
    attribute->disabled = attribute->sample_id_all = attribute->watermark = true;
    attribute->inherit = counters->scope == SCOPE_PROCESSES;
    attribute->enable_on_exec = counters->is_from_exec && !counters->is_delayed;
    attribute->use_clockid = true;
    attribute->clockid = counters->clock;
}

static bool keep_to_user_code(struct live_event *event, unspool_error *error)
{
    exclude_kernel(&event->attribute);
    event->may_drop_kernel = false;
    return !event->attribute.exclude_user ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: the modifier k contradicts --all-user",
                   event->name);
}

static bool parse_event(struct bytes text, struct live_event *event, unspool_error *error)
{
    memcpy(event->name, text.data, MIN(text.size, LONGEST_EVENT_NAME));
    struct cursor rest = cursor_over(text);
    if (!find_counter(cursor_until(&rest, ':'), &event->attribute)) {
        if (!cursor_until(&rest, ':').size || strchr(event->name, '/'))
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the event '%s' is not supported",
                           event->name);
        if (!find_tracepoint(event))
            return explain_missing_tracepoint(event, error);
    }
    return read_modifiers(cursor_rest(&rest), event) ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: only the modifiers u, k and p are supported",
                   event->name);
}

static bool is_listed(const struct counters *counters, struct bytes name)
{
    for (size_t i = 0; i < counters->events.count; i++) {
        if (bytes_equal(bytes_of_string(counters->events.items[i].name), name))
            return true;
    }
    return false;
}

bool us_add_event(struct counters *counters, struct live_event event, unspool_error *error)
{
    struct perf_event_attr *attribute = &event.attribute;
    attribute->mmap = attribute->mmap2 = attribute->build_id = !counters->events.count;
    attribute->comm = attribute->comm_exec = attribute->task = !counters->events.count;
    attribute->exclude_idle |= counters->is_unhurried;
    /* The kernel's ids count up from 1. */
    if ((!event.is_made_up || vec_push(&event.ids, INT64_MAX - counters->events.count)) &&
        vec_push(&counters->events, event))
        return true;
    free(event.ids.items);
    return us_fail_memory(error);
}

static bool add_wall_events(struct counters *counters, unspool_sampler_options options,
                            unspool_error *error)
{
    struct perf_event_attr clock = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    options.frequency = options.frequency ? options.frequency : DEFAULT_WALL_FREQUENCY;
    choose_fields(counters, &options, &clock);
    return us_prepare_for_waits(counters, &options, error) &&
           us_add_wall_events(counters, clock, error);
}

bool us_parse_events(struct counters *counters, const unspool_sampler_options *options,
                     unspool_error *error)
{
    bool wants_waits = options->flags & (UNSPOOL_SAMPLER_WALL | UNSPOOL_SAMPLER_OFF_CPU);
    if (wants_waits && !add_wall_events(counters, *options, error))
        return false;
    const char *usual = wants_waits ? "" : "cpu-clock";
    struct cursor list = cursor_over(bytes_of_string(options->events ? options->events : usual));
    while (cursor_left(&list)) {
        struct bytes text = cursor_until(&list, ',');
        struct cursor item = cursor_over(text);
        struct bytes name = cursor_word(&item);
        if (cursor_word(&item).size)
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                           "'%.*s': events are separated by commas, not by spaces", (int)text.size,
                           (const char *)text.data);
        struct live_event event = {0};
        if (!name.size || is_listed(counters, name))
            continue;
        if (!parse_event(name, &event, error) ||
            ((options->flags & UNSPOOL_SAMPLER_USER_ONLY) && !keep_to_user_code(&event, error)))
            return false;
        choose_fields(counters, options, &event.attribute);
        if (!us_add_event(counters, event, error))
            return false;
    }
    return counters->events.count ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the list of events is empty");
}
