/* Keeping the agent's log short. Every interval would otherwise repeat the profiler's warnings. */
#include "agent.h"

#define HOUR 3600.0

enum {
    MOST_IN_AN_HOUR = 64,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t printed[MOST_IN_AN_HOUR];
static size_t printed_count;
static double start_of_hour;

void print_new_warning(void *context, const char *message)
{
    uint64_t hash = hash_of_warning(message);
    double now = seconds_by_clock(CLOCK_MONOTONIC);
    pthread_mutex_lock(&lock);
    if (!printed_count || now - start_of_hour > HOUR) {
        start_of_hour = now;
        printed_count = 0;
    }
    bool is_new = printed_count < MOST_IN_AN_HOUR;
    for (size_t i = 0; is_new && i < printed_count; i++)
        is_new = printed[i] != hash;
    if (is_new) {
        printed[printed_count++] = hash;
        print_warning(context, printed_count < MOST_IN_AN_HOUR
                                   ? message
                                   : "further warnings about binaries are left out for this hour");
    }
    pthread_mutex_unlock(&lock);
}
