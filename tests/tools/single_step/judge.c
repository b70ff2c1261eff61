#include "judge.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/symbolize.h>

#include "unwind/lookup.h"
#include "unwind/space.h"

static const char *const verdicts[] = {"exact", "short", "guess", "wrong"};
#define EXACT (&verdicts[0])
#define SHORT (&verdicts[1])
#define GUESS (&verdicts[2])
#define WRONG (&verdicts[3])

void share_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

void judge_init(struct judge *judge, struct target *target)
{
    *judge = (struct judge){target, .walker = unspool_walker_new(NULL, NULL)};
    if (!judge->walker)
        give_up("out of memory");
}

void judge_push(struct judge *judge, struct shadow_frame frame)
{
    if (judge->depth == DEEPEST_SHADOW)
        give_up("the shadow stack is full");
    judge->shadow[judge->depth++] = frame;
}

static void record(struct judge *judge, uint64_t address, const char *const *verdict)
{
    const char *const *worst = us_map_get(&judge->verdicts, address);
    if ((!worst || verdict > worst) && !us_map_put(&judge->verdicts, address, (void *)verdict))
        give_up("out of memory");
}

/* A step at a time takes the careful path for every frame, so it checks the fast tier too. */
static void check_stepped_walk(struct judge *judge, const unspool_snapshot *snapshot,
                               const unspool_frame *frames, size_t count, unspool_end end)
{
    unspool_frame frame;
    unspool_walk_begin(judge->walker, snapshot);
    for (size_t i = 0; i < count; i++) {
        if (unspool_walk_next(judge->walker, &frame) ||
            memcmp(&frame, &frames[i], sizeof frame) != 0)
            give_up("a stepped walk differs from the whole walk");
    }
    if (end != UNSPOOL_END_DEPTH_LIMIT && unspool_walk_next(judge->walker, &frame) != end)
        give_up("a stepped walk ends otherwise than the whole walk");
}

static bool is_labelled_guess(const struct judge *judge, unspool_method method)
{
    if (method == UNSPOOL_METHOD_FRAME_POINTER && judge->tells_guesses_apart)
        return true;
    return judge->target->has_store &&
           (method == UNSPOOL_METHOD_FRAME_POINTER || method == UNSPOOL_METHOD_LINK_REGISTER ||
            method == UNSPOOL_METHOD_BREAKPAD_UNSURE);
}

void judge_check(struct judge *judge, uint64_t pc)
{
    unspool_snapshot snapshot = target_snapshot(judge->target);
    static unspool_frame frames[DEEPEST_SHADOW + 2];
    unspool_end end;
    size_t count = unspool_walk(judge->walker, &snapshot, frames, COUNT_OF(frames), &end);
    check_stepped_walk(judge, &snapshot, frames, count, end);
    if (!count || frames[0].address != pc)
        give_up("a walk does not begin at the pc");

    size_t right = 1;
    while (right < count && right <= judge->depth &&
           frames[right].address == judge->shadow[judge->depth - right].address &&
           frames[right].kind == judge->shadow[judge->depth - right].kind)
        right++;
    bool is_whole = right == judge->depth + 1, claims_root = end == UNSPOOL_END_ROOT;
    if (++judge->steps == MOST_STEPS)
        give_up("the program does not end");
    judge->exact_steps += is_whole && claims_root && right == count;
    record(judge, pc, EXACT);

    /* The blame goes to the last frame that was right. */
    uint64_t culprit =
        frames[right - 1].address - (frames[right - 1].kind == UNSPOOL_ADDRESS_RETURN);
    if (right < count && is_labelled_guess(judge, frames[right].method))
        record(judge, culprit, GUESS);
    else if (right < count || (claims_root && !is_whole))
        record(judge, culprit, WRONG);
    else if (!claims_root)
        record(judge, culprit, SHORT);
}

static void report(const struct judge *judge, uint64_t address, const char *verdict)
{
    const struct region *region = us_space_region(judge->target->space, address);
    if (!region || !region->module) {
        printf("%s %" PRIx64 " ? none ?\n", verdict, address);
        return;
    }
    uint64_t link_address = address - region->load_bias;
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(region->module, NULL, NULL);
    unspool_source_info info;
    unspool_symbolize(symbolizer, link_address, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    struct lookup_room room;
    struct row row;
    bool has_row =
        us_find_row(region->module, link_address, UNSPOOL_ADDRESS_PC, &room, &row) == LOOKUP_FOUND;
    printf("%s %" PRIx64 " %s %.8s %s\n", verdict, link_address, info.symbol ? info.symbol : "?",
           has_row ? unspool_method_name(row.method) : "none", (const char *)region->tag);
    unspool_symbolizer_free(symbolizer);
}

void judge_finish(struct judge *judge)
{
    for (size_t i = 0; i < judge->verdicts.capacity; i++) {
        const char *const *verdict = judge->verdicts.slots[i].value;
        if (verdict && verdict != EXACT)
            report(judge, judge->verdicts.slots[i].key, *verdict);
    }
    printf("%zu addresses %" PRIu64 " steps %" PRIu64 " exact\n", judge->verdicts.count,
           judge->steps, judge->exact_steps);
    us_map_free(&judge->verdicts);
    unspool_walker_free(judge->walker);
}
