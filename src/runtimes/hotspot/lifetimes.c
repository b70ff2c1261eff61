#include "runtimes/hotspot/lifetimes.h"

enum {
    SHORTEST_WATCH = 1000000, /* These are in nanoseconds. */
    LONGEST_TRUST = 1000000000,
};

static bool were_unloaded_between(const struct unloadings *unloadings, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < REMEMBERED_UNLOADINGS && unloadings->periods[i].end > start; i++) {
        if (unloadings->periods[i].start < end)
            return true;
    }
    return false;
}

static void add_period(struct unloadings *unloadings, struct period period)
{
    struct period *periods = unloadings->periods, *last = &periods[REMEMBERED_UNLOADINGS - 1];
    struct period oldest = *last;
    memmove(periods + 1, periods, sizeof unloadings->periods - sizeof *periods);
    *periods = (struct period){period.start, MAX(period.end, periods->end)};
    if (oldest.end)
        last->start = MIN(last->start, oldest.start);
}

/* Gives a time after the reading. A walk may have been held up for long since it began. */
static uint64_t read_count(struct unloadings *unloadings, const struct runtime_stack *stack)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    /* Once the process has ended, nothing says what it unloaded last. */
    bool is_lost = !unloadings->counter ||
                   !runtime_read(&stack->memory, unloadings->counter, bytes, sizeof bytes);
    struct cursor cursor = cursor_over((struct bytes){bytes, sizeof bytes});
    uint64_t count = cursor_u64(&cursor);
    uint64_t now = stack->read_clock ? stack->read_clock() : stack->time_now;
    if (is_lost || count != unloadings->count) {
        unloadings->count = count;
        add_period(unloadings, (struct period){unloadings->counted_at, now});
    }
    unloadings->counted_at = MAX(unloadings->counted_at, stack->time_now);
    return now;
}

void us_jvm_watch_unloadings(struct unloadings *unloadings, const struct runtime_stack *stack)
{
    if (stack->time > unloadings->counted_at ||
        stack->time_now > unloadings->counted_at + SHORTEST_WATCH)
        read_count(unloadings, stack);
}

void us_jvm_note_replacement(struct unloadings *unloadings, struct period period)
{
    if (!were_unloaded_between(unloadings, period.start, period.end))
        add_period(unloadings, period);
}

struct lifetime us_jvm_begin_lifetime(struct unloadings *unloadings,
                                      const struct runtime_stack *stack)
{
    uint64_t now = read_count(unloadings, stack);
    return (struct lifetime){.seen = {now, now}, .ran_at = stack->time};
}

bool us_jvm_may_have_changed(const struct unloadings *unloadings, const struct lifetime *lifetime,
                             uint64_t time)
{
    /* The methods of a class that an agent has redefined are freed without being counted. */
    uint64_t seen = lifetime->seen.end;
    return time > seen && (time - seen > LONGEST_TRUST ||
                           were_unloaded_between(unloadings, lifetime->ran_at, time));
}

bool us_jvm_is_undisturbed(const struct unloadings *unloadings, const struct lifetime *lifetime,
                           uint64_t time)
{
    return !were_unloaded_between(unloadings, MIN(time, lifetime->ran_at),
                                  MAX(time, lifetime->seen.end));
}

bool us_jvm_was_there(const struct unloadings *unloadings, const struct lifetime *lifetime,
                      uint64_t time)
{
    if (time < lifetime->seen.start)
        return !were_unloaded_between(unloadings, time, lifetime->seen.start);
    return time <= lifetime->seen.end || !were_unloaded_between(unloadings, lifetime->ran_at, time);
}
