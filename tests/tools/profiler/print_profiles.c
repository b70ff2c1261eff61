/*
 * print_profiles [-b BUDGET] [-c] [-e EVENT] [-j JOBS] [-n SAMPLES] [-r] [-s SYMFS] RECORDING
 *
 * Feeds a profiler -n samples at a time, prints its profile after each feeding, and with -r resets
 * it. Each profile's line also has the most heap that was in use during its feeding.
 */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unspool/profile.h>

static size_t most_heap;

static void measure_heap(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    struct mallinfo2 heap = mallinfo2();
    if (heap.uordblks + heap.hblkhd > most_heap)
        most_heap = heap.uordblks + heap.hblkhd;
}

static void print_warning(void *context, const char *message)
{
    (void)context;
    fprintf(stderr, "%s\n", message);
}

static void print_profile(const unspool_profile *profile)
{
    printf("profile\t%s\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%zu\n", profile->event,
           profile->unit, profile->total, profile->sample_count, profile->lost_count, most_heap);
    const unspool_function *function;
    for (size_t i = 0; (function = unspool_profile_function_at(profile, i)); i++) {
        printf("function\t%s\t%s\t%" PRIu64 "\t%" PRIu64 "\n", function->name,
               function->module ? function->module : "", function->self, function->total);
        const unspool_call *call;
        for (size_t j = 0; (call = unspool_function_caller_at(function, j)); j++)
            printf("caller\t%s\t%" PRIu64 "\n", call->caller->name, call->weight);
        for (size_t j = 0; (call = unspool_function_callee_at(function, j)); j++)
            printf("callee\t%s\t%" PRIu64 "\n", call->callee->name, call->weight);
    }
}

static bool print_profiles(unspool_profiler *profiler, uint64_t step, bool resets,
                           unspool_error *error)
{
    for (unspool_feeding result = UNSPOOL_FEEDING_REACHED_LIMIT; result != UNSPOOL_FEEDING_ENDED;) {
        most_heap = 0;
        result = unspool_profiler_feed(profiler, step, error);
        unspool_profile *profile = result ? unspool_profiler_copy_profile(profiler, error) : NULL;
        if (!profile)
            return false;
        if (resets)
            unspool_profiler_reset(profiler); /* The copy must not need what this frees. */
        print_profile(profile);
        unspool_profile_free(profile);
    }
    return true;
}

int main(int argc, char **argv)
{
    unspool_locator_options places = {.size = sizeof places};
    unspool_recording_options reading = {sizeof reading, .warn = print_warning,
                                         .progress = measure_heap};
    unspool_profiler_options options = {.size = sizeof options};
    uint64_t step = 0;
    bool resets = false;
    for (int option; (option = getopt(argc, argv, "b:ce:j:n:rs:")) != -1;) {
        if (option == 'b')
            options.memory_budget = strtoull(optarg, NULL, 10);
        else if (option == 'c')
            options.weight = 1;
        else if (option == 'e')
            options.event = optarg;
        else if (option == 'j')
            reading.jobs = strtoul(optarg, NULL, 10);
        else if (option == 'n')
            step = strtoull(optarg, NULL, 10);
        else if (option == 's')
            places.symfs = optarg;
        resets |= option == 'r';
    }
    unspool_error error;
    reading.locator = unspool_locator_new(&places, &error);
    unspool_recording *recording =
        reading.locator ? unspool_recording_open(argv[optind], &reading, &error) : NULL;
    unspool_profiler *profiler =
        recording ? unspool_profiler_new(recording, &options, &error) : NULL;
    bool is_done = profiler && print_profiles(profiler, step, resets, &error);
    unspool_profiler_free(profiler);
    unspool_recording_close(recording);
    unspool_locator_free(reading.locator);
    if (!is_done)
        fprintf(stderr, "%s\n", error.message);
    return !is_done;
}
