/*
 * perf events copy a first thread's stack up to the end of its mapping. In a shallow program most
 * of that is the arguments, the environment and a random gap, which lie above every frame.
 */
#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    SAMPLES_BEFORE_ASKING = 16, /* /proc costs more than a few samples would gain. */
    UNKNOWN_TOP,
};

uint64_t us_top_of_first_stack(struct counters *counters, int32_t pid)
{
    /* The value is a count of samples, until it is replaced by the answer. */
    uintptr_t known = (uintptr_t)us_map_get(&counters->stack_tops, (uint32_t)pid);
    if (known >= UNKNOWN_TOP)
        return known == UNKNOWN_TOP ? 0 : known;
    if (++known == UNKNOWN_TOP) {
        struct text contents = {0};
        known = (uintptr_t)MAX(read_task_stat(pid, pid, &contents).stack_start, UNKNOWN_TOP);
        us_text_free(&contents);
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    (void)us_map_put(&counters->stack_tops, (uint32_t)pid, (void *)known); /* Only for speed. */
    return 0;
}
