/* The slow paths: choosing the next mark, and reporting a sampled block or its end. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool/backtrace.h>

#include "base/map.h"
#include "base/posix/clock.h"
#include "perf/labels.h"
#include "sampler/alloc/preload/preload.h"
#include "self/self.h"

enum {
    OWN_FRAMES = 16, /* Room for those of the hooks, which are left out. */
};

struct frame_buffer {
    size_t last_count; /* Of the stack that `frames` holds from the last sample. */
    unspool_frame frames[MOST_ALLOCATION_FRAMES + OWN_FRAMES];
    uint64_t addresses[MOST_ALLOCATION_FRAMES], sps[MOST_ALLOCATION_FRAMES];
    uint8_t labels[MOST_ALLOCATION_FRAMES];
};

SIGNAL_SAFE_TLS struct thread_state us_thread;

/* ---- Marks. protocol.h says how they are spread. ---- */

static size_t random_below(size_t limit)
{
    uint64_t bits = hash_mix(hash_mix(us_thread.random += 0x9e3779b97f4a7c15));
    return (size_t)(bits % limit);
}

static size_t random_gap(void)
{
    size_t half = shortest_gap(us_settings.interval);
    return half + random_below(2 * half + 1);
}

/* A thread starts at a random place within a gap, and a long gap is more likely to hold it. */
void us_restart_countdown(void)
{
    us_thread.pid = 0;
    us_thread.tid = (int32_t)syscall(SYS_gettid);
    us_thread.random = hash_mix(monotonic_time()) ^ hash_mix((uint64_t)us_thread.tid << 32);
    us_thread.countdown = 0;
    if (us_settings.interval == 1)
        return;
    do
        us_thread.countdown = random_below(3 * shortest_gap(us_settings.interval));
    while (us_thread.countdown >= random_gap());
}

/* Moves the countdown past a block, and returns whether that is sampled. */
static bool pass_over(size_t span)
{
    if (is_always_sampled(span, us_settings.interval))
        return true;
    bool is_marked = span > us_thread.countdown;
    while (span > us_thread.countdown)
        us_thread.countdown += random_gap();
    us_thread.countdown -= span;
    return is_marked;
}

/* ---- Stacks ---- */

/* A thread's own stack may be too small for the frames. */
static struct frame_slot *take_slot(void)
{
    for (size_t tried = 0;; tried++) {
        struct frame_slot *slot =
            &us_process->frame_slots[((size_t)us_thread.tid + tried) % FRAME_BUFFERS];
        if (!atomic_exchange_explicit(&slot->is_taken, true, memory_order_acquire)) {
            slot->buffer = slot->buffer ? slot->buffer : us_map_memory(sizeof *slot->buffer);
            return slot;
        }
        if (tried >= FRAME_BUFFERS)
            sched_yield();
    }
}

/*
 * Between two samples the program drives the walk's steps out of the cache, and a walk would wait
 * for each in turn. Most of its frames are those of the last stack, so these are fetched at once.
 */
static void prefetch_last_stack(const struct frame_buffer *buffer)
{
    const struct self *self = current_self();
    for (size_t i = 0; i < buffer->last_count; i++) {
        __builtin_prefetch(&self->steps.quick[quick_slot(buffer->frames[i].address)]);
        __builtin_prefetch(pointer_to(buffer->frames[i].sp - sizeof(uintptr_t)));
    }
}

/* Hooks may lie further out too, as when operator new calls malloc(). */
static ALWAYS_INLINE void take_stack(struct frame_buffer *buffer,
                                     struct allocation_message *message)
{
    prefetch_last_stack(buffer);
    unspool_end end;
    size_t count = unspool_backtrace(NULL, buffer->frames, COUNT_OF(buffer->frames), &end);
    size_t kept = 0;
    for (const unspool_frame *frame = buffer->frames; frame < buffer->frames + count; frame++) {
        if (is_own_code(frame->address))
            continue;
        if (kept == MOST_ALLOCATION_FRAMES) {
            end = UNSPOOL_END_DEPTH_LIMIT;
            break;
        }
        buffer->addresses[kept] = frame->address;
        buffer->labels[kept] = label_of_frame(frame);
        buffer->frames[kept++] = *frame;
    }
    buffer->last_count = kept;
    message->frame_count = (uint16_t)kept;
    message->end = (uint16_t)end;
}

/* Asking for the name takes a system call, so a busy thread asks only once in each tick. */
static void send_thread_name(void)
{
    uint64_t now = time_by_clock(CLOCK_MONOTONIC_COARSE);
    bool is_new = us_thread.pid != us_process->pid;
    if (!is_new && now == us_thread.name_time)
        return;
    if (is_new)
        us_thread.tid = (int32_t)syscall(SYS_gettid);
    us_thread.pid = us_process->pid;
    us_thread.name_time = now;
    struct name_message message = {us_thread.tid, ""};
    prctl(PR_GET_NAME, message.name);
    if (is_new || memcmp(message.name, us_thread.name, sizeof message.name) != 0)
        us_send(MESSAGE_NAME, &(struct bytes){(const uint8_t *)&message, sizeof message}, 1);
    memcpy(us_thread.name, message.name, sizeof message.name);
}

/* With the lock. */
static void send_allocation(struct allocation_message *message, struct frame_buffer *buffer)
{
    send_thread_name();
    us_send_mappings(buffer->frames, message->frame_count);
    message->tid = us_thread.tid;
    struct bytes python = us_trace_python();
    size_t sp_count = python.size ? message->frame_count : 0;
    for (size_t i = 0; i < sp_count; i++)
        buffer->sps[i] = buffer->frames[i].sp;
    const struct bytes parts[] = {
        {(const uint8_t *)message, sizeof *message},
        {(const uint8_t *)buffer->addresses, message->frame_count * sizeof *buffer->addresses},
        {buffer->labels, message->frame_count},
        {(const uint8_t *)buffer->sps, sp_count * sizeof *buffer->sps},
        python,
    };
    us_send(MESSAGE_ALLOCATION, parts, COUNT_OF(parts));
}

static ALWAYS_INLINE void report_allocation(const void *block, size_t size)
{
    us_prefetch_ring();
    us_prefetch_block(block);
    struct frame_slot *slot = take_slot();
    struct allocation_message message = {.address = (uintptr_t)block, .size = size};
    if (slot->buffer)
        take_stack(slot->buffer, &message);
    if (us_lock_ring()) {
        if (slot->buffer && us_add_block(block))
            send_allocation(&message, slot->buffer);
        else
            us_report_trouble(TROUBLE_NO_MEMORY);
        us_unlock_ring();
    }
    atomic_store_explicit(&slot->is_taken, false, memory_order_release);
}

static bool is_recording(void)
{
    return us_process && !us_process->has_stopped &&
           !(us_process->ring && us_process->ring->is_closed);
}

void us_sample(void *block, size_t size)
{
    us_thread.slow_count++;
    if (us_thread.is_busy || !block)
        return;
    if (!is_recording()) {
        /* Before the start, this thread must come back here. */
        us_thread.countdown = us_has_started() ? SIZE_MAX : 0;
        return;
    }
    int saved_errno = errno;
    us_thread.is_busy = true;
    if (!us_thread.tid)
        us_restart_countdown();
    if (pass_over(span_of(size)))
        report_allocation(block, size);
    us_thread.is_busy = false;
    errno = saved_errno;
}

/* ---- Frees ---- */

void us_report_moved(void *block, size_t serial)
{
    if (!serial || !is_recording())
        return;
    int saved_errno = errno;
    us_thread.is_busy = true;
    if (us_lock_ring()) {
        uint64_t address = (uintptr_t)block;
        if (us_remove_block(block, serial))
            us_send(MESSAGE_FREE, &(struct bytes){(const uint8_t *)&address, sizeof address}, 1);
        us_unlock_ring();
    }
    us_thread.is_busy = false;
    errno = saved_errno;
}

void us_report_free(void *block)
{
    us_report_moved(block, us_find_block(block));
}
