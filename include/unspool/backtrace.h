/*
 * Stacks of this very process, on Linux and on Windows for x86-64: a crash handler in one call, as
 * in examples/crash_handler.c, and backtraces at any time, as in examples/sampler.c. Their state is
 * global, so that a runtime and a profiler need not know of each other.
 */
#ifndef UNSPOOL_BACKTRACE_H
#define UNSPOOL_BACKTRACE_H

#include <unspool/code.h>
#include <unspool/symbolize.h>

/* ---- A crash handler. It needs none of the other calls. ---- */

enum {
    /* Writes only addresses and build ids. For a sandbox that forbids new processes. */
    UNSPOOL_CRASH_NO_NAMES = 1 << 0,
    /* Leaves the calls of pthread_create() and thrd_create() as they are. */
    UNSPOOL_CRASH_NO_THREAD_HOOK = 1 << 1,
    /* For earlier handlers that recover from faults: only what they give up on is reported. */
    UNSPOOL_CRASH_EARLIER_HANDLERS_FIRST = 1 << 2,
};

typedef struct unspool_crash_handler_options {
    size_t size;
    const char *path; /* A file to append to, which is opened or made at the crash. */
    int descriptor;   /* Serves if no file does. The default is 2, standard error. */
    uint32_t flags;
    const char *const *debug_dirs; /* As for a locator. */
    size_t debug_dir_count;
    /* The default knows C++, if the program is linked with its library. This one may allocate. */
    unspool_demangle_fn *demangle;
    void *demangle_context;
    uint64_t timeout_milliseconds; /* For naming, and for a blocked output. The default is 5000. */
} unspool_crash_handler_options;

/*
 * From now on a crash writes its thread's stack: first addresses and build ids, and then functions,
 * inlined calls and lines. The handlers that were there before run next, and the process dies as it
 * would have. A crash is SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP or SIGSYS, or on Windows
 * an unhandled exception or abort(). The heap may be corrupt, and any lock held.
 *
 * The options and their strings are copied. A later call replaces them. Thread-safe.
 */
UNSPOOL_API bool unspool_crash_handler_install(const unspool_crash_handler_options *options,
                                               unspool_error *error);

/*
 * Gives the calling thread an alternate signal stack until it ends, unless it has one. Without one,
 * its stack overflow is not reported. The install does this for its own thread, and for those that
 * are started afterwards, except by a static program or by a library that is loaded later. On
 * Windows it reserves some of the thread's stack. Thread-safe.
 */
UNSPOOL_API bool unspool_crash_handler_add_thread(unspool_error *error);

/* ---- Setting up. All these are thread-safe. ---- */

typedef struct unspool_self_options {
    size_t size;
    unspool_locator *locator; /* Must last until the last close. With NULL, the default places. */
    unspool_demangle_fn *demangle;
    void *demangle_context;
    unspool_warn_fn *warn;
    void *warn_context;
} unspool_self_options;

/* Makes backtraces possible, in some microseconds. Calls nest, and the first one's options hold. */
UNSPOOL_API bool unspool_self_open(const unspool_self_options *options, unspool_error *error);

/* The last close frees everything, so no backtrace may be under way or begin meanwhile. */
UNSPOOL_API void unspool_self_close(void);

/*
 * Takes in what a signal handler cannot find by itself, as it is now:
 *  - libraries that were loaded since, where the C library lacks _dl_find_object();
 *  - what only files have: .debug_frame, Go's tables, and the bounds of functions with no table;
 *  - the code that runtimes have announced through the GDB JIT interface or a perf map.
 * On Windows it does nothing.
 */
UNSPOOL_API bool unspool_self_refresh(unspool_error *error);

/* As unspool_space_add_code() and unspool_space_remove_code(). They never wait for a walk. */
UNSPOOL_API bool unspool_self_add_code(const unspool_code *code, unspool_error *error);
UNSPOOL_API bool unspool_self_remove_code(uint64_t start, uint64_t end, unspool_error *error);

/* ---- Walking ---- */

/*
 * Walks this thread's stack, leaf first, and returns the number of frames. It starts at `context`,
 * a ucontext_t or Windows' CONTEXT, or with NULL at the caller. `end` may be NULL.
 *
 * Signal-safe and re-entrant: it takes no lock, allocates nothing, keeps errno, survives any
 * registers, and uses under 4 KB of stack. A handler that interrupts it must return, not longjmp.
 *
 * On Windows it keeps the last error too, and the context may be a suspended thread's. For code
 * outside any module it calls RtlLookupFunctionEntry(), which takes a lock and may call a runtime's
 * callback. So it can wait for ever if a stopped thread was adding or deleting a function table.
 */
UNSPOOL_API size_t unspool_backtrace(const void *context, unspool_frame *frames, size_t capacity,
                                     unspool_end *end);

/* ---- Naming frames, while their code is still loaded ---- */

/* What is unknown is empty or 0. A text that is too long is cut. */
typedef struct unspool_location {
    size_t size;
    /* In a binary: what `unspool addr2line -e` needs. For a caller, the address is of its call. */
    uint64_t link_address; /* On Windows, an RVA: add the base that the file was linked for. */
    uint64_t build_id_size;
    uint8_t build_id[32];
    char module[1024]; /* As it was given to the loader. */
    /* In generated code: what its runtime has said. */
    char function[512];
    char file[512];
    uint64_t line;
} unspool_location;

/*
 * Says where a frame lies, without reading any file. The caller sets `location->size`. Returns
 * false if the code is unknown. Signal-safe, like unspool_backtrace(). On Windows it may also wait
 * for the loader's lock.
 */
UNSPOOL_API bool unspool_self_locate(const unspool_frame *frame, unspool_location *location);

/*
 * As unspool_symbolize(), for native and generated code alike. `info->symbol_address` is a run-time
 * address. The strings last until the last close. Thread-safe, but not signal-safe. A fork() in
 * another thread waits for it, so that the child can call it too.
 */
UNSPOOL_API void unspool_self_symbolize(const unspool_frame *frame, unsigned want,
                                        unspool_source_frame *frames, size_t capacity,
                                        unspool_source_info *info);

#endif
