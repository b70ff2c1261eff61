/*
 * Whose frames are whose, in a runtime with several owners of guest code, such as WebAssembly
 * stores. Owners may share code, and calls may run host, A, host, B, host, A.
 *
 * The embedder makes each crossing through one of two functions, whose own frame is the mark. So a
 * trap, a longjmp, an exception or a switch of fibers leaves nothing behind to undo. A backtrace
 * sees only the stack that it runs on, so a guest on a fiber needs its mark made on that fiber.
 */
#ifndef UNSPOOL_GUEST_H
#define UNSPOOL_GUEST_H

#include <unspool/backtrace.h>

/* The embedder's glue. Its result, such as whether the call trapped, is passed on. */
typedef bool unspool_glue_fn(void *argument);

/*
 * Calls `enter`, which is the host's. What that calls is `owner`'s, so it must not end in a tail
 * call: write `return unspool_after_call(run(call));`. Needs no set-up; thread-safe and
 * signal-safe.
 */
UNSPOOL_API bool unspool_call_guest(const void *owner, unspool_glue_fn *enter, void *argument);

/* For a function that guest code calls: marks it as the host's, with `leave` and all it calls. */
UNSPOOL_API bool unspool_call_host(unspool_glue_fn *leave, void *argument);

/* A tail call would take the calling function's frame away. */
static inline bool unspool_after_call(bool result)
{
    volatile bool kept = result;
    return kept;
}
#define unspool_call_host(...) unspool_after_call(unspool_call_host(__VA_ARGS__))

/* Run-time addresses; `end` is not included. */
typedef struct unspool_range {
    uint64_t start;
    uint64_t end;
} unspool_range;

typedef struct unspool_guest_options {
    size_t size;
    const void *owner; /* Only its frames are given. With NULL, all are, the host's too. */
    /*
     * The code of chosen guest modules. If there is any, a frame has an owner only if it lies
     * there. That also leaves out the runtime's helpers, and glue that has yet to mark a crossing.
     */
    const unspool_range *modules;
    size_t module_count;
} unspool_guest_options;

/*
 * As unspool_backtrace(), but each frame's `tag` is its owner, or NULL for the host. Signal
 * handlers are the host's. If the walk ends short, frames whose mark it did not reach have no
 * owner.
 */
UNSPOOL_API size_t unspool_guest_backtrace(const void *context,
                                           const unspool_guest_options *options,
                                           unspool_frame *frames, size_t capacity,
                                           unspool_end *end);

#endif
