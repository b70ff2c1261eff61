/*
 * The library that `record --alloc` preloads. It lives inside another's program, so it never
 * prints, keeps errno, keeps no descriptor open, and while it samples calls neither malloc() nor
 * anything that takes the loader's lock or is a cancellation point.
 */
#ifndef UNSPOOL_SAMPLER_ALLOC_PRELOAD_PRELOAD_H
#define UNSPOOL_SAMPLER_ALLOC_PRELOAD_PRELOAD_H

#include <limits.h>
#include <pthread.h>

#include "sampler/alloc/foreign.h"
#include "sampler/alloc/protocol.h"
#include "self/linux/host.h"

#define EXPORTED __attribute__((visibility("default")))

/* Without this, each use of another file's variable would take one more load. */
#pragma GCC visibility push(hidden)

enum {
    FILTER_SIZE = 1 << 16,
    FRAME_BUFFERS = 64,
    MOST_KNOWN_RANGES = 1024,
};

struct settings {
    uint64_t socket, secret;
    size_t interval; /* 0 if nothing is recorded. */
    clockid_t clock;
    char variable[PATH_MAX + 128]; /* As the environment had it, with its name. */
    const char *library;           /* Within `variable`. */
};

struct thread_state {
    size_t countdown; /* Bytes before the next mark. It starts at 0, which forces the slow path. */
    size_t slow_count;
    bool is_busy; /* In our own code, whose allocations are not the program's. */
    uint64_t random;
    int32_t pid, tid;
    uint64_t name_time;
    char name[THREAD_NAME_SIZE];
};

/* Code that the recorder has been told of. */
struct known_range {
    uintptr_t start, end;
    uint64_t identity;
    bool is_permanent;
};

/* A forked child finds this all zeros, and so starts afresh. */
struct process_state {
    struct frame_slot {
        _Alignas(64) atomic_bool is_taken;
        struct frame_buffer *buffer;
    } frame_slots[FRAME_BUFFERS];

    pthread_mutex_t lock; /* Guards the ring, the writing of blocks, and the ranges. */
    struct shared_ring *ring;
    int32_t pid;
    atomic_bool has_stopped;
    uint32_t known_tail; /* The ring's, which is slow to read while the recorder works. */

    atomic_uint blocks_version; /* Odd during a change. */
    _Atomic(struct block_table *) blocks;
    size_t last_serial;

    char *python_memory; /* NULL until the first trace. */

    size_t range_count;
    struct known_range ranges[MOST_KNOWN_RANGES];
    /* These are too large for a small stack. */
    struct library_view view;
    char maps_text[2 * PATH_MAX];
};

extern struct settings us_settings;
extern SIGNAL_SAFE_TLS struct thread_state us_thread;
extern struct process_state *us_process; /* NULL if nothing is recorded. */

/* The linker marks the end of this library's code. */
extern const char etext[] __attribute__((visibility("hidden")));

static inline bool is_own_code(uint64_t address)
{
    return address >= (uintptr_t)us_own_header && address <= (uintptr_t)etext;
}

/* ---- start.c ---- */

/* Does nothing the second time. Other libraries' constructors may allocate before ours has run. */
void us_start(void);
bool us_has_started(void);

/* Zeroed memory that no child inherits, or NULL. */
void *us_map_memory(size_t size);

/* The value, if the entry of an environment is this variable's; or else NULL. */
const char *us_value_of(const char *entry, const char *name);

/* ---- sampling.c ---- */

/* For a block whose span is over the countdown. The block may be NULL. */
void us_sample(void *block, size_t size);

/* Makes this thread's marks independent of those that it had. */
void us_restart_countdown(void);

/* Call it before the block is freed. */
void us_report_free(void *block);

/* For a block that realloc() has freed: another thread may already have its address. */
void us_report_moved(void *block, size_t serial);

/* ---- blocks.c: the sampled blocks that are not yet freed ---- */

/* A bit for each slot that any of them has. Every free() reads it, so it must stay in the cache. */
extern _Atomic uint32_t us_filter[FILTER_SIZE / 32];

static inline size_t filter_slot(const void *block)
{
    return (uintptr_t)block / 16 % FILTER_SIZE;
}

static inline bool may_be_sampled(const void *block)
{
    size_t slot = filter_slot(block);
    return atomic_load_explicit(&us_filter[slot / 32], memory_order_relaxed) >> slot % 32 & 1;
}

/* Sends the free() of this address to the slow path, for good. */
void us_keep_in_filter(const void *block);

/* The number that tells this block from others at its address, or 0 if it is not sampled. */
size_t us_find_block(const void *block);

void us_prefetch_block(const void *block);

/* These need the lock. The first returns false if memory ran out. */
bool us_add_block(const void *block);
bool us_remove_block(const void *block, size_t serial);

/* ---- ring.c ---- */

/* Takes the lock, and makes the ring if need be. If that fails, it returns false with no lock. */
bool us_lock_ring(void);
void us_unlock_ring(void);

/* Fetches the room for the next message, which the recorder's processor may hold. */
void us_prefetch_ring(void);

/* With the lock. It waits for room, unless the recorder has gone. */
void us_send(enum message_kind kind, const struct bytes *parts, size_t part_count);

/* The descriptor may be negative. Returns false if the recorder cannot be reached. */
bool us_notify(enum notice_kind kind, int descriptor);

void us_report_trouble(enum ring_trouble trouble);

/* ---- python.c ---- */

/* At the start, as it takes the loader's lock. */
void us_find_python(void);

/* True of every free-threaded interpreter, and of others if PYTHONMALLOC asks for mimalloc. */
bool us_python_uses_mimalloc(void);

/* With the lock: held pieces with this thread's trace, if it has one. They last until the next. */
struct bytes us_trace_python(void);

/* ---- mappings.c ---- */

/* With the lock: tells the recorder of the code at these frames, unless it knows. */
void us_send_mappings(const unspool_frame *frames, size_t count);

#pragma GCC visibility pop

#endif
