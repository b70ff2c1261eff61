/* The few rows with which `record` ends on a terminal. */
#include <stdlib.h>
#include <unistd.h>

#include "reading/rows.h"
#include "record.h"

enum {
    HOTTEST_ROWS = 5,
};

unspool_profile *find_hottest(const struct plan *plan, int descriptor)
{
    if (plan->reading.shared.quiet || !isatty(STDERR_FILENO))
        return NULL;
    unspool_recording_options reading = plan->reading.options;
    reading.size = sizeof reading;
    reading.demangle = demangle_for_profile;
    reading.warn = NULL; /* The warnings have been given. */
    reading.progress = NULL;
    unspool_recording *recording =
        unspool_recording_from_descriptor("the recording", descriptor, &reading, NULL);
    unspool_profiler_options wanted = profiler_options_for(&plan->choice, 0);
    unspool_profiler *profiler = recording ? unspool_profiler_new(recording, &wanted, NULL) : NULL;
    unspool_profile *profile = NULL;
    if (profiler && unspool_profiler_feed(profiler, 0, NULL) == UNSPOOL_FEEDING_ENDED)
        profile = unspool_profiler_copy_groups(profiler, FUNCTION_KEYS, NULL);
    unspool_profiler_free(profiler);
    unspool_recording_close(recording);
    return profile;
}

void print_hottest(unspool_profile *profile)
{
    const struct view view = {.keys = FUNCTION_KEYS};
    struct rows rows;
    if (profile && profile->total && choose_rows(&rows, profile, &view, HOTTEST_ROWS)) {
        while (rows.count && !rows.items[rows.count - 1].function->self)
            rows.count--;
        print_rows(&rows, &view, heading_of(profile).text, stderr,
                   size_of_terminal(STDERR_FILENO).width);
        free(rows.items);
    }
    unspool_profile_free(profile);
}
