/* What `record --alloc` adds to the command line. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record.h"

/* The library lies beside the program in a build tree, and in its own folder once installed. */
static char *find_library(void)
{
    static const char *const folders[] = {".", UNSPOOL_TO_PRELOAD_FOLDER};
    static char path[2 * PATH_MAX];
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        exit(fail("--alloc finds its library through /proc/self/exe: %s", strerror(errno)));
    *strrchr(program, '/') = '\0';
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        snprintf(path, sizeof path, "%s/%s/libunspool-alloc.so", program, folders[i]);
        if (access(path, F_OK) == 0)
            return path;
    }
    exit(fail("--alloc needs %s, which is not installed", path));
}

static const char *heap_event_named(const char *name)
{
    static const char *const events[] = {"alloc-bytes", "alloc-count", "live-bytes", "peak-bytes"};
    name += strspn(name, " ");
    size_t size = strcspn(name, ", ");
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        if (spells_word(name, size, events[i]))
            return events[i];
    }
    return NULL;
}

/* Takes the heap's events out of the list for -e, and returns the first of them, or NULL. */
static const char *take_heap_events(struct plan *plan)
{
    const char *chosen = NULL;
    for (char *item = plan->events; item && *item;) { /* Each item begins with a comma. */
        char *next = strchrnul(item + 1, ',');
        const char *event = heap_event_named(item + 1);
        if (event)
            memmove(item, next, strlen(next) + 1);
        else
            item = next;
        chosen = chosen ? chosen : event;
    }
    if (chosen && !*plan->events)
        plan->sampling.events = NULL;
    return chosen;
}

void settle_allocations(struct plan *plan, char **command)
{
    unspool_sampler_options *sampling = &plan->sampling;
    const char *event = take_heap_events(plan);
    if (!plan->records_allocations) {
        if (event || sampling->alloc_interval)
            exit(usage_error(&record_command, "%s needs --alloc",
                             event ? event : "--alloc-interval"));
        return;
    }
    if (has_target(plan))
        exit(usage_error(&record_command,
                         "--alloc cannot hook a process that is already running, as it preloads a "
                         "library; name a command, without -p, -t, -u, -G, -a or -C"));
    sampling->alloc_library = find_library();
    sampling->alloc_program = command[0];
    plan->records_only_allocations =
        !sampling->events && !sampling->frequency && !sampling->period &&
        !(sampling->flags & (UNSPOOL_SAMPLER_WALL | UNSPOOL_SAMPLER_OFF_CPU));
    if (!plan->is_stored) /* A stored file keeps them all. */
        plan->choice.options.event = event;
}
