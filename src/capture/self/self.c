/* Opening, refreshing and closing. */
#include "capture/self/self.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unspool/locate.h>

#include "capture/self/machine.h"
#include "capture/self/memory.h"

_Atomic(struct self *) us_self;

/* No fork may happen under the lock, nor while we hold the loader's, which glibc does not reset. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, listing = PTHREAD_MUTEX_INITIALIZER;
static SIGNAL_SAFE_TLS bool is_locking, has_locked_for_fork;

static void take_lock(void)
{
    is_locking = true;
    pthread_mutex_lock(&lock);
}

void us_self_unlock(void)
{
    pthread_mutex_unlock(&lock);
    is_locking = false;
}

static bool list_libraries(struct library_list *libraries, unspool_error *error)
{
    is_locking = true;
    pthread_mutex_lock(&listing);
    bool is_listed = us_list_libraries(libraries, error);
    pthread_mutex_unlock(&listing);
    is_locking = false;
    return is_listed;
}

struct self *us_self_lock(unspool_error *error)
{
    take_lock();
    struct self *self = current_self();
    if (!self) {
        us_self_unlock();
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "unspool_self_open() must be called first");
    }
    return self;
}

/* A crash handler may fork while its own thread holds a lock. */
static void begin_fork(void)
{
    has_locked_for_fork = !is_locking;
    if (has_locked_for_fork) {
        pthread_mutex_lock(&listing);
        take_lock();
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
    if (current_self())
        us_release_other_threads(current_self());
    end_fork();
}

static void watch_forks(void)
{
    pthread_atfork(begin_fork, end_fork, start_child);
}

unspool_locator *us_self_locator(struct self *self)
{
    if (!self->options.locator)
        self->options.locator = self->own_locator = unspool_locator_new(NULL, NULL);
    return self->options.locator;
}

static void free_self(struct self *self)
{
    us_free_symbolizers(self);
    us_free_maps(self);
    unspool_locator_free(self->own_locator);
    free(self);
}

/* A refresh has the time to read files. */
static bool find_code(struct self *self, const struct library_list *libraries, bool is_refresh,
                      unspool_error *error)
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

static bool open_first(const unspool_self_options *options, const struct library_list *libraries,
                       unspool_error *error)
{
    if (!us_arch(NATIVE_ARCH))
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build lacks its own architecture");
    struct self *self = calloc(1, sizeof *self);
    if (!self)
        return us_fail_memory(error);
    self->options = *options;
    self->open_count = 1;
    self->address_mask = us_native_address_mask();
    self->main_stack_top = getauxval(AT_RANDOM); /* The kernel puts it above the first frame. */
    us_measure_marks(&self->marks, self->address_mask);
    if (!find_code(self, libraries, false, error)) {
        free_self(self);
        return false;
    }
    atomic_store(&us_self, self);
    return true;
}

/* The loader is asked before the lock is taken, as a constructor may call us under the loader's. */
bool unspool_self_open(const unspool_self_options *given, unspool_error *error)
{
    static pthread_once_t forks_watched = PTHREAD_ONCE_INIT;
    unspool_self_options options;
    struct library_list libraries;
    pthread_once(&forks_watched, watch_forks);
    if (!us_read_options(&options, sizeof options, given, error) ||
        !list_libraries(&libraries, error))
        return false;
    take_lock();
    struct self *self = current_self();
    if (self)
        self->open_count++;
    bool is_open = self || open_first(&options, &libraries, error);
    us_self_unlock();
    us_free_library_list(&libraries);
    return is_open;
}

void unspool_self_close(void)
{
    struct self *self = us_self_lock(NULL);
    if (!self)
        return;
    if (--self->open_count == 0) {
        atomic_store(&us_self, NULL);
        free_self(self);
    }
    us_self_unlock();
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
