#include "profile/process_runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "object/module.h"
#include "profile/language_locations.h"
#include "profile/source.h"

#ifdef __linux__
#include "base/posix/clock.h"
#include "procfs/tasks.h"
#endif

enum {
    MOST_RUNTIMES = 4, /* In one process. */
    LARGEST_STATE = 128 << 20,
    MOST_WARNINGS = 32,
    COMPARED_BYTES = 1024, /* These hold a binary's headers, and mostly its build id. */
    LONGEST_DELAY = 60,    /* Seconds. Samples that are older are being replayed. */
};

/* ---- Lists ---- */

static void warn_once(void *context, const char *message)
{
    struct runtime_host *host = context;
    pthread_mutex_lock(&host->lock);
    if (!us_dict_find(&host->warnings, bytes_of_string(message)) &&
        host->warnings.by_hash.count < MOST_WARNINGS) {
        us_dict_intern(&host->warnings, bytes_of_string(message));
        us_warn(host->late_warner ? host->late_warner : host->binaries->warner, "%s", message);
    }
    pthread_mutex_unlock(&host->lock);
}

static bool add_runtime(struct runtime_host *host, struct process_runtime **list,
                        const struct runtime *runtime, struct runtime_image image)
{
    size_t path_size = strlen(image.path) + 1;
    struct binary *language = us_binary_of_language(host->binaries, runtime->name);
    struct process_runtime *added = language ? malloc(sizeof *added + path_size) : NULL;
    if (!added)
        return false;
    *added = (struct process_runtime){
        1, *list, host, runtime, image, language, .memory = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    added->image.path = memcpy(added->path, image.path, path_size);
    us_module_hold(image.module);
    *list = added;
    return true;
}

bool us_add_process_runtime(struct runtime_host *host, struct process_runtime **list,
                            const struct runtime *runtime, const struct region *region)
{
    size_t count = 0;
    for (const struct process_runtime *known = *list; known; known = known->next) {
        if (++count == MOST_RUNTIMES ||
            (known->image.module == region->module && known->image.load_bias == region->load_bias))
            return true;
    }
    const struct binary *binary = region->tag;
    return add_runtime(
        host, list, runtime,
        (struct runtime_image){region->module, region->load_bias, binary->name, {warn_once, host}});
}

bool us_inherit_runtimes(struct process_runtime **child, const struct process_runtime *parent)
{
    for (; parent; parent = parent->next) {
        if (!add_runtime(parent->host, child, parent->runtime, parent->image))
            return false;
    }
    return true;
}

static void close_state(struct process_runtime *runtime)
{
    if (runtime->state)
        runtime->runtime->close(runtime->state);
    runtime->state = NULL;
    us_map_free(&runtime->locations);
    runtime->host->binaries->size -= runtime->counted_size;
    runtime->counted_size = 0;
}

void us_trim_runtimes(struct process_runtime *list)
{
    for (; list; list = list->next)
        close_state(list);
}

void us_release_runtimes(struct process_runtime *list)
{
    while (list && --list->holders == 0) {
        struct process_runtime *next = list->next;
        close_state(list);
        if (list->memory >= 0)
            close(list->memory);
        unspool_module_close(list->image.module);
        pthread_mutex_destroy(&list->lock);
        free(list);
        list = next;
    }
}

/* ---- States ---- */

void *us_enter_runtime(struct process_runtime *runtime)
{
    pthread_mutex_lock(&runtime->lock);
    if (runtime->counted_size > LARGEST_STATE)
        close_state(runtime);
    if (runtime->drop_count != runtime->language->drop_count) {
        us_map_free(&runtime->locations);
        runtime->drop_count = runtime->language->drop_count;
    }
    if (!runtime->state && !(runtime->state = runtime->runtime->open(&runtime->image))) {
        pthread_mutex_unlock(&runtime->lock);
        return NULL;
    }
    return runtime->state;
}

void us_leave_runtime(struct process_runtime *runtime)
{
    size_t size = runtime->runtime->size(runtime->state) + map_size(&runtime->locations);
    if (size != runtime->counted_size)
        runtime->host->binaries->size += size - runtime->counted_size;
    runtime->counted_size = size;
    pthread_mutex_unlock(&runtime->lock);
}

/* ---- The process's memory ---- */

bool us_read_runtime_memory(const struct process_runtime *runtime, uint64_t address, void *out,
                            size_t size)
{
    return runtime->memory >= 0 && address <= INT64_MAX &&
           pread(runtime->memory, out, size, (off_t)address) == (ssize_t)size;
}

#ifdef __linux__
/* Whether the process is older than a sample's `delay`. If not, its pid has been used again. */
static bool had_started(int32_t pid, uint64_t delay)
{
    struct text contents = {0};
    struct task_stat task = read_task_stat(pid, 0, &contents);
    us_text_free(&contents);
    uint64_t started = task.start_ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return task.state && delay < (uint64_t)LONGEST_DELAY * SECOND &&
           started + delay <= time_by_clock(CLOCK_BOOTTIME);
}

/* Whether the runtime's binary is where it was. If not, the process has called exec since. */
static bool is_still_mapped(const struct process_runtime *runtime)
{
    const struct object *object = runtime->image.module->binary;
    if (!object->segments.count)
        return false;
    const struct segment *first = object->segments.items;
    uint8_t mapped[COMPARED_BYTES];
    struct bytes expected = bytes_surviving(first->contents, 0, sizeof mapped);
    return us_read_runtime_memory(runtime, runtime->image.load_bias + first->link_address, mapped,
                                  expected.size) &&
           bytes_equal(expected, (struct bytes){mapped, expected.size});
}

/* The descriptor stays with the program that it was opened on, so one check is enough. */
static void open_memory(struct process_runtime *runtime, int32_t pid, uint64_t time)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/mem", pid);
    runtime->memory = open(path, O_RDONLY | O_CLOEXEC);
    if (runtime->memory < 0 && (errno == EACCES || errno == EPERM) && runtime->runtime->names_code)
        us_warn(&runtime->image.warner,
                "process %" PRId32 ": its memory may not be read, so it has no %s frames; run as "
                "root, or give unspool the command to start",
                pid, runtime->runtime->name);
    uint64_t delay = present_time_of(runtime->host->binaries->source) - time;
    if (runtime->memory >= 0 && !(had_started(pid, delay) && is_still_mapped(runtime))) {
        close(runtime->memory);
        runtime->memory = -1;
    }
}
#else
static void open_memory(struct process_runtime *runtime, int32_t pid, uint64_t time)
{
    (void)runtime, (void)pid, (void)time;
}
#endif

void us_seek_runtime_memory(struct process_runtime *list, int32_t pid, uint64_t time)
{
    for (; list && !list->has_sought_memory; list = list->next) {
        list->has_sought_memory = true;
        if (list->host->binaries->source->origin.is_watched)
            open_memory(list, pid, time);
    }
}

static bool read_for_runtime(void *runtime, uint64_t address, void *out, size_t size)
{
    return us_read_runtime_memory(runtime, address, out, size);
}

bool us_runtimes_name_code(struct process_runtime *list)
{
    bool names_code = false;
    for (; list && !names_code; list = list->next) {
        if (!list->runtime->names_code || list->memory < 0 || !us_enter_runtime(list))
            continue;
        struct runtime_memory memory = {NULL, read_for_runtime, list};
        names_code = list->runtime->names_code(list->state, &memory);
        us_leave_runtime(list);
    }
    return names_code;
}
