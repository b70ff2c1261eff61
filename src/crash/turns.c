/* Threads that crash at once take turns, so that no report is mixed with another or cut short. */
#include <stdatomic.h>

#include "crash/crash.h"

enum {
    NAPS_FOR_DEATH = 2000, /* A process that outlives them has survived its crash. */
    PROCESS_SHIFT = 32,
};

/* The ids of a process and a thread, or 0. After a fork it may be the parent's, and counts as 0. */
static _Atomic uint64_t turn;
static atomic_bool is_dying; /* The thread whose turn it is has gone to end the process. */

static uint64_t own_turn(void)
{
    return (uint64_t)us_crash_process_id() << PROCESS_SHIFT | us_crash_thread_id();
}

bool us_crash_is_reporting(void)
{
    return turn && turn == own_turn() && !is_dying;
}

/* Returns the turn that may be replaced. */
static uint64_t await_free_turn(uint64_t own)
{
    uint64_t holder;
    for (int naps = 0; (holder = turn) >> PROCESS_SHIFT == own >> PROCESS_SHIFT && holder != own;) {
        if (is_dying && ++naps > NAPS_FOR_DEATH)
            atomic_compare_exchange_strong(&turn, &holder, 0);
        else
            us_crash_nap();
    }
    return holder;
}

void us_crash_await_others(void)
{
    if (turn)
        await_free_turn(own_turn());
}

void us_crash_take_turn(void)
{
    uint64_t own = own_turn(), holder;
    do
        holder = await_free_turn(own);
    while (!atomic_compare_exchange_strong(&turn, &holder, own));
    is_dying = false;
}

void us_crash_end_turn(bool will_die)
{
    if (will_die)
        is_dying = true;
    else
        turn = 0;
}
