/* A bar on stderr, for runs that take long enough to need one. */
#include <stdatomic.h>
#include <time.h>

#include "reading.h"

enum {
    BAR_WIDTH = 30,
    MILLISECONDS_BEFORE_SHOWING = 500,
    MILLISECONDS_BETWEEN_UPDATES = 100,
};

static atomic_bool is_showing;

void show_progress(void *context, uint64_t done, uint64_t total)
{
    static const char full[BAR_WIDTH + 1] = "##############################";
    static int64_t next_update;
    (void)context;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (!next_update)
        next_update = now + MILLISECONDS_BEFORE_SHOWING;
    if (now < next_update)
        return;
    next_update = now + MILLISECONDS_BETWEEN_UPDATES;

    double megabytes = (double)done / 1e6, share = done < total ? (double)done / (double)total : 1;
    if (total)
        fprintf(stderr, "\r[%-*.*s] %3.0f%%  %.0f MB", BAR_WIDTH, (int)(share * BAR_WIDTH), full,
                share * 100, megabytes);
    else
        fprintf(stderr, "\r%.0f MB", megabytes);
    is_showing = true;
}

void clear_progress(void)
{
    if (atomic_exchange(&is_showing, false))
        fputs("\r\033[K", stderr);
}
