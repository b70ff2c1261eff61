#include "sender.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "queue.h"

/* In seconds. */
#define FIRST_BACKOFF 0.25
#define LONGEST_BACKOFF 30.0
#define LONGEST_RETRY_AFTER 3600.0
#define LONGEST_SPREAD 10.0
#define TIME_TO_FINISH 3.0

struct otlp_sender {
    const struct agent_options *options;
    struct otlp_queue queue;
    pthread_t thread;
    bool is_started;
    int news;             /* An eventfd, for a new interval or the order to finish. */
    atomic_bool has_news; /* Of an interval. */
    atomic_bool must_finish;
    double finish_by; /* Set before `must_finish`. */
    double backoff;   /* 0 while the collector takes what it is sent. */
};

static double now(void)
{
    return seconds_by_clock(CLOCK_MONOTONIC);
}

/* From 0 to 1. It keeps the machines of a fleet from acting in step. */
static double random_share(void)
{
    uint16_t value;
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value)
        return 0.5;
    return (double)value / UINT16_MAX;
}

/* ---- Waiting ---- */

static bool is_out_of_time(void *context)
{
    const struct otlp_sender *sender = context;
    return sender->must_finish && now() >= sender->finish_by;
}

static void await_signal(struct otlp_sender *sender, int milliseconds)
{
    if (poll(&(struct pollfd){sender->news, POLLIN, 0}, 1, milliseconds) > 0)
        eventfd_read(sender->news, &(eventfd_t){0});
}

/* Returns false if the order to finish cut it short. */
static bool rest(struct otlp_sender *sender, double seconds)
{
    for (double end = now() + seconds; (seconds = end - now()) > 0 && !sender->must_finish;)
        await_signal(sender, (int)(seconds * 1000) + 1);
    return seconds <= 0;
}

/* A fleet's intervals all end at once, so each machine waits a little longer than that. */
static void await_interval(struct otlp_sender *sender)
{
    while (!sender->must_finish && !sender->has_news)
        await_signal(sender, -1);
    double length = sender->options->interval, time = seconds_by_clock(CLOCK_REALTIME);
    double since_end = time - (double)(int64_t)(time / length) * length;
    rest(sender, random_share() * MIN(length / 6, LONGEST_SPREAD) - since_end);
}

/* The pause is saved, so that an agent that keeps restarting does not press a busy collector. */
static void save_retry_after(struct otlp_sender *sender, uint64_t retry_after)
{
    struct otlp_progress *progress = &sender->queue.progress;
    double seconds = MIN((double)retry_after, LONGEST_RETRY_AFTER);
    progress->retry_at = (uint64_t)(seconds_by_clock(CLOCK_REALTIME) + seconds) + 1;
    snprintf(progress->busy_url, sizeof progress->busy_url, "%s",
             shown_otlp_url(sender->queue.client));
    save_otlp_progress(progress);
    progress->retry_at = 0; /* The next save comes after that time. */
}

/* Returns false if the order to finish came first. */
static bool await_saved_retry_after(struct otlp_sender *sender)
{
    struct otlp_progress *progress = &sender->queue.progress;
    const char *url = shown_otlp_url(sender->queue.client);
    double seconds = (double)progress->retry_at - seconds_by_clock(CLOCK_REALTIME);
    seconds = MIN(seconds, LONGEST_RETRY_AFTER);
    progress->retry_at = 0;
    if (seconds <= 0 || strncmp(progress->busy_url, url, sizeof progress->busy_url - 1) != 0)
        return true;
    inform_user(progress->folder->shared, "%s asked for a pause, of which %.0f s are left", url,
                seconds);
    return rest(sender, seconds);
}

/* Returns false if the order to finish came first. */
static bool back_off(struct otlp_sender *sender, uint64_t retry_after)
{
    sender->backoff =
        sender->backoff > 0 ? MIN(2 * sender->backoff, LONGEST_BACKOFF) : FIRST_BACKOFF;
    double jitter = random_share() * sender->backoff / 2;
    return rest(sender, jitter + (retry_after ? MIN((double)retry_after, LONGEST_RETRY_AFTER)
                                              : sender->backoff / 2));
}

/* Catching up at full speed would use up the budget of CPU, and samples would be shed. */
static void pace(struct otlp_sender *sender, double used_cpu)
{
    rest(sender, MIN(4 * used_cpu / sender->options->most_cpu, sender->options->interval / 4));
}

/* ---- Sending ---- */

/* Sends the intervals that are in the folder now, until one has to wait. */
static void send_folder(struct otlp_sender *sender, struct otlp_answer *answer)
{
    const struct folder *folder = &sender->options->folder;
    struct interval_file *files;
    size_t count;
    *answer = (struct otlp_answer){.outcome = OTLP_ACCEPTED};
    if (!list_intervals(folder->descriptor, last_done(&sender->queue.progress), &files, &count)) {
        warn_user(folder->shared, "%s: %s", folder->path, strerror(errno));
        answer->outcome = OTLP_TRY_LATER;
        return;
    }
    for (size_t i = 0; i < count && answer->outcome == OTLP_ACCEPTED && !is_out_of_time(sender);
         i++) {
        double cpu_before = seconds_by_clock(CLOCK_THREAD_CPUTIME_ID);
        send_interval(&sender->queue, &files[i], answer);
        if (answer->outcome == OTLP_ACCEPTED)
            sender->backoff = 0;
        if (answer->outcome == OTLP_ACCEPTED && i + 1 < count)
            pace(sender, seconds_by_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
    }
    free(files);
}

static void *run_sender(void *context)
{
    struct otlp_sender *sender = context;
    if (!await_saved_retry_after(sender))
        return NULL;
    for (;;) {
        bool is_last_try = sender->must_finish;
        sender->has_news = false;
        struct otlp_answer answer;
        send_folder(sender, &answer);
        if (answer.retry_after)
            save_retry_after(sender, answer.retry_after);
        if (is_last_try)
            return NULL;
        /* A refusal backs off too, or one wrong token would lose a whole backlog at once. */
        if (answer.outcome == OTLP_ACCEPTED)
            await_interval(sender);
        else if (!back_off(sender, answer.retry_after) && answer.retry_after)
            return NULL;
    }
}

/* ---- For the agent's main thread ---- */

struct otlp_sender *new_otlp_sender(const struct agent_options *options)
{
    struct otlp_sender *sender = calloc(1, sizeof *sender);
    int news = sender ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (news < 0) {
        fail("cannot start sending: %s", strerror(errno));
        free(sender);
        return NULL;
    }
    sender->options = options;
    sender->news = news;
    sender->queue = (struct otlp_queue){
        .settings = &options->otlp,
        .client = new_otlp_client(&options->otlp, options->folder.shared, is_out_of_time, sender),
        .most_bytes = options->otlp.most_bytes,
        .progress.file = -1,
    };
    if (sender->queue.client)
        return sender;
    finish_otlp_sender(sender);
    return NULL;
}

bool start_otlp_sender(struct otlp_sender *sender)
{
    if (!sender)
        return true;
    load_otlp_progress(&sender->queue.progress, &sender->options->folder);
    inform_user(sender->options->folder.shared, "sending intervals to %s, by OTLP " OTLP_VERSION,
                shown_otlp_url(sender->queue.client));
    int failure = pthread_create(&sender->thread, NULL, run_sender, sender);
    if (failure)
        fail("cannot start sending: %s", strerror(failure));
    return sender->is_started = !failure;
}

void wake_otlp_sender(struct otlp_sender *sender)
{
    if (!sender)
        return;
    sender->has_news = true;
    eventfd_write(sender->news, 1);
}

static void print_totals(const struct otlp_sender *sender)
{
    const struct otlp_queue *queue = &sender->queue;
    const struct folder *folder = &sender->options->folder;
    struct interval_file *files;
    size_t count;
    if (!list_intervals(folder->descriptor, last_done(&queue->progress), &files, &count))
        return;
    inform_user(folder->shared,
                "intervals sent: %" PRIu64 ", in %" PRIu64
                " bytes; waiting in the folder: %zu; given up so far: %" PRIu64,
                queue->sent_intervals, queue->sent_bytes, count, queue->progress.given_up);
    free(files);
}

void finish_otlp_sender(struct otlp_sender *sender)
{
    if (!sender)
        return;
    if (sender->is_started) {
        sender->finish_by = now() + TIME_TO_FINISH;
        sender->must_finish = true;
        eventfd_write(sender->news, 1);
        pthread_join(sender->thread, NULL);
        print_totals(sender);
    }
    close_otlp_progress(&sender->queue.progress);
    free_otlp_client(sender->queue.client);
    close(sender->news);
    free(sender);
}
