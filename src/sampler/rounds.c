#include "sampler/rounds.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "sampler/alloc/source.h"
#include "sampler/bpf/source.h"
#include "sampler/python/watch.h"
#include "sampler/wall/poller.h"

enum {
    PIPE_CAPACITY = 1 << 20,
    /* Samples are dropped, and counted, when so many bytes wait for the reader. */
    BACKLOG_PER_CPU = 8 << 20,
    SMALLEST_BACKLOG = 64 << 20,
    LARGEST_BACKLOG = 256 << 20,
    SIDE_BAND_BACKLOG = 16 << 20, /* Mappings and forks have this much more room. */
    /* A binary must be opened before its process is gone, and records are released a round late. */
    ROUND_MILLISECONDS = 10,
    BRIEF_ROUND_MILLISECONDS = 2,
    DOZING_ROUND_MILLISECONDS = 25,
    /* Unhurried, some round still falls within the life of a process that lives for 50 ms. */
    UNHURRIED_ROUND_MILLISECONDS = 40,
    MOST_HELD_BYTES = 256 << 10,
};

/* Indexes into `watched`. */
enum {
    WATCH_STOP,
    WATCH_PIPE,
    WATCH_BPF,
    WATCH_ALLOC,
    WATCH_SURVIVOR, /* Where no counter would hang up: one of the processes that are alive. */
    FIRST_WATCHED_COUNTER,
};

/* ---- The backlog ---- */

static size_t backlog_limit(const unspool_sampler *sampler)
{
    if (sampler->backlog_size)
        return sampler->backlog_size;
    uint64_t cpu_count = sampler->counters.cpus.count;
    uint64_t usual = MAX(MIN(BACKLOG_PER_CPU * cpu_count, LARGEST_BACKLOG), SMALLEST_BACKLOG);
    /* One round may empty the kernel's buffers, and must not drop what they were enlarged for. */
    return (size_t)MIN(MAX(usual, sampler->buffer_size * cpu_count), SIZE_MAX / 4);
}

/* The size at which samples no longer go into the outbox's newest chunk. */
static size_t room_for_samples(const unspool_sampler *sampler)
{
    if (sampler->is_shedding)
        return 0;
    return backlog_limit(sampler) - MIN(backlog_limit(sampler), sampler->outbox.older_size);
}

/* Whether there is no room for side-band records either. */
static bool is_backlog_full(const unspool_sampler *sampler)
{
    return sampler->outbox.older_size + sampler->outbox.newest.size >=
           backlog_limit(sampler) + MIN(SIDE_BAND_BACKLOG, backlog_limit(sampler));
}

/* ---- Draining ---- */

/* Returns how many samples were dropped for want of `room`. */
static uint64_t drain_rings(unspool_sampler *sampler, size_t room, bool is_last)
{
    struct counters *counters = &sampler->counters;
    struct text *out = &sampler->outbox.newest;
    uint64_t lost = 0;
    for (size_t i = 0; i < counters->rings.count; i++) {
        /* A ring that is left alone fills up, and then the kernel counts what it drops. */
        if (is_last || !is_backlog_full(sampler))
            lost += us_drain_ring(counters, &counters->rings.items[i], out->size >= room, out);
    }
    return lost;
}

/* Returns how many samples were lost. */
static uint64_t drain(unspool_sampler *sampler, bool is_last)
{
    struct counters *counters = &sampler->counters;
    struct text *out = &sampler->outbox.newest;
    size_t room = room_for_samples(sampler);
    uint64_t lost = sampler->dropped_count;
    sampler->dropped_count = 0;
    if (uses_bpf(sampler)) {
        /* Mappings go first, as the reader cannot put a very large round in order. */
        lost += drain_rings(sampler, room, is_last);
        lost += us_bpf_drain(sampler->bpf, room, is_last, out);
    }
    if (!sampler->poller)
        lost += drain_rings(sampler, room, is_last);
    else if (is_last)
        lost += us_poller_tick(sampler->poller, room, out);
    return lost + (is_last ? us_unreported_losses(counters) : 0);
}

bool us_take_changes(unspool_sampler *sampler)
{
    struct counters *counters = &sampler->counters;
    struct bytes changes = text_bytes(&counters->changes);
    bool has_memory =
        us_update_python_watch(counters) && us_note_changes(&sampler->holding, changes);
    sampler->holding.has_runtime |= us_has_met_runtime(counters->python);
    if (changes.size)
        us_map_free(&counters->stack_tops);
    counters->changes.size = counters->watched_size = 0;
    return has_memory;
}

static void take_round(unspool_sampler *sampler, bool is_last)
{
    struct counters *counters = &sampler->counters;
    struct text *out = &sampler->outbox.newest;
    size_t whole_size = out->size;
    uint64_t dropped = counters->events.count ? drain(sampler, is_last) : 0;
    out->failed |= !us_take_changes(sampler);
    if (dropped) {
        size_t start =
            begin_record(out, RECORD_LOST, sampler->is_shedding ? MISC_LOST_TO_SHEDDING : 0);
        text_add_u64(out, counters->events.items->ids.items[0]);
        text_add_u64(out, dropped);
        us_end_made_up_record(counters, start, out);
    }
    if (!sampler->alloc || us_alloc_drain(sampler->alloc, room_for_samples(sampler), is_last, out))
        end_record(out, begin_record(out, RECORD_FINISHED_ROUND, 0));
    if (out->failed) { /* The earlier rounds can still be sent. */
        sampler->is_out_of_memory = true;
        out->size = whole_size;
    }
}

/* ---- The thread ---- */

/* Returns the length of the next round, in milliseconds. */
static int plan_round(unspool_sampler *sampler)
{
    if (sampler->counters.is_unhurried)
        return UNHURRIED_ROUND_MILLISECONDS;
    bool is_quiet = !sampler->alloc && us_is_quiet(&sampler->holding);
    if (uses_bpf(sampler) && us_bpf_doze(sampler->bpf, is_quiet))
        return DOZING_ROUND_MILLISECONDS;
    return us_expects_python(sampler->counters.python) ? BRIEF_ROUND_MILLISECONDS
                                                       : ROUND_MILLISECONDS;
}

/* Waits for a round's time, or until a descriptor is ready. The poller ticks meanwhile. */
static void wait_for_round(unspool_sampler *sampler)
{
    struct pollfd *watched = sampler->watched.items;
    int milliseconds = plan_round(sampler);
    if (!sampler->poller || is_backlog_full(sampler)) {
        poll(watched, sampler->watched.count, milliseconds);
        return;
    }
    uint64_t end = monotonic_time() + (uint64_t)milliseconds * MILLISECOND;
    bool is_ready = false;
    while (!is_ready && monotonic_time() < end) {
        uint64_t delay = MIN(us_poller_delay(sampler->poller), SECOND - 1);
        /* A look at thousands of counters is too slow for every tick. */
        is_ready = ppoll(watched, FIRST_WATCHED_COUNTER, &(struct timespec){0, (long)delay}, NULL);
        if (!is_ready)
            sampler->dropped_count +=
                us_poller_tick(sampler->poller, room_for_samples(sampler), &sampler->outbox.newest);
    }
    poll(watched, sampler->watched.count, 0);
}

/* Returns false once nothing is left to sample. A counter hangs up when its threads are gone. */
static bool wait_for_samples(unspool_sampler *sampler)
{
    struct pollfd *watched = sampler->watched.items;
    watched[WATCH_PIPE].events =
        outbox_is_empty(&sampler->outbox) || sampler->is_holding ? 0 : POLLOUT;
    wait_for_round(sampler);
    for (size_t i = sampler->watched.count; i-- > FIRST_WATCHED_COUNTER;) {
        if (watched[i].revents & POLLHUP)
            watched[i] = watched[--sampler->watched.count];
    }
    struct pollfd *survivor = &watched[WATCH_SURVIVOR];
    if (survivor->revents) {
        close(survivor->fd);
        survivor->fd = us_open_survivor(&sampler->counters);
    }
    return !watched[WATCH_STOP].revents &&
           (sampler->watched.count > FIRST_WATCHED_COUNTER || survivor->fd >= 0 ||
            (sampler->alloc && !us_alloc_has_ended(sampler->alloc)));
}

static void send_unless_held(unspool_sampler *sampler)
{
    sampler->is_holding = us_should_hold(&sampler->holding, &sampler->outbox);
    if (sampler->is_holding)
        return;
    /* The reader keeps each round until the next, in case that has earlier records. */
    if (sampler->counters.is_unhurried && !sampler->poller && !sampler->is_out_of_memory)
        take_round(sampler, false);
    us_outbox_send(&sampler->outbox, sampler->pipe_ends[1]);
}

void *us_run_rounds(void *context)
{
    unspool_sampler *sampler = context;
    while (!sampler->is_out_of_memory && wait_for_samples(sampler)) {
        us_tend_counters(&sampler->counters);
        if (uses_bpf(sampler))
            us_bpf_switch(sampler->bpf, !sampler->counters.is_delayed);
        take_round(sampler, false);
        send_unless_held(sampler);
        sampler->is_shedding = sampler->must_shed;
    }
    if (uses_bpf(sampler))
        us_bpf_switch(sampler->bpf, false);
    if (sampler->poller)
        sampler->dropped_count += us_poller_finish(sampler->poller, &sampler->outbox.newest);
    us_switch_counters(&sampler->counters, false);
    take_round(sampler, true);
    while (!outbox_is_empty(&sampler->outbox) && !sampler->is_abandoned) {
        poll(&(struct pollfd){sampler->pipe_ends[1], POLLOUT, 0}, 1, ROUND_MILLISECONDS);
        us_outbox_send(&sampler->outbox, sampler->pipe_ends[1]);
    }
    if (sampler->is_out_of_memory) /* A stray byte makes the reader warn of a cut recording. */
        (void)!write(sampler->pipe_ends[1], "", 1);
    sampler->has_finished = !sampler->is_abandoned;
    close(sampler->pipe_ends[1]);
    sampler->pipe_ends[1] = -1;
    return NULL;
}

/* ---- Before and after it ---- */

static bool open_pipe(unspool_sampler *sampler, unspool_error *error)
{
    sampler->stop_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sampler->stop_event < 0 || pipe2(sampler->pipe_ends, O_CLOEXEC) != 0 ||
        fcntl(sampler->pipe_ends[1], F_SETFL, O_NONBLOCK) != 0)
        return us_fail_errno(error, "the sampler's pipe");
    fcntl(sampler->pipe_ends[1], F_SETPIPE_SZ, PIPE_CAPACITY); /* Only for speed, so it may fail. */
    const struct counters *counters = &sampler->counters;
    if (!vec_reserve(&sampler->watched, FIRST_WATCHED_COUNTER + counters->descriptors.count))
        return us_fail_memory(error);
    struct pollfd *watched = sampler->watched.items;
    watched[WATCH_STOP] = (struct pollfd){sampler->stop_event, POLLIN, 0};
    watched[WATCH_PIPE] = (struct pollfd){sampler->pipe_ends[1], 0, 0};
    watched[WATCH_BPF] =
        (struct pollfd){uses_bpf(sampler) ? us_bpf_descriptor(sampler->bpf) : -1, POLLIN, 0};
    watched[WATCH_ALLOC] = (struct pollfd){sampler->alloc ? sampler->alloc->socket : -1, POLLIN, 0};
    watched[WATCH_SURVIVOR] =
        (struct pollfd){counters->tracks_processors ? us_open_survivor(counters) : -1, POLLIN, 0};
    sampler->watched.count = FIRST_WATCHED_COUNTER;
    for (size_t i = 0; i < counters->descriptors.count; i++)
        watched[sampler->watched.count++] =
            (struct pollfd){counters->descriptors.items[i], POLLIN, 0};
    return true;
}

bool us_prepare_rounds(unspool_sampler *sampler, unspool_error *error)
{
    sampler->holding.changed_at = monotonic_time();
    sampler->holding.is_unhurried = sampler->counters.is_unhurried;
    /* The changes of a program whose allocations are sampled come by another way. */
    sampler->holding.most_size =
        sampler->alloc ? 0 : MIN(MOST_HELD_BYTES, backlog_limit(sampler) / 8);
    return open_pipe(sampler, error);
}

void us_close_rounds(unspool_sampler *sampler)
{
    const int descriptors[] = {sampler->pipe_ends[0], sampler->pipe_ends[1], sampler->stop_event,
                               sampler->watched.count ? sampler->watched.items[WATCH_SURVIVOR].fd
                                                      : -1};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    us_outbox_free(&sampler->outbox);
    us_holding_free(&sampler->holding);
    free(sampler->watched.items);
}
