#include "base/jobs.h"

#include <pthread.h>

#include "base/spare_heap.h"
#include "base/system.h"

enum {
    MOST_DEFAULT_JOBS = 8, /* Reading and writing take one thread, which cannot feed more. */
};

struct job {
    void (*work)(void *context, size_t job);
    void *context;
    size_t number;
    pthread_t thread;
};

size_t us_count_jobs(size_t wanted)
{
    if (wanted)
        return MIN(wanted, MOST_JOBS);
    size_t processors = us_count_processors();
    return processors ? MIN(processors, MOST_DEFAULT_JOBS) : MOST_DEFAULT_JOBS;
}

static void *run_job(void *argument)
{
    const struct job *job = argument;
    job->work(job->context, job->number);
    return NULL;
}

void us_run_jobs(size_t count, void (*work)(void *context, size_t job), void *context)
{
    if (us_spare_heap_is_in_use())
        count = 1; /* It serves one thread, and a process that has crashed cannot start more. */
    struct job jobs[MOST_JOBS];
    size_t started = 1;
    for (; started < count; started++) {
        jobs[started] = (struct job){.work = work, .context = context, .number = started};
        if (pthread_create(&jobs[started].thread, NULL, run_job, &jobs[started]) != 0)
            break;
    }
    work(context, 0);
    while (--started)
        pthread_join(jobs[started].thread, NULL);
}
