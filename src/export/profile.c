/* Choosing a profile's format and its event. */
#include "export/profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "export/gzip.h"

static const struct {
    const char *name;
    profile_writer_fn *write;
} formats[] = {
    {"folded", us_write_folded}, {"pprof", us_write_pprof}, {"firefox", us_write_firefox},
    {"html", us_write_html},     {"data", us_write_data},
};

void us_add_name_of_binary(const struct binary *binary, struct text *text)
{
    const char *name = binary ? us_path_base_name(binary->name) : "unknown";
    if (*name == '[')
        text_add_string(text, name);
    else
        us_text_format(text, "[%s]", name);
}

bool us_write_whole(const struct output *output, struct text *text, bool is_gzipped,
                    unspool_error *error)
{
    bool is_done =
        (!is_gzipped || text->failed || us_gzip(text, error)) && output_flush(output, text, error);
    us_text_free(text);
    return is_done;
}

/* A hybrid processor counts "cycles" once for each kind of core, as in "cpu_atom/cycles/". */
static struct bytes counter_of(const struct event *event)
{
    struct cursor name = cursor_over(bytes_of_string(event->name));
    if (strchr(event->name, '/') && (strncmp(event->name, "cpu_", strlen("cpu_")) == 0 ||
                                     strncmp(event->name, "armv", strlen("armv")) == 0))
        cursor_until(&name, '/');
    return cursor_rest(&name);
}

/* The user may leave out the modifiers. */
static bool is_named(const struct event *event, const char *name, bool exactly)
{
    struct cursor counter = cursor_over(counter_of(event));
    struct cursor stem = cursor_over(cursor_until(&counter, '/'));
    size_t size = strlen(name);
    if (strncasecmp(event->name, name, size) == 0 &&
        (!event->name[size] || (!exactly && event->name[size] == ':')))
        return true;
    return !exactly && bytes_equal(cursor_until(&stem, ':'), bytes_of_string(name));
}

static const struct event *find_event(const struct events *events, const char *name, bool exactly)
{
    for (size_t i = 0; i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        if (name ? is_named(event, name, exactly) : !exactly || !event_is_dummy(event))
            return event;
    }
    return NULL;
}

/* The names of the events that are not wanted. */
static void list_others(const struct events *events, const bool *wanted, struct text *names)
{
    for (size_t i = 0; i < events->list.count; i++) {
        if (!wanted[i] && !event_is_dummy(events->list.items[i]))
            us_text_format(names, "%s%s", names->size ? ", " : "", events->list.items[i]->name);
    }
}

static bool write_event(profile_writer_fn *write, struct profile_request *request, const char *name,
                        bool *wanted, unspool_error *error)
{
    const unspool_recording *recording = request->recording;
    const struct events *events = &recording_header(recording)->events;
    const struct event *exact = find_event(events, name, true);
    const struct event *chosen = exact ? exact : find_event(events, name, false);
    for (size_t i = 0; chosen && i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        wanted[i] = !name && write == us_write_data ? true
                    : name && exact                 ? strcmp(event->name, chosen->name) == 0
                                    : bytes_equal(counter_of(event), counter_of(chosen));
    }
    request->wanted_events = wanted;
    request->event = chosen;

    struct text others = {0};
    list_others(events, wanted, &others);
    bool is_done = chosen
                       ? write(request, error)
                       : us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: it has no event '%s', only %s",
                                 recording->reader.input.name, name, us_text_string(&others));
    if (is_done && chosen && !name && recording->unwanted_count)
        us_warn(&recording->warner, "the profile is of %s; it leaves out %" PRIu64 " samples of %s",
                chosen->name, recording->unwanted_count, us_text_string(&others));
    us_text_free(&others);
    return is_done;
}

bool unspool_recording_write_profile(unspool_recording *recording,
                                     const unspool_profile_options *given, unspool_write_fn *write,
                                     void *context, unspool_error *error)
{
    unspool_profile_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return false;
    if (!us_check_flags(options.flags, UNSPOOL_PROFILE_KEEP_BINARIES, error))
        return false;
    size_t format = 0;
    while (options.format && strcasecmp(options.format, formats[format].name) != 0) {
        if (++format == COUNT_OF(formats))
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the format '%s' is not supported",
                           options.format);
    }
    if (options.guest_count && formats[format].write == us_write_data)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "perf.data cannot be narrowed to guests");

    struct guests *guests = &recording->processes.jit_logs.guests;
    struct profile_request request = {
        .recording = recording,
        .weighs_by_count = options.flags & UNSPOOL_PROFILE_BY_COUNT,
        .is_compressed = options.flags & UNSPOOL_PROFILE_COMPRESSED,
        .caches_binaries = options.flags & UNSPOOL_PROFILE_CACHE_BINARIES,
        .keeps_binaries = options.flags & UNSPOOL_PROFILE_KEEP_BINARIES,
        .output = {write, context},
    };
    bool *wanted = calloc(recording_header(recording)->events.list.count, sizeof *wanted);
    bool is_done =
        !wanted ? us_fail_memory(error)
                : us_guests_init(guests, options.guests, options.guest_count, error) &&
                      write_event(formats[format].write, &request, options.event, wanted, error);
    us_guests_free(guests);
    free(wanted);
    return is_done;
}
