/*
 * stall SOURCE COMMAND...: samples the command, and reads nothing until it has ended. Prints by how
 * many MB this process grew meanwhile, and then how many samples it got and how many were lost.
 */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <unspool/recording.h>
#include <unspool/sampler.h>

static long peak_megabytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

static bool discard(__attribute__((unused)) void *context, __attribute__((unused)) const void *data,
                    __attribute__((unused)) size_t size)
{
    return true;
}

int main(int argc, char **argv)
{
    int gate[2];
    if (argc < 3 || pipe(gate) != 0)
        return 2;
    int32_t child = fork();
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &(char){0}, 1) == 1)
            execv(argv[2], argv + 2);
        _exit(1);
    }
    unspool_error error;
    unspool_sampler_options options = {
        .size = sizeof options,
        .pids = &child,
        .pid_count = 1,
        .frequency = 5000,
        .flags = UNSPOOL_SAMPLER_FROM_EXEC |
                 (strcmp(argv[1], "bpf") == 0 ? UNSPOOL_SAMPLER_BPF : UNSPOOL_SAMPLER_PERF_EVENTS),
    };
    unspool_sampler *sampler = unspool_sampler_start(&options, &error);
    long before = peak_megabytes();
    if (!sampler || write(gate[1], "", 1) != 1 || wait(NULL) != child)
        return 1;
    long grown = peak_megabytes() - before;

    unspool_recording *recording = unspool_recording_from_descriptor(
        "the recording", unspool_sampler_descriptor(sampler), NULL, &error);
    if (!recording || !unspool_recording_write_profile(recording, NULL, discard, NULL, &error))
        return 1;
    unspool_recording_summary summary = {.size = sizeof summary};
    unspool_recording_get_summary(recording, &summary);
    printf("%ld %llu %llu\n", grown, (unsigned long long)summary.samples,
           (unsigned long long)summary.lost);
    unspool_recording_close(recording);
    unspool_sampler_free(sampler);
    return 0;
}
