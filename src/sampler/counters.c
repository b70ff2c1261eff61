/* Opening each event for each thread and processor, with as much room as the kernel will give. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "sampler/sampler.h"

enum {
    LARGEST_STACK_COPY = 65528,
    LARGEST_RING = 8 << 20,
    SMALLEST_RING = 64 << 10,
    MOST_RING_BYTES = 512 << 20,
    LEAST_SAMPLES_IN_RING = 16,
    READS_LOSSES = 1 << 4, /* PERF_FORMAT_LOST, which older headers lack. */
};

static long read_setting(const char *name)
{
    struct text path = {0}, value = {0};
    us_text_format(&path, "/proc/sys/kernel/%s", name);
    us_file_read(us_text_string(&path), 64, &value, NULL);
    long number = strtol(us_text_string(&value), NULL, 10);
    us_text_free(&path);
    us_text_free(&value);
    return number;
}

static bool explain_refusal(const struct live_event *event, int32_t tid, unspool_error *error)
{
    int cause = errno;
    long paranoia = read_setting("perf_event_paranoid");
    long needed = tid < 0 ? 0 : event->attribute.exclude_kernel ? 2 : 1;
    if ((cause == EACCES || cause == EPERM) && paranoia > needed)
        return us_fail(error, UNSPOOL_ERROR_IO,
                       "the kernel refuses to sample %s%s: kernel.perf_event_paranoid is %ld; run "
                       "'sudo sysctl kernel.perf_event_paranoid=%ld'",
                       event->name, tid < 0 ? " in all processes" : "", paranoia, needed);
    if (cause == EACCES || cause == EPERM)
        return us_fail(error, UNSPOOL_ERROR_IO,
                       "the kernel refuses to sample %s, though kernel.perf_event_paranoid allows "
                       "it: another user's "
                       "process needs root, and a container needs CAP_PERFMON and a seccomp "
                       "profile with perf_event_open",
                       event->name);
    if (cause == ENOENT || cause == EOPNOTSUPP)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "%s: this machine cannot sample that event; cpu-clock works on all",
                       event->name);
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: the kernel cannot sample it: %s%s", event->name,
                   strerror(cause), cause == EMFILE ? "; raise 'ulimit -n'" : "");
}

/* Gives up what an old kernel lacks, newest first, and kernel code for an ordinary user. */
static int open_counter(struct live_event *event, int32_t tid, size_t cpu)
{
    for (struct perf_event_attr *attribute = &event->attribute;;) {
        long descriptor =
            syscall(SYS_perf_event_open, attribute, tid, (int)cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (descriptor >= 0 || event->ids.count)
            return (int)descriptor;
        if (errno == EINVAL && attribute->read_format) {
            attribute->read_format = 0;
        } else if (errno == EINVAL && attribute->build_id) {
            attribute->build_id = false;
        } else if ((errno == EACCES || errno == EPERM) && event->may_drop_kernel) {
            event->may_drop_kernel = false;
            exclude_kernel(attribute);
            const char *suffix = strchr(event->name, ':') ? "u" : ":u";
            memcpy(event->name + strlen(event->name), suffix, strlen(suffix) + 1);
        } else {
            return -1;
        }
    }
}

static bool join_ring(struct counters *counters, struct ring *ring, int descriptor,
                      unspool_error *error)
{
    if (ring->control)
        return ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) == 0 ||
               us_fail_errno(error, "joining a counter to its buffer");
    void *memory = mmap(NULL, counters->page_size + counters->ring_size, PROT_READ | PROT_WRITE,
                        MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return us_fail(error, UNSPOOL_ERROR_LIMIT,
                       "the kernel gives no memory for samples; raise kernel.perf_event_mlock_kb "
                       "or 'ulimit -l'");
    *ring = (struct ring){descriptor, memory, 0};
    return true;
}

/* A thread may have exited meanwhile, and a processor may be offline or of another kind. */
static bool open_event(struct counters *counters, struct live_event *event, unspool_error *error)
{
    int32_t tid = -1;
    for (size_t cpu = 0; cpu < counters->rings.count; cpu++) {
        for (size_t task = 0; task < MAX(counters->tasks.count, 1); task++) {
            tid = counters->tasks.count ? counters->tasks.items[task].tid : -1;
            if (!vec_reserve(&counters->descriptors, 1) || !vec_reserve(&event->ids, 1))
                return us_fail_memory(error);
            int descriptor = open_counter(event, tid, cpu);
            if (descriptor < 0 && (errno == ESRCH || errno == ENODEV || errno == ENOENT))
                continue;
            if (descriptor < 0)
                return explain_refusal(event, tid, error);
            counters->descriptors.items[counters->descriptors.count++] = descriptor;
            if (ioctl(descriptor, PERF_EVENT_IOC_ID, &event->ids.items[event->ids.count++]) != 0)
                return us_fail_errno(error, event->name);
            if (!join_ring(counters, &counters->rings.items[cpu], descriptor, error))
                return false;
        }
    }
    return event->ids.count || explain_refusal(event, tid, error);
}

static void close_descriptors(struct counters *counters)
{
    for (size_t i = 0; i < counters->rings.count; i++) {
        if (counters->rings.items[i].control)
            munmap(counters->rings.items[i].control, counters->page_size + counters->ring_size);
        counters->rings.items[i].control = NULL;
    }
    while (counters->descriptors.count)
        close(counters->descriptors.items[--counters->descriptors.count]);
}

static bool open_with_ring_size(struct counters *counters, const unspool_sampler_options *options,
                                unspool_error *error)
{
    size_t copy = options->stack_copy_size ? options->stack_copy_size
                                           : counters->ring_size / LEAST_SAMPLES_IN_RING;
    for (size_t i = 0; i < counters->events.count; i++) {
        struct live_event *event = &counters->events.items[i];
        event->ids.count = 0;
        event->attribute.wakeup_watermark = (uint32_t)(counters->ring_size / 8);
        if (event->attribute.sample_type & SAMPLE_STACK_USER)
            event->attribute.sample_stack_user =
                (uint32_t)MIN((copy + 7) / 8 * 8, LARGEST_STACK_COPY);
        event->attribute.read_format = READS_LOSSES;
        if (!open_event(counters, event, error))
            return false;
        event->attribute.read_format = 0; /* No record depends on it, and older perfs refuse it. */
    }
    return true;
}

static void limit_frequency(struct counters *counters, const unspool_sampler_options *options)
{
    uint64_t most = (uint64_t)read_setting("perf_event_max_sample_rate");
    for (size_t i = 0; most && i < counters->events.count; i++) {
        struct perf_event_attr *attribute = &counters->events.items[i].attribute;
        if (!attribute->freq || attribute->sample_freq <= most)
            continue;
        attribute->sample_freq = most;
        us_warn(&(struct warner){options->warn, options->warn_context},
                "sampling at %" PRIu64 " Hz, as kernel.perf_event_max_sample_rate allows no more",
                most);
    }
}

bool us_open_counters(struct counters *counters, const unspool_sampler_options *options,
                      unspool_error *error)
{
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
        if (!vec_push(&counters->rings, (struct ring){0}))
            return us_fail_memory(error);
    }
    limit_frequency(counters, options);
    /* This is the default, but a reader must know it to tell which chains were cut. */
    uint16_t longest_chain = (uint16_t)MIN(read_setting("perf_event_max_stack"), UINT16_MAX);
    for (size_t i = 0; i < counters->events.count; i++)
        counters->events.items[i].attribute.sample_max_stack = longest_chain;
    counters->page_size = (size_t)sysconf(_SC_PAGESIZE);
    counters->ring_size = LARGEST_RING;
    while (counters->ring_size * counters->rings.count > MOST_RING_BYTES)
        counters->ring_size /= 2;
    unspool_error failure;
    while (!open_with_ring_size(counters, options, &failure)) {
        if (failure.status != UNSPOOL_ERROR_LIMIT || counters->ring_size <= SMALLEST_RING)
            return us_fail(error, failure.status, "%s", failure.message);
        close_descriptors(counters);
        counters->ring_size /= 2;
    }
    return true;
}

void us_switch_counters(const struct counters *counters, bool are_on)
{
    for (size_t i = 0; i < counters->descriptors.count; i++)
        ioctl(counters->descriptors.items[i],
              are_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t us_unreported_losses(const struct counters *counters)
{
    uint64_t lost = 0, reported = 0;
    for (size_t i = 0; i < counters->descriptors.count; i++) {
        struct {
            uint64_t count, lost;
        } values;
        if (read(counters->descriptors.items[i], &values, sizeof values) == sizeof values)
            lost += values.lost;
    }
    for (size_t i = 0; i < counters->rings.count; i++)
        reported += counters->rings.items[i].reported_losses;
    return lost - MIN(lost, reported);
}

void us_close_counters(struct counters *counters)
{
    close_descriptors(counters);
    for (size_t i = 0; i < counters->events.count; i++)
        free(counters->events.items[i].ids.items);
    free(counters->events.items);
    free(counters->tasks.items);
    free(counters->descriptors.items);
    free(counters->rings.items);
    *counters = (struct counters){0};
}
