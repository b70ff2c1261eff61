/* Learning what memory can be read, and where a thread's stack lies. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "self/linux/host.h"

enum {
    KERNEL_SIGNAL_SET = 8,
    FURTHEST_GROWTH = 16 << 20, /* An sp further than this from the known stack is on another. */
};

SIGNAL_SAFE_TLS struct thread_stack us_thread_stack;

/* rt_sigprocmask reads its set before it refuses the operation, and so changes nothing. */
static bool is_page_readable(uintptr_t page)
{
    int saved_errno = errno;
    bool is_readable = page &&
                       syscall(SYS_rt_sigprocmask, -1, page, NULL, (size_t)KERNEL_SIGNAL_SET) < 0 &&
                       errno == EINVAL;
    errno = saved_errno;
    return is_readable;
}

static uintptr_t page_of(uint64_t address)
{
    return (uintptr_t)address & ~(uintptr_t)(PROBED_PAGE - 1);
}

bool us_is_readable(uint64_t address, size_t size)
{
    if (address > UINTPTR_MAX - size)
        return false;
    for (uintptr_t page = page_of(address); page < address + size; page += PROBED_PAGE) {
        if (!is_page_readable(page))
            return false;
    }
    return true;
}

/* C libraries keep a thread's variables just above its stack, but for the first thread's. */
static uintptr_t top_of_thread(uintptr_t main_top)
{
    uintptr_t top = atomic_load(&us_thread_stack.high);
    if (!top) {
        top = syscall(SYS_gettid) == getpid() ? main_top : (uintptr_t)&us_thread_stack;
        atomic_store(&us_thread_stack.high, top);
    }
    return top;
}

/* A fiber's stack can be unmapped later, so only what joins the thread's own is remembered. */
struct window us_thread_stack_from(uint64_t sp, uintptr_t main_top)
{
    struct window known = known_thread_stack();
    if (window_holds(known, sp, 1))
        return known;
    uintptr_t top = top_of_thread(main_top), low = known.low ? known.low : top;
    if (sp >= low || low - sp > FURTHEST_GROWTH ||
        page_of(sp) <= atomic_load(&us_thread_stack.floor))
        return (struct window){0};
    for (uintptr_t page = page_of(sp); page < low; page += PROBED_PAGE) {
        if (!is_page_readable(page)) {
            atomic_store(&us_thread_stack.floor, page);
            return (struct window){0};
        }
    }
    atomic_store(&us_thread_stack.low, page_of(sp));
    return (struct window){page_of(sp), top};
}
