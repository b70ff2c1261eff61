/* Opening each event for each thread and processor. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "sampler/sampler.h"
#include "sampler/wall/events.h"

enum {
    LARGEST_STACK_COPY = 65528,
    LEAST_SAMPLES_IN_RING = 16,
    /* A thread born just as its creator's counters go on can miss that, so it is repeated. */
    SWITCHINGS_AFTER_DELAY = 3,
};

long us_kernel_setting(const char *name)
{
    struct text path = {0}, value = {0};
    us_text_format(&path, "/proc/sys/kernel/%s", name);
    us_file_read(us_text_string(&path), 64, &value, NULL);
    long number = strtol(us_text_string(&value), NULL, 10);
    us_text_free(&path);
    us_text_free(&value);
    return number;
}

/* ---- One counter ---- */

struct perf_event_attr us_dummy_attribute(const struct counters *counters)
{
    struct perf_event_attr dummy = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER5,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .use_clockid = true,
        .clockid = counters->clock,
    };
    exclude_kernel(&dummy);
    return dummy;
}

bool us_would_open(struct perf_event_attr attribute, int cpu)
{
    attribute.disabled = true;
    attribute.enable_on_exec = false;
    int descriptor = perf_event_open(&attribute, 0, cpu, 0);
    return descriptor >= 0 && close(descriptor) == 0;
}

static void set_side_band(struct perf_event_attr *attribute, const struct perf_event_attr *model)
{
    attribute->mmap = model->mmap;
    attribute->mmap2 = model->mmap2;
    attribute->build_id = model->build_id;
    attribute->comm = model->comm;
    attribute->comm_exec = model->comm_exec;
    attribute->task = model->task;
}

struct perf_event_attr us_tracker_attribute(const struct counters *counters)
{
    struct perf_event_attr tracker = us_dummy_attribute(counters);
    tracker.sample_type = SAMPLE_IDENTIFIER | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU;
    tracker.sample_id_all = true;
    return tracker;
}

int us_open_in_scope(const struct counters *counters, const struct perf_event_attr *attribute,
                     int32_t tid, int cpu)
{
    return counters->scope == SCOPE_CGROUP
               ? perf_event_open(attribute, counters->cgroup, cpu, PERF_FLAG_PID_CGROUP)
               : perf_event_open(attribute, tid, cpu, 0);
}

/* The recording's header has each event's own attribute. The kernel gets this one. */
static int open_counter(const struct counters *counters, uint32_t event, int32_t tid, int cpu)
{
    bool is_tracker = event == TRACKER;
    struct perf_event_attr attribute = counters->events.items[is_tracker ? 0 : event].attribute;
    if (is_tracker || counters->is_tracking_only) {
        struct perf_event_attr dummy = us_tracker_attribute(counters);
        set_side_band(&dummy, &attribute);
        dummy.inherit = is_tracker ? follows_tasks(counters) : attribute.inherit;
        dummy.enable_on_exec = is_tracker ? counters->is_from_exec : attribute.enable_on_exec;
        attribute = dummy;
    }
    if (counters->has_trackers && !is_tracker)
        set_side_band(&attribute, &(struct perf_event_attr){0});
    attribute.disabled =
        (counters->is_from_exec && tid >= 0) || (counters->is_delayed && !is_tracker);
    attribute.read_format = READ_TIME_RUNNING | (counters->reads_losses ? READ_LOST : 0);
    return is_tracker ? perf_event_open(&attribute, tid, cpu, 0)
                      : us_open_in_scope(counters, &attribute, tid, cpu);
}

static bool keep_counter(struct counters *counters, struct counter counter, unspool_error *error)
{
    bool is_tracker = counter.event >= TRACKER;
    struct live_event *event = &counters->events.items[is_tracker ? 0 : counter.event];
    bool has_id = ioctl(counter.descriptor, PERF_EVENT_IOC_ID, &counter.id) == 0;
    if (!has_id || !vec_push(&counters->opened, counter)) {
        has_id ? us_fail_memory(error) : us_fail_errno(error, event->name);
        close(counter.descriptor);
        return false;
    }
    return (vec_push(&event->ids, counter.id) &&
            (is_tracker || vec_push(&counters->descriptors, counter.descriptor))) ||
           us_fail_memory(error);
}

/* ---- The counters of one thread ---- */

static bool is_forbidden(const struct counters *counters, int32_t tid)
{
    struct perf_event_attr dummy = us_dummy_attribute(counters);
    int cause = errno, descriptor = perf_event_open(&dummy, tid, -1, 0);
    bool is_refused = descriptor < 0 && (errno == EACCES || errno == EPERM);
    if (descriptor >= 0)
        close(descriptor);
    errno = cause;
    return is_refused;
}

static enum opening open_event(struct counters *counters, uint32_t event, const struct task *task,
                               unspool_error *error)
{
    int32_t tid = task ? task->tid : -1;
    size_t old_count = counters->opened.count, next_chosen = 0;
    int cpu = 0, cause = 0;
    for (uint32_t ring = 0; ring < counters->rings.count; ring++) {
        bool is_chosen = next_chosen < counters->cpus.count &&
                         counters->cpus.items[next_chosen] == counters->rings.items[ring].cpu;
        next_chosen += is_chosen;
        if (!is_chosen && event != TRACKER)
            continue;
        cpu = counters->rings.items[ring].cpu;
        int descriptor = open_counter(counters, event, tid, cpu);
        cause = descriptor < 0 ? errno : 0;
        if (cause && !is_wrong_processor(cause))
            break;
        if (!cause && !keep_counter(counters, (struct counter){0, descriptor, ring, event}, error))
            return OPENING_FAILED;
    }
    if (counters->opened.count > old_count && (!cause || is_wrong_processor(cause)))
        return OPENING_DONE;
    errno = cause;
    if (task && cause == ESRCH)
        return OPENING_TOO_LATE;
    if (task && is_forbidden(counters, tid)) {
        us_explain_forbidden_task(task, error);
        return OPENING_FORBIDDEN;
    }
    us_explain_refusal(counters, &counters->events.items[event == TRACKER ? 0 : event], tid, cpu,
                       error);
    return OPENING_FAILED;
}

static enum opening open_events(struct counters *counters, const struct task *task,
                                unspool_error *error)
{
    enum opening result =
        counters->has_trackers ? open_event(counters, TRACKER, task, error) : OPENING_DONE;
    if (task && !task->is_chosen)
        return result;
    size_t count = counters->is_tracking_only ? 1 : counters->events.count;
    for (uint32_t event = 0; result == OPENING_DONE && event < count; event++) {
        if (!counters->events.items[event].is_made_up)
            result = open_event(counters, event, task, error);
    }
    return result;
}

enum opening us_open_for_task(struct counters *counters, const struct task *task,
                              unspool_error *error)
{
    enum opening result =
        counters->tracks_processors ? OPENING_DONE : open_events(counters, task, error);
    /* A thread that has just exited still stands for its process. */
    if (counters->on_attach && (result == OPENING_DONE || result == OPENING_TOO_LATE))
        counters->on_attach(counters->follower, task);
    return result;
}

/* ---- All of them ---- */

static void limit_frequency(struct counters *counters, const unspool_sampler_options *options)
{
    uint64_t most = (uint64_t)us_kernel_setting("perf_event_max_sample_rate");
    for (size_t i = 0; most && i < counters->events.count; i++) {
        struct perf_event_attr *attribute = &counters->events.items[i].attribute;
        if (!attribute->freq || attribute->sample_freq <= most)
            continue;
        attribute->sample_freq = most;
        if (!counters->events.items[i].is_made_up)
            us_warn(&(struct warner){options->warn, options->warn_context},
                    "sampling at %" PRIu64
                    " Hz, as kernel.perf_event_max_sample_rate allows no more",
                    most);
    }
}

/* Asks only for what this kernel has, and leaves out its code if we may not sample that. */
static void fit_to_kernel(struct counters *counters)
{
    const struct perf_event_attr dummy = us_dummy_attribute(counters);
    struct perf_event_attr losses = dummy, build_ids = dummy, kernel = dummy;
    losses.read_format = READ_LOST;
    build_ids.build_id = true;
    kernel.exclude_kernel = false;
    counters->reads_losses = us_would_open(losses, -1);
    bool allows_kernel = us_would_open(kernel, -1);

    /* The kernel would use this limit anyway, but a reader needs it to tell that a chain is cut. */
    uint16_t longest_chain = (uint16_t)MIN(us_kernel_setting("perf_event_max_stack"), UINT16_MAX);
    for (size_t i = 0; i < counters->events.count; i++) {
        struct live_event *event = &counters->events.items[i];
        event->attribute.sample_max_stack = longest_chain;
        if (event->may_drop_kernel && !allows_kernel) {
            exclude_kernel(&event->attribute);
            const char *suffix = strchr(event->name, ':') ? "u" : ":u";
            if (!counters->measures_waits || i >= WALL_EVENTS) /* Readers know those by name. */
                memcpy(event->name + strlen(event->name), suffix, strlen(suffix) + 1);
        }
    }
    counters->events.items->attribute.build_id = us_would_open(build_ids, -1);
}

/*
 * The kernel unloads a BPF program in a thread of its own, so only CPU-wide events learn of that.
 * Where those are refused, programs stay without names, which is better than with stale ones.
 */
static bool track_kernel_symbols(struct counters *counters, unspool_error *error)
{
    struct perf_event_attr tracker = us_tracker_attribute(counters);
    tracker.disabled = false;
    for (size_t i = 0; i < counters->events.count; i++)
        tracker.ksymbol |= !counters->events.items[i].attribute.exclude_kernel;
    for (uint32_t ring = 0; tracker.ksymbol && ring < counters->rings.count; ring++) {
        int descriptor = perf_event_open(&tracker, -1, counters->rings.items[ring].cpu, 0);
        if (descriptor >= 0 &&
            !keep_counter(counters, (struct counter){0, descriptor, ring, SYMBOL_TRACKER}, error))
            return false;
    }
    return true;
}

static bool size_stack_copies(struct counters *counters, const unspool_sampler_options *options,
                              unspool_error *error)
{
    size_t copy = options->stack_copy_size ? options->stack_copy_size
                                           : counters->ring_size / LEAST_SAMPLES_IN_RING;
    for (size_t i = 0; i < counters->events.count; i++) {
        struct perf_event_attr *attribute = &counters->events.items[i].attribute;
        attribute->wakeup_watermark = (uint32_t)(counters->ring_size / 8);
        if (attribute->sample_type & SAMPLE_STACK_USER)
            attribute->sample_stack_user = (uint32_t)(MIN(copy, LARGEST_STACK_COPY) + 7) / 8 * 8;
        if (options->buffer_size && !counters->is_tracking_only &&
            attribute->sample_stack_user > counters->ring_size / 2)
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                           "a buffer of %zu KB is too small for copies of %zu bytes of stack",
                           counters->ring_size >> 10, copy);
    }
    return true;
}

bool us_open_counters(struct counters *counters, const unspool_sampler_options *options,
                      unspool_error *error)
{
    if (!us_open_rings(counters, counters->is_tracking_only ? 0 : options->buffer_size, error) ||
        !size_stack_copies(counters, options, error))
        return false;
    limit_frequency(counters, options);
    fit_to_kernel(counters);
    if (!track_kernel_symbols(counters, error))
        return false;
    /* A mapping may be made at a time, by a thread or on a processor that is not sampled. */
    counters->has_trackers = counters->is_delayed || counters->scope == SCOPE_THREADS ||
                             counters->scope == SCOPE_CGROUP || counters->tracks_processors ||
                             counters->cpus.count < counters->rings.count;
    if (counters->tracks_processors && open_event(counters, TRACKER, NULL, error) != OPENING_DONE)
        return false;
    if (follows_tasks(counters) ? !us_attach(counters, options, error)
                                : open_events(counters, NULL, error) != OPENING_DONE ||
                                      !us_connect_rings(counters, error))
        return false;
    us_take_baseline(counters);
    counters->delay = MIN(options->delay_milliseconds, INT64_MAX / MILLISECOND) * MILLISECOND;
    counters->start_time = monotonic_time() + counters->delay;
    counters->switchings_left = counters->is_delayed ? SWITCHINGS_AFTER_DELAY : 0;
    return true;
}

void us_switch_counters(const struct counters *counters, bool are_on)
{
    for (size_t i = 0; i < counters->descriptors.count; i++)
        ioctl(counters->descriptors.items[i],
              are_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void us_tend_counters(struct counters *counters)
{
    us_forget_exited_threads(counters);
    if (counters->is_from_exec && !counters->tally.has_exec) /* The delay counts from the exec. */
        counters->start_time = monotonic_time() + counters->delay;
    if (!counters->switchings_left || monotonic_time() < counters->start_time)
        return;
    if (counters->is_delayed)
        us_take_baseline(counters);
    counters->is_delayed = false;
    counters->switchings_left--;
    us_switch_counters(counters, true);
}

struct totals us_read_totals(const struct counters *counters, size_t first, size_t end)
{
    struct totals totals = {0};
    for (size_t i = first; i < end; i++) {
        const struct counter *counter = &counters->opened.items[i];
        struct {
            uint64_t count, running_time, lost;
        } values = {0};
        if (read(counter->descriptor, &values, sizeof values) <= 0)
            continue;
        totals.count += counter->event == 0 ? values.count : 0;
        totals.running_time += counter->event == 0 ? values.running_time : 0;
        totals.tracked_time += counter->event == TRACKER ? values.running_time : 0;
        totals.lost += values.lost;
    }
    return totals;
}

uint64_t us_unreported_losses(const struct counters *counters)
{
    uint64_t lost = us_read_totals(counters, 0, counters->opened.count).lost, reported = 0;
    for (size_t i = 0; i < counters->rings.count; i++)
        reported += counters->rings.items[i].reported_losses;
    return lost - MIN(lost, reported);
}

void us_close_counters(struct counters *counters)
{
    us_text_free(&counters->changes);
    us_map_free(&counters->stack_tops);
    for (size_t i = 0; i < counters->opened.count; i++)
        close(counters->opened.items[i].descriptor);
    us_close_rings(counters);
    if (counters->scope == SCOPE_CGROUP)
        close(counters->cgroup);
    for (size_t i = 0; i < counters->events.count; i++)
        free(counters->events.items[i].ids.items);
    free(counters->cpus.items);
    free(counters->events.items);
    free(counters->tasks.items);
    free(counters->opened.items);
    free(counters->descriptors.items);
    free(counters->rings.items);
    free(counters->exited_tids.items);
    us_map_free(&counters->older_processes);
    *counters = (struct counters){0};
}
