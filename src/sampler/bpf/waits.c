#include "sampler/bpf/waits.h"

#include <stdlib.h>

#include "perf/wall_events.h"

enum {
    /* The bounds on the shortest wait that is always kept. */
    FINEST_STRETCH = MILLISECOND / 50,
    COARSEST_STRETCH = 100 * MILLISECOND,
    PACING_INTERVAL = 50 * MILLISECOND,
    REST_PER_LISTING = 100, /* The gap between listings is at least so many times their work. */
    /* A running sample makes up for one part in so many of its thread's unsampled time. */
    SHARE_OF_ARREARS = 8,
};

#define WAITS_PER_CLOCK_SAMPLE 3.0
/* On processors that the target keeps busy, each sample takes time from it. */
#define MOST_SURCHARGE 6.0
#define BYTES_PER_COST 32768.0
/* A burst or a short recording may use so many seconds' allowance. */
#define SECONDS_OF_SAVINGS 4.0

/* What has been reported of one thread's time. */
struct account {
    struct timesheet sheet;
    int64_t unsampled_run_time;
    bool has_running_sample;
    uint64_t reported_until; /* Of a wait that was reported while it was open. */
    uint64_t listed_at;
    struct stack_mapping mapping;
};

struct held_waker {
    struct whole_sample sample;
    struct text chain, pieces;
};

static uint64_t elapsed_at(const struct bpf_waits *waits, uint64_t time)
{
    return time_between(waits->program->control->start_time, time);
}

/* NULL if memory ran out. */
static struct account *account_of(struct bpf_waits *waits, uint32_t tid, uint64_t time)
{
    struct account *account = us_map_get(&waits->accounts, tid);
    if (!account &&
        (!(account = calloc(1, sizeof *account)) || !us_map_put(&waits->accounts, tid, account))) {
        waits->translator->out->failed = true;
        free(account);
        return NULL;
    }
    account->listed_at = MAX(account->listed_at, time);
    return account;
}

static void add_weighed(struct bpf_waits *waits, struct whole_sample *sample, enum wall_event event,
                        uint64_t weight)
{
    sample->head.event_index = event;
    sample->head.period = weight;
    if (!weight)
        return;
    us_add_bpf_sample(waits->translator, sample);
    if (sample->head.message.type == MESSAGE_SAMPLE)
        waits->run_time += (double)weight;
    else
        waits->cost += (1 + (double)sample->pieces->size / BYTES_PER_COST) *
                       (1 + MOST_SURCHARGE * waits->busy_share * waits->busy_share);
}

/* ---- Running ---- */

/*
 * The timer's samples say where a thread runs, and the scheduler says for how long. Giving a sample
 * all the time since the last one would shift weight to whatever follows a gap.
 */
static void take_running(struct bpf_waits *waits, struct whole_sample *sample,
                         struct account *account)
{
    int64_t period = (int64_t)sample->head.period;
    /* The first sample also stands for the time after the last, or brief threads would lose out. */
    account->unsampled_run_time += account->has_running_sample && sample->head.run_time
                                       ? (int64_t)sample->head.run_time
                                       : period;
    account->has_running_sample = true;
    int64_t wanted =
        MAX(period + (account->unsampled_run_time - period) / SHARE_OF_ARREARS, period / 8);
    uint64_t weight =
        book_time(&account->sheet, (uint64_t)wanted, elapsed_at(waits, sample->head.time));
    account->unsampled_run_time -= (int64_t)weight;
    add_weighed(waits, sample, WALL_RUNNING, weight);
}

/* ---- Wakers ---- */

static void free_waker(struct held_waker *waker)
{
    if (waker) {
        us_text_free(&waker->chain);
        us_text_free(&waker->pieces);
    }
    free(waker);
}

static void hold_waker(struct bpf_waits *waits, const struct whole_sample *sample)
{
    uint64_t woken = sample->head.wait.task;
    free_waker(us_map_remove(&waits->wakers, woken));
    struct held_waker *waker = calloc(1, sizeof *waker);
    if (waker) {
        text_add(&waker->chain, sample->chain.data, sample->chain.size);
        text_add(&waker->pieces, sample->pieces->data, sample->pieces->size);
        waker->pieces.failed |= sample->pieces->failed;
        waker->sample = (struct whole_sample){sample->head, text_bytes(&waker->chain),
                                              .pieces = &waker->pieces};
    }
    if (!waker || waker->chain.failed || !us_map_put(&waits->wakers, woken, waker)) {
        waits->translator->out->failed = true;
        free_waker(waker);
    }
}

static void add_waker(struct bpf_waits *waits, struct whole_sample *waker,
                      const struct bpf_sample *woken, uint64_t weight)
{
    struct bpf_sample *head = &waker->head;
    head->time = woken->time;
    if (woken->wait.is_waker_stale) {
        waker->pieces->size = 0;
        head->user_frame_count = head->word_size = 0;
    }
    if (*head->name)
        us_add_thread_name(
            waits->translator->counters, (int32_t)head->pid, (int32_t)head->tid,
            (struct bytes){(uint8_t *)head->name, strnlen(head->name, sizeof head->name)},
            head->time, waits->translator->out);
    add_weighed(waits, waker, WALL_WAKER, weight);
}

/* ---- Waits ---- */

/* Gives the weight for the part of a wait from `start` to `end`, less what has been reported. */
static uint64_t book_part(struct bpf_waits *waits, struct account *account, enum wall_event state,
                          uint64_t weight, uint64_t start, uint64_t end)
{
    uint64_t elapsed = elapsed_at(waits, end);
    if (!weight)
        return 0;
    if (start < account->reported_until)
        return book_time(&account->sheet, time_between(account->reported_until, end), elapsed);
    return weight == time_between(start, end)
               ? book_time(&account->sheet, weight, elapsed)
               : book_estimate(&account->sheet, state, weight, elapsed);
}

static void take_wait(struct bpf_waits *waits, struct whole_sample *sample, struct account *account)
{
    const struct bpf_wait wait = sample->head.wait;
    uint64_t blocked =
        book_part(waits, account, WALL_BLOCKED, wait.blocked_weight, wait.start, wait.woken_at);
    struct held_waker *waker = us_map_get(&waits->wakers, wait.task);
    if (waker && waker->sample.head.wait.woken_at == wait.woken_at) {
        add_waker(waits, &waker->sample, &sample->head, blocked);
        free_waker(us_map_remove(&waits->wakers, wait.task));
    }
    if (wait.start < account->reported_until)
        sample->wait_flags |= WAIT_HAS_EARLIER_PART;
    add_weighed(waits, sample, WALL_BLOCKED, blocked);
    add_weighed(
        waits, sample, WALL_RUNNABLE,
        book_part(waits, account, WALL_RUNNABLE, wait.runnable_weight, wait.woken_at, wait.end));
}

void us_take_wall_sample(struct bpf_waits *waits, struct whole_sample *sample)
{
    if (sample->head.message.type == MESSAGE_WAKER) {
        hold_waker(waits, sample);
        return;
    }
    struct account *account = account_of(waits, sample->head.tid, sample->head.time);
    if (account && sample->head.message.type == MESSAGE_SAMPLE)
        take_running(waits, sample, account);
    else if (account)
        take_wait(waits, sample, account);
}

/* ---- Pacing ---- */

/* The cost that waits may have in a second. */
static double allowance_of(const struct counters *counters)
{
    const struct perf_event_attr *clock = &counters->events.items[WALL_RUNNING].attribute;
    double rate =
        clock->freq ? (double)clock->sample_freq : (double)SECOND / (double)clock->sample_period;
    return rate * (double)counters->cpus.count * WAITS_PER_CLOCK_SAMPLE;
}

void us_begin_waits(struct bpf_waits *waits)
{
    const struct counters *counters = waits->translator->counters;
    struct bpf_control *control = waits->program->control;
    waits->paced_at = record_time(counters);
    waits->next_listing = waits->paced_at + OPEN_WAIT_INTERVAL;
    waits->savings = allowance_of(counters) * SECONDS_OF_SAVINGS;
    control->shortest_kept_wait = FINEST_STRETCH;
    __atomic_store_n(&control->start_time, waits->paced_at, __ATOMIC_RELEASE);
}

void us_pace_waits(struct bpf_waits *waits)
{
    const struct counters *counters = waits->translator->counters;
    double allowance = allowance_of(counters),
           rate = MAX(allowance + waits->savings, allowance / 4);
    uint64_t now = record_time(counters);
    double seconds = (double)(now - waits->paced_at) / (double)SECOND;
    bool is_far_over = waits->cost > rate * (double)PACING_INTERVAL / (double)SECOND;
    if (!waits->paced_at || (now - waits->paced_at < PACING_INTERVAL && !is_far_over))
        return;
    __u32 *stretch = &waits->program->control->shortest_kept_wait;
    double wanted = *stretch * MAX(MIN(waits->cost / seconds / rate, 8), 0.5);
    __atomic_store_n(stretch,
                     (__u32)MAX(MIN(wanted, (double)COARSEST_STRETCH), (double)FINEST_STRETCH),
                     __ATOMIC_RELAXED);
    waits->savings += allowance * seconds - waits->cost;
    waits->savings = MAX(MIN(waits->savings, allowance * SECONDS_OF_SAVINGS), -allowance);
    double capacity = seconds * (double)SECOND * (double)counters->cpus.count;
    waits->busy_share = (waits->busy_share + MIN(waits->run_time / capacity, 1)) / 2;
    waits->cost = waits->run_time = 0;
    waits->paced_at = now;
}

/* ---- Waits that are still open ---- */

bool us_list_open_waits(struct bpf_waits *waits, bool is_last)
{
    uint64_t now = record_time(waits->translator->counters);
    if (!waits->paced_at || (!is_last && now < waits->next_listing))
        return false;
    if (is_last)
        __atomic_store_n(&waits->program->control->stop_time, now, __ATOMIC_RELEASE);
    waits->next_listing = now;
    us_list_threads(waits->program, &waits->listing);
    waits->translator->out->failed |= waits->listing.failed;
    return !waits->listing.failed;
}

/* If the thread has run since it was listed, the copy may be torn, but the wait has its message. */
static void report_open_wait(struct bpf_waits *waits, struct whole_sample *sample,
                             struct account *account)
{
    struct bpf_sample *head = &sample->head;
    struct bpf_wait *wait = &head->wait;
    bool is_last = waits->program->control->stop_time;
    uint64_t length = time_between(MAX(wait->start, account->reported_until), wait->end);
    if (length <= (is_last ? 0 : OPEN_WAIT_INTERVAL / 2) ||
        (!is_last && waits->translator->out->size >= waits->translator->most_size))
        return;
    struct waiting_thread thread = {(int32_t)head->pid, (int32_t)head->tid, user_sp(head),
                                    &account->mapping};
    sample->pieces->size = 0;
    if (head->word_size)
        us_copy_stack_from_outside(waits->translator->counters, &waits->copier, thread,
                                   waits->program->control->copy_limit, sample->pieces);
    struct thread_timer timer;
    if (!us_read_timer(waits->program, wait->task, &timer) || !timer.is_waiting ||
        timer.since != wait->start)
        return;
    head->time = wait->end;
    wait->blocked_weight = time_between(wait->start, wait->woken_at);
    wait->runnable_weight = time_between(wait->woken_at, wait->end);
    sample->wait_flags = !is_last && wait->woken_at == wait->end ? WAIT_HAS_LATER_PART : 0;
    double cost = waits->cost;
    take_wait(waits, sample, account);
    waits->cost = cost;
    account->reported_until = wait->end;
}

/* Frees the accounts or wakers that were last heard of before this time. */
static void forget_old(struct bpf_waits *waits, struct map *map, uint64_t before)
{
    struct map kept = {0};
    bool are_wakers = map == &waits->wakers;
    for (size_t i = 0; i < map->capacity; i++) {
        void *value = map->slots[i].value;
        if (!value)
            continue;
        uint64_t time = are_wakers ? ((struct held_waker *)value)->sample.head.time
                                   : ((struct account *)value)->listed_at;
        if (time >= before && us_map_put(&kept, map->slots[i].key, value))
            continue;
        if (time >= before)
            waits->translator->out->failed = true;
        are_wakers ? free_waker(value) : free(value);
    }
    us_map_free(map);
    *map = kept;
}

void us_report_open_waits(struct bpf_waits *waits)
{
    uint64_t listed_at = waits->next_listing;
    for (struct cursor rest = cursor_over(text_bytes(&waits->listing)); cursor_left(&rest);) {
        struct whole_sample sample = us_read_bpf_sample(&rest, &waits->pieces);
        struct account *account = account_of(waits, sample.head.tid, listed_at);
        if (account && sample.head.message.type == MESSAGE_OPEN_WAIT)
            report_open_wait(waits, &sample, account);
    }
    us_clear_copier(&waits->copier);
    forget_old(waits, &waits->accounts, listed_at);
    forget_old(waits, &waits->wakers, time_between(OPEN_WAIT_INTERVAL, listed_at));
    uint64_t work = record_time(waits->translator->counters) - listed_at;
    waits->next_listing += MAX(OPEN_WAIT_INTERVAL, work * REST_PER_LISTING);
}

void us_waits_free(struct bpf_waits *waits)
{
    forget_old(waits, &waits->accounts, UINT64_MAX);
    forget_old(waits, &waits->wakers, UINT64_MAX);
    us_text_free(&waits->listing);
    us_text_free(&waits->pieces);
}
