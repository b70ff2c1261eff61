/* The thread that feeds the agent's profiler. It never waits for the disk. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent.h"

/* An unspool_write_fn. */
static bool append(void *context, const void *data, size_t size)
{
    struct finished_interval *interval = context;
    char *grown = realloc(interval->data, interval->size + size);
    if (!grown)
        return false;
    memcpy(grown + interval->size, data, size);
    interval->data = grown;
    interval->size += size;
    return true;
}

/* Frees memory, and hands it back to the system. */
static void trim(const struct interval_feeder *feeder, uint64_t kept_size)
{
    unspool_profiler_trim(feeder->profiler, kept_size);
#ifdef M_TRIM_THRESHOLD
    malloc_trim(0);
#endif
}

/* Returns false on failure. */
static bool end_interval(struct interval_feeder *feeder, time_t *start, unspool_error *error)
{
    const unspool_profile_options options = {.size = sizeof options, .format = "interval"};
    struct finished_interval *interval = calloc(1, sizeof *interval);
    if (!interval || !unspool_profiler_write(feeder->profiler, &options, append, interval, error)) {
        if (!interval || error->status == UNSPOOL_ERROR_IO) /* Only append() writes. */
            *error = (unspool_error){UNSPOOL_ERROR_NO_MEMORY, "out of memory"};
        free_finished_interval(interval);
        return false;
    }
    interval->start = *start;
    *start = (time_t)seconds_by_clock(CLOCK_REALTIME);
    unspool_recording_summary summary = {.size = sizeof summary};
    unspool_recording_get_summary(feeder->recording, &summary);
    feeder->lost_count = summary.lost;
    interval->next = feeder->finished;
    while (!atomic_compare_exchange_weak(&feeder->finished, &interval->next, interval))
        continue;
    eventfd_write(feeder->news, 1);
    unspool_profiler_reset(feeder->profiler);
    trim(feeder, UINT64_MAX);
    return true;
}

/* The cheapest remedy comes first. Returns true if the open interval must be ended too. */
static bool free_memory(const struct interval_feeder *feeder)
{
    trim(feeder, UINT64_MAX);
    if (is_short_of_memory(feeder->most_memory))
        trim(feeder, 0);
    return is_short_of_memory(feeder->most_memory);
}

static void *feed(void *context)
{
    struct interval_feeder *feeder = context;
    time_t start = (time_t)seconds_by_clock(CLOCK_REALTIME);
    for (bool goes_on = true; goes_on;) {
        goes_on = unspool_profiler_feed(feeder->profiler, 0, &feeder->failure) ==
                  UNSPOOL_FEEDING_CANCELLED;
        unsigned orders = atomic_exchange(&feeder->orders, 0);
        bool ends_interval = !goes_on || (orders & ORDER_END_INTERVAL);
        ends_interval |= (orders & ORDER_FREE_MEMORY) && free_memory(feeder);
        unspool_error error;
        if (ends_interval && !end_interval(feeder, &start, &error)) {
            feeder->failure = error;
            goes_on = false;
        }
    }
    feeder->has_ended = true;
    eventfd_write(feeder->news, 1);
    return NULL;
}

/* ---- For the main thread ---- */

bool start_interval_feeder(struct interval_feeder *feeder)
{
    feeder->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int cause = feeder->news < 0 ? errno : pthread_create(&feeder->thread, NULL, feed, feeder);
    if (cause)
        fail("cannot start a thread: %s", strerror(cause));
    return !cause;
}

void order_feeder(struct interval_feeder *feeder, unsigned orders)
{
    feeder->orders |= orders;
    unspool_profiler_cancel(feeder->profiler);
}

void collect_intervals(struct interval_feeder *feeder, struct folder *folder)
{
    eventfd_read(feeder->news, &(eventfd_t){0});
    struct finished_interval *oldest = NULL, *next;
    for (struct finished_interval *rest = atomic_exchange(&feeder->finished, NULL); rest;
         rest = next) {
        next = rest->next;
        rest->next = oldest;
        oldest = rest;
    }
    for (; oldest; oldest = next) {
        next = oldest->next;
        hold_interval(folder, oldest);
    }
}

void join_interval_feeder(struct interval_feeder *feeder)
{
    pthread_join(feeder->thread, NULL);
    close(feeder->news);
}
