#include "sampler/python/catcher.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "sampler/python/tracer.h"

enum {
    MICROSECOND = 1000,
    /* A switch that comes later than this was not caused by the sample. */
    LONGEST_HOLD_DELAY = 200 * MICROSECOND,
    LONGEST_DELAY = 50 * MILLISECOND, /* Frames that are older than this say nothing. */
    NAP = 50 * MICROSECOND,
    SHORTEST_SLICE = 100 * MICROSECOND,
    THREAD_STACK_SIZE = 256 << 10,
};

struct catcher {
    const struct counters *counters;
    uint32_t ring;
    struct interpreters *interpreters;
    pthread_t thread;
    bool has_thread, is_on;
    atomic_int tid; /* 0 until the thread is ready, and -1 if it cannot be. */
    atomic_bool must_end;
    struct text unsettled; /* The doubts that the sampler's thread has taken over. */

    pthread_mutex_t lock; /* Guards all that follows. */
    struct python_tracer *tracer;
    uint64_t position; /* In the ring. It is never behind the tail. */
    struct text caught, doubts;
};

static const struct ring *ring_of(const struct catcher *catcher)
{
    return &catcher->counters->rings.items[catcher->ring];
}

static uint64_t age_of(const struct catcher *catcher, const struct ring_sample *sample)
{
    const struct counters *counters = catcher->counters;
    return time_by_clock(counters->clock) - counters->clock_shift - sample->time;
}

/* ---- Tracing. These need the lock. ---- */

static void trace(struct catcher *catcher, const struct ring_sample *sample,
                  bool is_on_its_processor)
{
    uint64_t delay = age_of(catcher, sample);
    struct interpreter interpreter;
    if (delay > LONGEST_DELAY ||
        !us_find_interpreter(catcher->interpreters, sample->pid, &interpreter))
        return;
    struct text *out = &catcher->caught;
    size_t start = out->size;
    struct caught_sample heading = {sample->time, .tid = sample->tid};
    text_add(out, &heading, sizeof heading);
    struct traced_sample traced = {&interpreter,
                                   sample->pid,
                                   sample->tid,
                                   .is_cut = sample->is_copy_full,
                                   .is_held = is_on_its_processor && delay < LONGEST_HOLD_DELAY,
                                   .sp = sample->sp,
                                   .stack = {sample->stack, sample->stack_size},
                                   .doubts = &catcher->doubts};
    us_hold_python_trace(catcher->tracer, &traced, out);
    heading.size = (uint32_t)(out->size - start - sizeof heading);
    text_patch(out, start, &heading, sizeof heading);
    if (!heading.size)
        out->size = start;
}

/* Returns false if it has left a sample that the catcher's own thread may still get in time. */
static bool trace_up_to(struct catcher *catcher, uint64_t head, bool is_own_thread)
{
    const struct ring *ring = ring_of(catcher);
    bool is_on_its_processor = is_own_thread && sched_getcpu() == ring->cpu;
    struct ring_sample sample;
    for (uint64_t next = catcher->position;
         us_peek_at_sample(catcher->counters, ring, &next, head, &sample);
         catcher->position = next) {
        if (!is_own_thread && catcher->is_on && age_of(catcher, &sample) < LONGEST_HOLD_DELAY)
            return false;
        trace(catcher, &sample, is_on_its_processor);
    }
    catcher->position = MAX(catcher->position, head);
    return true;
}

/* ---- The thread ---- */

/* From Linux 6.12, a thread that wakes runs at once if it has asked for a shorter slice. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_SLICE;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static bool move_to_processor(size_t cpu)
{
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    if (!set)
        return false;
    CPU_ZERO_S(CPU_ALLOC_SIZE(cpu + 1), set);
    CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), set);
    bool is_moved = sched_setaffinity(0, CPU_ALLOC_SIZE(cpu + 1), set) == 0;
    CPU_FREE(set);
    return is_moved;
}

/* Like the sampler's thread, which starts it, this one has every signal blocked. */
static void *run(void *context)
{
    struct catcher *catcher = context;
    const struct ring *ring = ring_of(catcher);
    bool is_ready = move_to_processor((size_t)ring->cpu);
    /* Only a real-time thread is sure to run at once. Few users may have one. */
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1}) != 0)
        ask_for_short_slices();
    catcher->tid = is_ready ? (int)syscall(SYS_gettid) : -1;
    sigset_t wakers;
    sigemptyset(&wakers);
    sigaddset(&wakers, SIGIO);
    while (is_ready && !catcher->must_end) {
        sigwaitinfo(&wakers, NULL);
        pthread_mutex_lock(&catcher->lock);
        trace_up_to(catcher, __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE), true);
        pthread_mutex_unlock(&catcher->lock);
    }
    return NULL;
}

static bool start_thread(struct catcher *catcher)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    bool is_started = pthread_create(&catcher->thread, &attributes, run, catcher) == 0;
    pthread_attr_destroy(&attributes);
    return is_started;
}

/* ---- For the sampler's thread ---- */

struct catcher *us_catcher_new(const struct counters *counters, uint32_t ring,
                               struct interpreters *interpreters)
{
    struct catcher *catcher = malloc(sizeof *catcher);
    struct python_tracer *tracer = catcher ? new_python_tracer() : NULL;
    if (!tracer) {
        free(catcher);
        return NULL;
    }
    *catcher = (struct catcher){
        counters,         ring,
        interpreters,     .lock = PTHREAD_MUTEX_INITIALIZER,
        .tracer = tracer, .position = counters->rings.items[ring].control->data_tail};
    return catcher;
}

/* Only a clock's samples are sure to be far enough apart for each to wake a thread. */
static bool wakes_catcher(const struct catcher *catcher, const struct counter *counter)
{
    if (counter->ring != catcher->ring || counter->event >= TRACKER)
        return false;
    const struct perf_event_attr *event =
        &catcher->counters->events.items[counter->event].attribute;
    return (event->freq || is_clock(event)) && (event->sample_type & SAMPLE_STACK_USER);
}

void us_switch_catcher(struct catcher *catcher, bool is_on)
{
    if (is_on && !catcher->has_thread && !catcher->tid &&
        !(catcher->has_thread = start_thread(catcher)))
        catcher->tid = -1;
    if (is_on == catcher->is_on || catcher->tid <= 0)
        return;
    const struct counters *counters = catcher->counters;
    for (size_t i = 0; i < counters->opened.count; i++) {
        int descriptor = counters->opened.items[i].descriptor;
        if (wakes_catcher(catcher, &counters->opened.items[i]) &&
            fcntl(descriptor, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, catcher->tid}) == 0)
            fcntl(descriptor, F_SETFL, is_on ? O_ASYNC : 0);
    }
    catcher->is_on = is_on;
}

void us_collect_catches(struct catcher *catcher, uint64_t head, struct python_tracer *settler,
                        struct text *out)
{
    pthread_mutex_lock(&catcher->lock);
    while (!trace_up_to(catcher, head, false)) {
        pthread_mutex_unlock(&catcher->lock);
        nanosleep(&(struct timespec){0, NAP}, NULL);
        pthread_mutex_lock(&catcher->lock);
    }
    size_t start = out->size;
    text_add(out, catcher->caught.data, catcher->caught.size);
    struct text doubts = catcher->doubts;
    out->failed |= catcher->caught.failed || doubts.failed;
    catcher->doubts = catcher->unsettled;
    catcher->caught.size = catcher->doubts.size = 0;
    pthread_mutex_unlock(&catcher->lock);

    catcher->unsettled = doubts;
    if (doubts.size && !out->failed &&
        !us_settle_doubts(settler, catcher->interpreters, text_bytes(&doubts), out->data + start)) {
        pthread_mutex_lock(&catcher->lock);
        us_distrust_python_code(catcher->tracer);
        pthread_mutex_unlock(&catcher->lock);
    }
}

void us_catcher_free(struct catcher *catcher)
{
    if (!catcher)
        return;
    us_switch_catcher(catcher, false);
    if (catcher->has_thread) {
        catcher->must_end = true;
        pthread_kill(catcher->thread, SIGIO);
        pthread_join(catcher->thread, NULL);
    }
    pthread_mutex_destroy(&catcher->lock);
    us_text_free(&catcher->caught);
    us_text_free(&catcher->doubts);
    us_text_free(&catcher->unsettled);
    free(catcher->tracer);
    free(catcher);
}
