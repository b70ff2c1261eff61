/* Prints the hottest functions of a recording, each with the caller that it is hottest under. */
#include <stdio.h>
#include <unspool/profile.h>

enum {
    MOST_ROWS = 20,
};

static double percent(uint64_t weight, const unspool_profile *profile)
{
    return profile->total ? 100.0 * (double)weight / (double)profile->total : 0;
}

static void print_hottest(const unspool_profile *profile)
{
    printf("%7s %7s  function, by %s\n", "self", "total", profile->event);
    for (size_t i = 0; i < MOST_ROWS; i++) {
        const unspool_function *function = unspool_profile_function_at(profile, i);
        if (!function)
            break;
        printf("%6.2f%% %6.2f%%  %s", percent(function->self, profile),
               percent(function->total, profile), function->name);
        const unspool_call *call = unspool_function_caller_at(function, 0);
        if (call)
            printf("  <- %s", call->caller->name);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: samples RECORDING\n", stderr);
        return 2;
    }
    unspool_error error;
    unspool_recording *recording = unspool_recording_open(argv[1], NULL, &error);
    unspool_profiler *profiler = recording ? unspool_profiler_new(recording, NULL, &error) : NULL;
    unspool_profile *profile = NULL;
    if (profiler && unspool_profiler_feed(profiler, 0, &error) == UNSPOOL_FEEDING_ENDED)
        profile = unspool_profiler_copy_profile(profiler, &error);
    unspool_profiler_free(profiler);
    unspool_recording_close(recording);
    if (!profile) {
        fprintf(stderr, "samples: %s\n", error.message);
        return 1;
    }
    print_hottest(profile);
    unspool_profile_free(profile);
    return 0;
}
