/* The true stack, as each function notes it, and the foreign code that the tests call through. */
#ifndef SHADOW_H
#define SHADOW_H

#include <unspool/guest.h>

#define NOT_INLINED __attribute__((noinline))
#define UNUSED __attribute__((unused))

enum {
    MOST_FRAMES = 256,
    STUB_SIZE = 32,
};

/* Return addresses, outermost first. */
extern _Thread_local struct shadow {
    volatile size_t depth;
    volatile uint64_t addresses[MOST_FRAMES];
} shadow;

/* Starts it with the callers of the calling function, which glibc's unwinder must confirm. */
void shadow_begin(void);
void shadow_push(const void *return_address);

#define ENTER() shadow_push(__builtin_return_address(0))
#define LEAVE() (shadow.depth--)

/* How many frames lie above the shadow stack; -1 unless the walk ends with exactly that. */
int frames_above_shadow(const unspool_frame *frames, size_t count, unspool_end end);

/* Whether a walk that ended early is right as far as the shadow stack can tell. */
bool is_only_short(const unspool_frame *frames, size_t count, unspool_end end);

/* A plugin or a stub: it calls `function` with its own return address. */
typedef int callback_fn(void *return_address);
typedef int relay_fn(callback_fn *function);

const char *plugin_path(bool has_build_id, bool is_large);
/* Returns the handle. */
void *open_plugin(bool has_build_id, bool is_large, relay_fn **relay);

/* Writes a stub with no frame pointer. `*range` describes it at every instruction. */
relay_fn *write_stub(void *code, bool is_large, unspool_code *range);
void *map_code(size_t size);

_Noreturn void give_up(const char *why);

#endif
