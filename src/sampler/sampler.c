/*
 * The thread that moves records from the kernel's buffers to the pipe. Its reader stalls whenever
 * it opens a binary, so records wait in our memory meanwhile, and not in the kernel's small
 * buffers.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sampler/sampler.h"

enum {
    PIPE_CAPACITY = 1 << 20,
    MOST_WAITING_BYTES = 256 << 20,
    /* A binary must be opened before its process is gone, and records are released a round late. */
    ROUND_MILLISECONDS = 10,
    WATCH_STOP = 0,
    WATCH_PIPE,
    FIRST_WATCHED_COUNTER,
};

struct unspool_sampler {
    struct counters counters;
    int pipe_ends[2], stop_event;
    pthread_t thread;
    bool is_running;
    struct warner warner;
    atomic_bool is_abandoned;

    /* Only the sampler's thread touches these. */
    struct text waiting;
    size_t sent_size;
    bool is_out_of_memory, has_finished;
    VEC(struct pollfd) watched;
};

static void take_round(unspool_sampler *sampler, bool is_last)
{
    struct counters *counters = &sampler->counters;
    struct text *out = &sampler->waiting;
    size_t whole_size = out->size;
    bool is_behind = out->size - sampler->sent_size > MOST_WAITING_BYTES;
    uint64_t dropped = 0;
    for (size_t i = 0; i < counters->rings.count; i++)
        dropped += us_drain_ring(counters, &counters->rings.items[i], is_behind, out);
    dropped += is_last ? us_unreported_losses(counters) : 0;
    if (dropped) {
        size_t start = begin_record(out, RECORD_LOST, 0);
        text_add_u64(out, counters->events.items->ids.items[0]);
        text_add_u64(out, dropped);
        us_end_made_up_record(counters, start, out);
    }
    end_record(out, begin_record(out, RECORD_FINISHED_ROUND, 0));
    if (out->failed) { /* The earlier rounds can still be sent. */
        sampler->is_out_of_memory = true;
        out->size = whole_size;
    }
}

static void send_some(unspool_sampler *sampler)
{
    struct text *waiting = &sampler->waiting;
    ssize_t sent = write(sampler->pipe_ends[1], waiting->data + sampler->sent_size,
                         waiting->size - sampler->sent_size);
    sampler->sent_size += sent > 0 ? (size_t)sent : 0;
    if (sampler->sent_size >= waiting->size / 2) {
        waiting->size -= sampler->sent_size;
        memmove(waiting->data, waiting->data + sampler->sent_size, waiting->size);
        sampler->sent_size = 0;
    }
}

/* Returns false once nothing is left to sample. A counter hangs up when its threads are gone. */
static bool wait_for_samples(unspool_sampler *sampler)
{
    struct pollfd *watched = sampler->watched.items;
    watched[WATCH_PIPE].events = sampler->waiting.size ? POLLOUT : 0;
    poll(watched, sampler->watched.count, ROUND_MILLISECONDS);
    for (size_t i = sampler->watched.count; i-- > FIRST_WATCHED_COUNTER;) {
        if (watched[i].revents & POLLHUP)
            watched[i] = watched[--sampler->watched.count];
    }
    return !watched[WATCH_STOP].revents && sampler->watched.count > FIRST_WATCHED_COUNTER;
}

static void *run(void *context)
{
    unspool_sampler *sampler = context;
    while (!sampler->is_out_of_memory && wait_for_samples(sampler)) {
        us_tend_counters(&sampler->counters);
        take_round(sampler, false);
        send_some(sampler);
    }
    us_switch_counters(&sampler->counters, false);
    take_round(sampler, true);
    while (sampler->waiting.size && !sampler->is_abandoned) {
        poll(&(struct pollfd){sampler->pipe_ends[1], POLLOUT, 0}, 1, ROUND_MILLISECONDS);
        send_some(sampler);
    }
    if (sampler->is_out_of_memory) /* A stray byte makes the reader warn of a cut recording. */
        (void)!write(sampler->pipe_ends[1], "", 1);
    sampler->has_finished = !sampler->is_abandoned;
    close(sampler->pipe_ends[1]);
    sampler->pipe_ends[1] = -1;
    return NULL;
}

/* The counters are on by now, so that no change falls between this and their records. */
static void add_preface(unspool_sampler *sampler, const unspool_sampler_options *options)
{
    const struct counters *counters = &sampler->counters;
    us_add_pipe_header(counters, options->command_line, &sampler->waiting);
    bool has_kernel = false;
    for (size_t i = 0; i < counters->events.count; i++)
        has_kernel |= !counters->events.items[i].attribute.exclude_kernel;
    if (has_kernel)
        us_add_kernel_mappings(counters, &sampler->waiting);
    if (!counters->is_from_exec)
        us_add_tasks(counters, &sampler->waiting);
}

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
    sampler->watched.count = FIRST_WATCHED_COUNTER;
    for (size_t i = 0; i < counters->descriptors.count; i++)
        watched[sampler->watched.count++] =
            (struct pollfd){counters->descriptors.items[i], POLLIN, 0};
    return true;
}

static bool start(unspool_sampler *sampler, const unspool_sampler_options *options,
                  unspool_error *error)
{
    struct counters *counters = &sampler->counters;
    if (!us_check_flags(options->flags, UNSPOOL_SAMPLER_USER_ONLY, error) ||
        !us_choose_scope(counters, options, error) || !us_parse_events(counters, options, error) ||
        !us_open_counters(counters, options, error) || !open_pipe(sampler, error))
        return false;
    add_preface(sampler, options);

    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    sampler->is_running =
        !sampler->waiting.failed && pthread_create(&sampler->thread, NULL, run, sampler) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return sampler->is_running || us_fail_memory(error);
}

unspool_sampler *unspool_sampler_start(const unspool_sampler_options *given, unspool_error *error)
{
    unspool_sampler_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    unspool_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        us_fail_memory(error);
        return NULL;
    }
    sampler->pipe_ends[0] = sampler->pipe_ends[1] = sampler->stop_event = -1;
    sampler->warner = (struct warner){options.warn, options.warn_context};
    if (start(sampler, &options, error))
        return sampler;
    unspool_sampler_free(sampler);
    return NULL;
}

int unspool_sampler_descriptor(const unspool_sampler *sampler)
{
    return sampler->pipe_ends[0];
}

void unspool_sampler_stop(unspool_sampler *sampler)
{
    int saved_errno = errno;
    (void)!write(sampler->stop_event, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved_errno;
}

void unspool_sampler_free(unspool_sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->is_running) {
        sampler->is_abandoned = true;
        unspool_sampler_stop(sampler);
        pthread_join(sampler->thread, NULL);
    }
    if (sampler->is_out_of_memory)
        us_warn(&sampler->warner, "sampling stopped early: out of memory");
    else if (sampler->has_finished)
        us_warn_of_shortfall(&sampler->counters, &sampler->warner);
    const int descriptors[] = {sampler->pipe_ends[0], sampler->pipe_ends[1], sampler->stop_event};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    us_close_counters(&sampler->counters);
    us_text_free(&sampler->waiting);
    free(sampler->watched.items);
    free(sampler);
}
