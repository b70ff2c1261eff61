/* Setting up. Modules and function tables are found as they are met, so there is little to do. */
#include <windows.h>

#include "self/self.h"

static SRWLOCK lock = SRWLOCK_INIT;

void us_self_take_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void us_self_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

/* Windows has no fork. */
void us_self_begin_naming(void)
{
}

void us_self_end_naming(void)
{
}

static struct window bounds_in_ntdll(const char *name)
{
    DWORD64 start = (uintptr_t)us_find_in_ntdll(name), base;
    const RUNTIME_FUNCTION *entry = start ? RtlLookupFunctionEntry(start, &base, NULL) : NULL;
    return entry ? (struct window){start, base + entry->EndAddress} : (struct window){0};
}

static bool set_up(struct self *self, const void *host, unspool_error *error)
{
    self->host = *(const struct host *)host;
    unspool_space *nothing = unspool_space_new(error);
    bool is_published = nothing && us_publish_found(self, nothing, error);
    unspool_space_free(nothing);
    return is_published;
}

/* This comes before taking our lock, as a DllMain may call us under the loader's lock. */
static struct host ask_loader(void)
{
    struct host host;
    for (size_t i = 0; i < NTDLL_ROOT_COUNT; i++)
        host.roots[i] = bounds_in_ntdll(us_ntdll_roots[i]);
    us_watch_loader();
    return host;
}

bool unspool_self_open(const unspool_self_options *given, unspool_error *error)
{
    struct host host = ask_loader();
    return us_self_open(given, set_up, &host, error);
}

struct self *us_self_open_private(const unspool_self_options *options, unspool_error *error)
{
    struct host host = ask_loader();
    us_self_take_lock();
    struct self *self = us_self_new(options, set_up, &host, error);
    us_self_unlock();
    return self;
}

bool unspool_self_refresh(unspool_error *error)
{
    bool is_open = us_self_lock(error) != NULL;
    if (is_open)
        us_self_unlock();
    return is_open;
}
