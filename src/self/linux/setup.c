/* Setting up and refreshing, under locks that survive a fork. */
#include <pthread.h>
#include <sys/auxv.h>
#include <time.h>

#include "self/linux/loader.h"
#include "self/self.h"

enum {
    NAP_NANOSECONDS = 50 * 1000,
};

/* No fork may happen while we hold our lock or the loader's, which glibc does not reset. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, listing = PTHREAD_MUTEX_INITIALIZER;
static SIGNAL_SAFE_TLS bool is_locking, is_naming, has_locked_for_fork;
static atomic_size_t naming_count; /* Of threads. It rises only under the lock. */

void us_self_take_lock(void)
{
    is_locking = true;
    pthread_mutex_lock(&lock);
}

void us_self_unlock(void)
{
    pthread_mutex_unlock(&lock);
    is_locking = false;
}

void us_self_begin_naming(void)
{
    is_naming = true;
    naming_count++;
}

void us_self_end_naming(void)
{
    naming_count--;
    is_naming = false;
}

static void watch_forks(void);

static bool list_libraries(struct library_list *libraries, unspool_error *error)
{
    static pthread_once_t forks_watched = PTHREAD_ONCE_INIT;
    pthread_once(&forks_watched, watch_forks);
    is_locking = true;
    pthread_mutex_lock(&listing);
    bool is_listed = us_list_libraries(libraries, error);
    pthread_mutex_unlock(&listing);
    is_locking = false;
    return is_listed;
}

/* A crash handler may fork while its own thread holds a lock. */
static void begin_fork(void)
{
    has_locked_for_fork = !is_locking && !is_naming;
    if (has_locked_for_fork) {
        pthread_mutex_lock(&listing);
        us_self_take_lock();
        while (naming_count)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

static void end_fork(void)
{
    if (has_locked_for_fork) {
        us_self_unlock();
        pthread_mutex_unlock(&listing);
    }
}

static void start_child(void)
{
    us_loader_note_fork();
    naming_count = is_naming;
    if (current_self())
        us_release_other_threads(current_self());
    end_fork();
}

static void watch_forks(void)
{
    pthread_atfork(begin_fork, end_fork, start_child);
}

/*
 * A refresh reads the libraries' files. Set-up avoids that where it can, to stay fast. This is
 * inlined so that a program that never refreshes links none of what only a refresh needs.
 */
static ALWAYS_INLINE bool find_code(struct self *self, const struct library_list *libraries,
                                    bool is_refresh, unspool_error *error)
{
    unspool_space *space = unspool_space_new(error);
    if (!space)
        return false;
    bool is_whole = us_map_libraries(self, libraries, is_refresh, space) &&
                    (!is_refresh || us_add_announced_code(self, space));
    is_whole = is_whole ? us_publish_found(self, space, error) : us_fail_memory(error);
    unspool_space_free(space);
    return is_whole;
}

static bool set_up(struct self *self, const void *libraries, unspool_error *error)
{
    /* The kernel puts these bytes above the first frame. */
    self->host.main_stack_top = getauxval(AT_RANDOM);
    return find_code(self, libraries, false, error);
}

/* Asks the loader before taking our lock, as a constructor may call us under the loader's lock. */
bool unspool_self_open(const unspool_self_options *given, unspool_error *error)
{
    struct library_list libraries;
    if (!list_libraries(&libraries, error))
        return false;
    bool is_open = us_self_open(given, set_up, &libraries, error);
    us_free_library_list(&libraries);
    return is_open;
}

bool unspool_self_refresh(unspool_error *error)
{
    struct library_list libraries;
    if (!list_libraries(&libraries, error))
        return false;
    struct self *self = us_self_lock(error);
    bool is_done = self && find_code(self, &libraries, true, error);
    if (self)
        us_self_unlock();
    us_free_library_list(&libraries);
    return is_done;
}

struct self *us_self_open_private(const unspool_self_options *options, unspool_error *error)
{
    struct library_list libraries;
    if (!list_libraries(&libraries, error))
        return NULL;
    us_self_take_lock();
    struct self *self = us_self_new(options, set_up, &libraries, error);
    us_self_unlock();
    us_free_library_list(&libraries);
    return self;
}

bool us_self_refresh_private(struct self *self)
{
    struct library_list libraries;
    if (!us_list_libraries(&libraries, NULL))
        return false;
    bool is_done = find_code(self, &libraries, true, NULL);
    us_free_library_list(&libraries);
    return is_done;
}

void us_self_note_lone_child(void)
{
    pthread_mutex_init(&lock, NULL);
    us_loader_note_lone_child();
}
