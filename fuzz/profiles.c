/* Folded stacks, intervals, and what shapes and compares profiles. */
#include <stdlib.h>

#include <unspool/difference.h>

#include "base/system.h"
#include "fuzz.h"
#include "profile/shaping/pattern.h"
#include "profile/shaping/short_names.h"

/* Two files, which are compared. If there is only one, it is written in some format. */
void fuzz_folded(struct bytes input)
{
    static const char *const formats[] = {"svg", "html", "folded", "pprof", "firefox", "otlp"};
    static const char *const focus[] = {"[a-m]"}, *const hide[] = {"^_"};
    unspool_shape_options shaping = {sizeof shaping, focus, input.size % 2,
                                     hide,           1,     .flags = input.size / 2 % 8};
    unspool_shape *shape = input.size % 3 ? unspool_shape_new(&shaping, NULL) : NULL;
    unspool_recording_options options = {
        .size = sizeof options,
        .locator = new_empty_locator(),
        .kallsyms = "/dev/null",
        .warn = use_message,
        .jobs = 1,
        /* Folded stacks and intervals refuse a limit, and a compressed recording needs one. */
        .max_frames = us_bytes_contain(input, bytes_of_string("PERFILE")) ? 256 : 0,
        .shape = shape,
    };
    unspool_error error = {0};
    struct cursor rest = cursor_over(input);
    unspool_recording *before = unspool_recording_open(as_file(next_part(&rest)), &options, &error);
    unspool_recording *after =
        cursor_left(&rest) ? unspool_recording_open(as_file(next_part(&rest)), &options, &error)
                           : NULL;
    unspool_difference *difference =
        before && after ? unspool_difference_new(before, after, NULL, &error) : NULL;
    if (before && !after) {
        unspool_profile_options profile = {sizeof profile,
                                           .format = formats[input.size % COUNT_OF(formats)]};
        unspool_recording_write_profile(before, &profile, use_output, NULL, &error);
    }
    unspool_recording_close(before);
    unspool_recording_close(after);

    const unspool_change *change;
    for (size_t i = 0; difference && (change = unspool_difference_change_at(difference, i)); i++)
        use_string(change->name);
    if (difference)
        unspool_difference_write(difference, formats[input.size % 2], use_output, NULL, &error);
    use_message(NULL, error.message);
    unspool_difference_free(difference);
    unspool_shape_free(shape);
    unspool_locator_free(options.locator);
}

/* Of the agent's intervals, some are filtered and listed. The rest are used like folded stacks. */
void fuzz_interval(struct bytes input)
{
    if (input.size % 5) {
        fuzz_folded(input);
        return;
    }
    unspool_recording_options options = {
        .size = sizeof options,
        .locator = new_empty_locator(),
        .kallsyms = "/dev/null",
        .warn = use_message,
        .jobs = 1,
        .inlining = input.size % 3,
        .units = input.size % 4 ? NULL : "web",
        .since = 1,
    };
    unspool_error error = {0};
    unspool_recording *recording = unspool_recording_open(as_file(input), &options, &error);
    unspool_profile_options again = {sizeof again, .format = "interval"};
    if (recording && input.size % 2)
        unspool_recording_write_profile(recording, &again, use_output, NULL, &error);
    else if (recording)
        unspool_recording_write_script(recording, NULL, use_output, NULL, &error);
    use_message(NULL, error.message);
    unspool_recording_close(recording);
    unspool_locator_free(options.locator);
}

static char *next_string(struct cursor *rest)
{
    struct bytes part = next_part(rest);
    return strndup(part.size ? (const char *)part.data : "", part.size);
}

/* A pattern, and a name to match and to shorten. */
void fuzz_pattern(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    char *text = next_string(&rest), *name = next_string(&rest);
    struct pattern pattern = {0};
    struct matcher matcher = {.pattern = &pattern};
    if (us_pattern_compile(&pattern, text, NULL))
        us_matcher_finds(&matcher, name);
    struct text shortened = {0};
    us_add_short_name(&shortened, name);
    use_string(us_text_string(&shortened));
    us_text_free(&shortened);
    us_matcher_free(&matcher);
    us_pattern_free(&pattern);
    free(name);
    free(text);
}
