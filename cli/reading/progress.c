/* A bar on stderr, for runs that take long enough to need one. */
#include <stdatomic.h>

#include "reading.h"

#define SECONDS_BEFORE_SHOWING 0.5
#define SECONDS_BETWEEN_UPDATES 0.1

enum {
    BAR_WIDTH = 30,
};

static atomic_bool is_showing;

void show_progress(void *context, uint64_t done, uint64_t total)
{
    static const char full[BAR_WIDTH + 1] = "##############################";
    static double next_update;
    (void)context;
    double now = seconds_by_clock(CLOCK_MONOTONIC);
    if (next_update == 0)
        next_update = now + SECONDS_BEFORE_SHOWING;
    if (now < next_update)
        return;
    next_update = now + SECONDS_BETWEEN_UPDATES;

    double megabytes = (double)done / 1e6, share = done < total ? (double)done / (double)total : 1;
    if (total)
        fprintf(stderr, "\r[%-*.*s] %3.0f%%  %.0f MB", BAR_WIDTH, (int)(share * (double)BAR_WIDTH),
                full, share * 100, megabytes);
    else
        fprintf(stderr, "\r%.0f MB", megabytes);
    is_showing = true;
}

void clear_progress(void)
{
    if (atomic_exchange(&is_showing, false))
        fputs("\r\033[K", stderr);
}
