/*
 * Usage: older_caller RECORDING SYMFS PID. It uses only what 1.0.0 had: it prints the recording as
 * folded stacks, its count of samples, and the id of the first thread of the process.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <unspool/recording.h>
#include <unspool/threads.h>

/* A struct with its size set. Any access past its end, as to a later release's field, faults. */
static void *new_struct(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
        abort();
    return memcpy(pages + page - size, &size, sizeof size);
}

static bool print(void *stream, const void *data, size_t size)
{
    return fwrite(data, 1, size, stream) == size;
}

static unspool_error error;

static void check(bool has_worked)
{
    if (!has_worked) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    check(argc == 4);
    unspool_locator_options *places = new_struct(sizeof *places);
    places->symfs = argv[2];
    unspool_recording_options *reading = new_struct(sizeof *reading);
    check((reading->locator = unspool_locator_new(places, &error)));
    unspool_recording *recording = unspool_recording_open(argv[1], reading, &error);
    check(recording);
    unspool_profile_options *writing = new_struct(sizeof *writing);
    writing->flags = UNSPOOL_PROFILE_BY_COUNT;
    check(unspool_recording_write_profile(recording, writing, print, stdout, &error));
    unspool_recording_summary *summary = new_struct(sizeof *summary);
    unspool_recording_get_summary(recording, summary);
    printf("%llu samples\n", (unsigned long long)summary->samples);

    unspool_threads_options *walking = new_struct(sizeof *walking);
    walking->flags = UNSPOOL_THREADS_NO_LINES;
    unspool_threads *threads =
        unspool_threads_from_process((int32_t)strtol(argv[3], NULL, 10), walking, &error);
    check(threads);
    const unspool_thread *thread = unspool_threads_at(threads, 0);
    printf("thread %llu\n", (unsigned long long)thread->id);
    return 0;
}
