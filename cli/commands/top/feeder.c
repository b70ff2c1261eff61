/* The thread that feeds top's profiler, and copies or saves its profile when it is told to. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "top.h"

enum {
    MOST_NUMBERED_NAMES = 10000,
};

/* ---- Warnings ---- */

void keep_warning(void *context, const char *message)
{
    struct feeder *feeder = context;
    char kept[LONGEST_MESSAGE];
    snprintf(kept, sizeof kept, "%s", message);
    uint64_t hash = hash_of_warning(kept);
    pthread_mutex_lock(&feeder->lock);
    size_t count = feeder->warning_count;
    bool is_new = count < MOST_WARNINGS;
    for (size_t i = 0; is_new && i < count; i++)
        is_new = hash_of_warning(feeder->warnings[i]) != hash;
    if (is_new) {
        snprintf(feeder->warnings[feeder->warning_count++], LONGEST_MESSAGE, "%s",
                 count + 1 < MOST_WARNINGS ? kept : "further warnings are left out");
        post_event(EVENT_OTHER);
    }
    pthread_mutex_unlock(&feeder->lock);
}

size_t count_warnings(struct feeder *feeder)
{
    pthread_mutex_lock(&feeder->lock);
    size_t count = feeder->warning_count;
    pthread_mutex_unlock(&feeder->lock);
    return count;
}

/* ---- Saving ---- */

/* Tries "a.html", "a-2.html" and so on. Returns a descriptor, or -1 with errno set. */
static int create_new_file(const char *wanted, char path[PATH_MAX])
{
    const char *name = basename(wanted), *ending = strchrnul(name + (*name == '.'), '.');
    int descriptor = -1;
    errno = EEXIST;
    for (unsigned number = 1; descriptor < 0 && errno == EEXIST && number <= MOST_NUMBERED_NAMES;
         number++) {
        char suffix[16] = "";
        if (number > 1)
            snprintf(suffix, sizeof suffix, "-%u", number);
        if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)(ending - wanted), wanted, suffix, ending) <
            PATH_MAX)
            descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        else
            errno = ENAMETOOLONG;
    }
    return descriptor;
}

bool check_saving(const struct profile_choice *saving)
{
    char path[PATH_MAX];
    int descriptor = create_new_file(saving->output, path);
    if (descriptor < 0)
        return !fail("%s: %s", saving->output, strerror(errno));
    close(descriptor);
    unlink(path);
    return true;
}

static void save(const struct feeder *feeder, struct news *news)
{
    char path[PATH_MAX];
    struct destination file = {.descriptor = create_new_file(feeder->saving->output, path)};
    const char *cause = file.descriptor < 0 ? strerror(errno) : NULL;
    unspool_error error;
    if (!cause) {
        if (!unspool_profiler_write(feeder->profiler, &feeder->saving->options,
                                    write_to_destination, &file, &error))
            cause = file.failure ? strerror(file.failure) : error.message;
        if (close(file.descriptor) != 0 && !cause)
            cause = strerror(errno);
        if (cause)
            unlink(path);
    }
    news->has_failed_to_save = cause != NULL;
    snprintf(news->message, sizeof news->message, "%s %.700s%s%.256s",
             cause ? "cannot save" : "wrote", path, cause ? ": " : "", cause ? cause : "");
}

/* ---- The thread ---- */

static void clear_single_orders(struct orders *orders)
{
    orders->ends_interval = orders->forgets = orders->saves = false;
}

/* Returns false if it must exit. Once there is nothing more to feed, this waits. */
static bool take_orders(struct feeder *feeder, bool waits, struct orders *orders)
{
    pthread_mutex_lock(&feeder->lock);
    while (waits && !feeder->are_orders_new && !feeder->must_exit)
        pthread_cond_wait(&feeder->has_orders, &feeder->lock);
    bool goes_on = feeder->are_orders_new || !feeder->must_exit;
    *orders = feeder->orders;
    clear_single_orders(&feeder->orders);
    feeder->are_orders_new = false;
    pthread_mutex_unlock(&feeder->lock);
    return goes_on;
}

/* How long the profiler's intervals were. A stall or Ctrl-Z makes one longer than was asked. */
struct window {
    double lengths[MOST_INTERVALS]; /* A ring, in seconds. */
    size_t next;
    double start_of_interval;
};

/* Returns false if memory ran out. */
static bool move_window(const struct feeder *feeder, const struct orders *orders,
                        struct window *window, struct news *news)
{
    double now = seconds_by_clock(CLOCK_MONOTONIC);
    if (orders->forgets) {
        unspool_profiler_set_aside(feeder->profiler, 0, NULL);
        *window = (struct window){.start_of_interval = now};
    } else if (orders->is_paused) {
        unspool_profiler_reset(feeder->profiler);
        window->start_of_interval = now;
    } else if (orders->ends_interval) {
        if (!unspool_profiler_set_aside(feeder->profiler, feeder->most_intervals, &news->failure))
            return false;
        window->lengths[window->next] = now - window->start_of_interval;
        window->next = (window->next + 1) % feeder->most_intervals;
        window->start_of_interval = now;
    }
    news->seconds = now - window->start_of_interval;
    for (size_t i = 0; i < feeder->most_intervals; i++)
        news->seconds += window->lengths[i];
    return true;
}

static void carry_out(const struct feeder *feeder, const struct orders *orders, struct news *news)
{
    unspool_profiler *profiler = feeder->profiler;
    news->ends_interval = orders->ends_interval;
    if (orders->saves)
        save(feeder, news);
    news->keys = orders->keys;
    news->profile = orders->keys == FUNCTION_KEYS
                        ? unspool_profiler_copy_profile(profiler, &news->failure)
                        : unspool_profiler_copy_groups(profiler, orders->keys, &news->failure);
}

/* Replaces news that has not been taken, but keeps its message and its end of an interval. */
static void publish(struct feeder *feeder, struct news *news)
{
    pthread_mutex_lock(&feeder->lock);
    struct news *old = &feeder->news;
    unspool_profile_free(old->profile);
    news->ends_interval |= old->ends_interval;
    if (!*news->message)
        memcpy(news->message, old->message, sizeof news->message);
    *old = *news;
    pthread_mutex_unlock(&feeder->lock);
    news->profile = NULL;
    *news->message = '\0';
    post_event(EVENT_OTHER);
}

static void *feed(void *context)
{
    struct feeder *feeder = context;
    struct news news = {0};
    struct window window = {.start_of_interval = seconds_by_clock(CLOCK_MONOTONIC)};
    struct orders orders;
    while (!news.failure.status) {
        bool had_ended = news.has_ended;
        news.has_ended = had_ended || unspool_profiler_feed(feeder->profiler, 0, &news.failure) !=
                                          UNSPOOL_FEEDING_CANCELLED;
        if (!take_orders(feeder, had_ended, &orders))
            break;
        if (!news.failure.status && move_window(feeder, &orders, &window, &news))
            carry_out(feeder, &orders, &news);
        publish(feeder, &news);
    }
    return NULL;
}

/* ---- For the main thread ---- */

bool start_feeder(struct feeder *feeder)
{
    int cause = pthread_create(&feeder->thread, NULL, feed, feeder);
    if (cause)
        fail("cannot start a thread: %s", strerror(cause));
    return !cause;
}

static void rouse_and_unlock(struct feeder *feeder)
{
    pthread_cond_signal(&feeder->has_orders);
    pthread_mutex_unlock(&feeder->lock);
    unspool_profiler_cancel(feeder->profiler);
}

void give_orders(struct feeder *feeder, struct orders *orders)
{
    pthread_mutex_lock(&feeder->lock);
    struct orders old = feeder->orders;
    feeder->orders = *orders;
    feeder->orders.ends_interval |= old.ends_interval;
    feeder->orders.forgets |= old.forgets;
    feeder->orders.saves |= old.saves;
    feeder->are_orders_new = true;
    rouse_and_unlock(feeder);
    clear_single_orders(orders);
}

struct news take_news(struct feeder *feeder)
{
    pthread_mutex_lock(&feeder->lock);
    struct news news = feeder->news;
    feeder->news.profile = NULL;
    feeder->news.ends_interval = false;
    *feeder->news.message = '\0';
    pthread_mutex_unlock(&feeder->lock);
    return news;
}

void stop_feeder(struct feeder *feeder)
{
    pthread_mutex_lock(&feeder->lock);
    feeder->must_exit = true;
    rouse_and_unlock(feeder);
    pthread_join(feeder->thread, NULL);
}
