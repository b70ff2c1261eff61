/* What backtraces need of Windows on x86-64. linux/host.h has the same names. */
#ifndef UNSPOOL_SELF_WINDOWS_HOST_H
#define UNSPOOL_SELF_WINDOWS_HOST_H

#include "object/pe/pe.h"
#include "self/memory.h"
#include "self/view.h"
#include "self/windows/function_tables.h"
#include "self/windows/loader.h"

enum {
    LONGEST_PATH = 3072,
};

#define NATIVE_METHOD UNSPOOL_METHOD_PDATA

struct host {
    struct window roots[NTDLL_ROOT_COUNT];
};

/* In each workspace. */
struct host_room {
    struct library_view view;
    struct table_code table_code;
};

/* How a thread's block begins, as NT_TIB. <windows.h> stays out of the portable files. */
struct thread_block {
    uintptr_t exception_list, stack_top, lowest_committed;
};

static inline const void *this_thread(void)
{
    const void *block;
    __asm__ volatile("mov %%gs:0x30, %0" : "=r"(block));
    return block;
}

/* The stack of the thread or of its present fiber, if `sp` lies in it, or else nothing. */
static inline struct window own_stack(const struct host *host, uintptr_t sp)
{
    (void)host;
    const struct thread_block *block = this_thread();
    struct window stack = {block->lowest_committed, block->stack_top};
    return window_holds(stack, sp, 1) ? stack : (struct window){0};
}

int us_last_error(void);
void us_set_last_error(int code);

static inline int last_error(void)
{
    return us_last_error();
}

static inline void set_last_error(int code)
{
    us_set_last_error(code);
}

static inline uint64_t loader_salt(void)
{
    return atomic_load(&us_loader_salt);
}

/* The loader's salt covers all libraries, so none needs an identity. */
static inline uint64_t us_guess_identity(const struct host *host, uint64_t address,
                                         bool may_be_wild)
{
    (void)host, (void)address, (void)may_be_wild;
    return 0;
}

static inline bool is_in_root_function(const struct host *host, uint64_t address)
{
    for (size_t i = 0; i < NTDLL_ROOT_COUNT; i++) {
        if (window_holds(host->roots[i], address, 1))
            return true;
    }
    return false;
}

static inline const struct region *unknown_code(struct host_room *room)
{
    return us_view_unknown_code(&room->table_code);
}

#endif
