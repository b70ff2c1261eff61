#include "sampler/holding.h"

#include "base/posix/clock.h"
#include "jit/paths.h"
#include "perf/writing.h"

enum {
    LONGEST_HOLDING = 200 * MILLISECOND,
    /* A new binary's debug files are sought at its first sample, and its process may be brief. */
    HASTE_AFTER_CHANGE = 100 * MILLISECOND,
    PATH_IN_MAPPING = 8 * sizeof(uint64_t),
};

/* The values of `mappers`. An exit may be drained before the mappings, from another ring. */
static const char marks[2];
#define HAS_MAPPED ((void *)&marks[0])
#define HAS_EXITED ((void *)&marks[1])

/* Returns false if memory ran out. */
static bool note_mapper(struct map *mappers, const struct record *record)
{
    /* An exit's record begins with the pid, the parent's pid and the tid. */
    struct cursor body = cursor_over(record->body);
    uint32_t pid = (uint32_t)cursor_u64(&body);
    if (record->type == RECORD_EXIT && cursor_u32(&body) == pid)
        return us_map_put(mappers, pid, HAS_EXITED);
    return record->type != RECORD_MMAP2 || us_map_get(mappers, pid) ||
           us_map_put(mappers, pid, HAS_MAPPED);
}

static bool maps_generated_code(const struct record *record)
{
    struct cursor path = cursor_at(record->body, PATH_IN_MAPPING);
    return record->type == RECORD_MMAP2 && us_names_anonymous_memory(cursor_string(&path), false);
}

bool us_note_changes(struct holding *holding, struct bytes records)
{
    if (records.size)
        holding->changed_at = monotonic_time();
    for (struct cursor rest = cursor_over(records); cursor_left(&rest);) {
        struct record record = cursor_record(&rest);
        holding->has_runtime |= maps_generated_code(&record);
        if (holding->is_unhurried && !note_mapper(&holding->mappers, &record))
            return false;
    }
    return true;
}

/* New files must be opened while their process lives: they may be deleted, or in a container. */
static bool has_living_mapper(struct map *mappers)
{
    bool has_any = false;
    for (size_t i = 0; i < mappers->capacity; i++)
        has_any |= mappers->slots[i].value == HAS_MAPPED;
    us_map_free(mappers);
    return has_any;
}

bool us_is_quiet(const struct holding *holding)
{
    return !holding->has_runtime && monotonic_time() - holding->changed_at >= HASTE_AFTER_CHANGE;
}

bool us_should_hold(struct holding *holding, const struct outbox *outbox)
{
    uint64_t now = monotonic_time();
    bool is_urgent =
        holding->is_unhurried ? has_living_mapper(&holding->mappers) : !us_is_quiet(holding);
    if (!is_urgent && now - holding->sent_at < LONGEST_HOLDING && !outbox->older.count &&
        !outbox->sent_size && outbox->newest.size < holding->most_size)
        return true;
    holding->sent_at = now;
    return false;
}

void us_holding_free(struct holding *holding)
{
    us_map_free(&holding->mappers);
}
