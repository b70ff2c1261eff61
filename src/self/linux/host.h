/* What backtraces need of Linux. windows/host.h has the same names. All of it is signal-safe. */
#ifndef UNSPOOL_SELF_LINUX_HOST_H
#define UNSPOOL_SELF_LINUX_HOST_H

#include <errno.h>

#include "self/linux/libraries.h"
#include "self/memory.h"
#include "unwind/space.h"

enum {
    BUILD_ID_HINTS = 256,
    LONGEST_PATH = 4096,
};

#define NATIVE_METHOD \
    (NATIVE_ARCH == UNSPOOL_ARCH_ARM ? UNSPOOL_METHOD_ARM_EXIDX : UNSPOOL_METHOD_EH_FRAME)

struct host {
    uintptr_t main_stack_top;
    _Atomic uint32_t build_id_offsets[BUILD_ID_HINTS]; /* From a library's header. Only hints. */
};

/* In each workspace. */
struct host_room {
    struct library_view view;
};

/* The part of a thread's own stack that has been probed. It lasts as long as the thread. */
struct thread_stack {
    atomic_uintptr_t low, high;
    atomic_uintptr_t floor; /* An unreadable page below the stack, or 0. */
};

/* glibc allocates on first use in any other model. musl never does, and refuses this in dlopen. */
#if defined(__GLIBC__)
#define SIGNAL_SAFE_TLS _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define SIGNAL_SAFE_TLS _Thread_local
#endif

extern SIGNAL_SAFE_TLS struct thread_stack us_thread_stack;

static inline struct window known_thread_stack(void)
{
    uintptr_t low = atomic_load_explicit(&us_thread_stack.low, memory_order_acquire);
    return (struct window){
        low, low ? atomic_load_explicit(&us_thread_stack.high, memory_order_relaxed) : 0};
}

/* The thread's stack, if `sp` lies in it, or else nothing. `main_top` is in the first thread's. */
struct window us_thread_stack_from(uint64_t sp, uintptr_t main_top);

/* The same, for the sp of the caller. */
static inline struct window own_stack(const struct host *host, uintptr_t sp)
{
    struct window known = known_thread_stack();
    return LIKELY(window_holds(known, sp, 1)) ? known
                                              : us_thread_stack_from(sp, host->main_stack_top);
}

static inline const void *this_thread(void)
{
    return &us_thread_stack;
}

static inline int last_error(void)
{
    return errno;
}

static inline void set_last_error(int code)
{
    errno = code;
}

/*
 * Linux's loader does not report unloading, so each library that can be unloaded adds its own
 * identity to the salt instead.
 */
static inline uint64_t loader_salt(void)
{
    return 0;
}

/* Most likely the identity of the library here, and never one that is not loaded; or else 0. */
uint64_t us_guess_identity(const struct host *host, uint64_t address, bool may_be_wild);

/* On Linux the unwind tables mark the roots. */
static inline bool is_in_root_function(const struct host *host, uint64_t address)
{
    (void)host, (void)address;
    return false;
}

static inline const struct region *unknown_code(struct host_room *room)
{
    static const struct region undescribed;
    (void)room;
    return &undescribed;
}

#endif
