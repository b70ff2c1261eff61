#include "sampler/python/watch.h"

#include <stdlib.h>

#include "sampler/held_pieces.h"
#include "sampler/python/catcher.h"
#include "sampler/python/tracer.h"

enum {
    START_OF_COMMAND = 30 * MILLISECOND,
    /* Where one Python has just started, others tend to follow. */
    TIME_OF_EXPECTING = 200 * MILLISECOND,
    GENERATION = 50 * MILLISECOND, /* A trace is kept for its sample for one to two of these. */
};

/* What the catchers have handed over. */
struct catches {
    struct text samples;
    struct map by_sample; /* To the offset of its pieces. */
};

struct python_watch {
    const struct counters *counters;
    struct interpreters interpreters;
    uint64_t expected_until;
    bool is_out_of_memory;

    /* These are made when the first interpreter is found. */
    struct python_tracer *tracer, *settler;
    VEC(struct catcher *) catchers; /* One for each ring, unless BPF takes the samples. */
    struct catches newer, older;
    uint64_t newer_since;
};

struct python_watch *us_python_watch_new(const struct counters *counters,
                                         interpreter_change_fn *on_change, void *context)
{
    struct python_watch *watch = malloc(sizeof *watch);
    if (watch)
        *watch = (struct python_watch){
            counters,
            {on_change, context, .lock = PTHREAD_MUTEX_INITIALIZER},
            .expected_until = counters->is_from_exec ? monotonic_time() + START_OF_COMMAND : 0,
        };
    return watch;
}

static void free_catches(struct catches *catches)
{
    us_text_free(&catches->samples);
    us_map_free(&catches->by_sample);
}

void us_python_watch_free(struct python_watch *watch)
{
    if (!watch)
        return;
    for (size_t i = 0; i < watch->catchers.count; i++)
        us_catcher_free(watch->catchers.items[i]);
    free(watch->catchers.items);
    free_catches(&watch->newer);
    free_catches(&watch->older);
    free(watch->tracer);
    free(watch->settler);
    us_interpreters_free(&watch->interpreters);
    free(watch);
}

/* ---- Finding interpreters ---- */

static bool prepare_to_trace(struct python_watch *watch)
{
    const struct counters *counters = watch->counters;
    size_t count = counters->is_tracking_only ? 0 : counters->rings.count;
    if (!(watch->tracer = new_python_tracer()) || !(watch->settler = new_python_tracer()) ||
        !vec_reserve(&watch->catchers, count))
        return false;
    for (uint32_t ring = 0; ring < count; ring++) {
        struct catcher *catcher = us_catcher_new(counters, ring, &watch->interpreters);
        if (!catcher)
            return false;
        watch->catchers.items[watch->catchers.count++] = catcher;
    }
    return true;
}

static void forget_old_catches(struct python_watch *watch, uint64_t now)
{
    if (now - watch->newer_since < GENERATION)
        return;
    free_catches(&watch->older);
    watch->older = watch->newer;
    watch->newer = (struct catches){0};
    watch->newer_since = now;
}

bool us_update_python_watch(struct counters *counters)
{
    struct python_watch *watch = counters->python;
    struct interpreters *interpreters = &watch->interpreters;
    struct cursor news = cursor_at(text_bytes(&counters->changes), counters->watched_size);
    counters->watched_size = counters->changes.size;
    watch->is_out_of_memory |=
        counters->changes.failed || !us_watch_interpreters(interpreters, cursor_rest(&news));
    if (LIKELY(!interpreters->last_start) || watch->is_out_of_memory)
        return !watch->is_out_of_memory;
    watch->expected_until = interpreters->last_start + TIME_OF_EXPECTING;
    watch->is_out_of_memory = !watch->tracer && !prepare_to_trace(watch);
    /* On a whole machine, every other program's samples would wake the catchers too. */
    bool are_on = interpreters->by_pid.count && watch->counters->scope != SCOPE_MACHINE;
    for (size_t i = 0; i < watch->catchers.count; i++)
        us_switch_catcher(watch->catchers.items[i], are_on);
    forget_old_catches(watch, monotonic_time());
    return !watch->is_out_of_memory;
}

bool us_expects_python(const struct python_watch *watch)
{
    return monotonic_time() < watch->expected_until;
}

bool us_has_met_runtime(const struct python_watch *watch)
{
    return watch->interpreters.has_met_runtime;
}

/* ---- Traces ---- */

static uint64_t key_of_sample(int32_t tid, uint64_t time)
{
    return hash_mix(time) + (uint32_t)tid;
}

void us_trace_python_samples(struct python_watch *watch, uint32_t ring, uint64_t head)
{
    if (LIKELY(ring >= watch->catchers.count))
        return;
    struct catches *catches = &watch->newer;
    size_t start = catches->samples.size;
    us_collect_catches(watch->catchers.items[ring], head, watch->settler, &catches->samples);
    watch->is_out_of_memory |= catches->samples.failed;
    struct bytes all = text_bytes(&catches->samples);
    for (struct cursor rest = cursor_at(all, start);
         !watch->is_out_of_memory && cursor_left(&rest);) {
        struct caught_sample sample;
        cursor_copy(&rest, &sample, sizeof sample);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        void *offset = (void *)(uintptr_t)cursor_offset(&rest, all);
        watch->is_out_of_memory =
            !us_map_put(&catches->by_sample, key_of_sample(sample.tid, sample.time), offset);
        cursor_skip(&rest, sample.size);
    }
}

static bool add_catch(struct catches *catches, int32_t tid, uint64_t time, struct text *out)
{
    size_t offset = (uintptr_t)us_map_get(&catches->by_sample, key_of_sample(tid, time));
    if (!offset)
        return false;
    struct caught_sample sample;
    memcpy(&sample, catches->samples.data + offset - sizeof sample, sizeof sample);
    add_held_pieces(&(struct text){catches->samples.data + offset, .size = sample.size}, time, out);
    return true;
}

void us_add_python_pieces(struct python_watch *watch, int32_t tid, uint64_t time, struct text *out)
{
    if (UNLIKELY(watch->catchers.count) && !add_catch(&watch->newer, tid, time, out))
        add_catch(&watch->older, tid, time, out);
}

void us_hold_waiting_python_pieces(struct python_watch *watch, int32_t pid, int32_t tid,
                                   bool is_cut, struct text *held)
{
    struct interpreter interpreter;
    if (UNLIKELY(watch->tracer) && us_find_interpreter(&watch->interpreters, pid, &interpreter))
        us_hold_python_trace(
            watch->tracer,
            &(struct traced_sample){&interpreter, pid, tid, .is_cut = is_cut, .is_held = true},
            held);
}
