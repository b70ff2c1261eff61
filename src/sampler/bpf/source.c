#include "sampler/bpf/source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "procfs/tasks.h"
#include "sampler/bpf/kernels.h"
#include "sampler/bpf/waits.h"

enum {
    BUFFER_PER_CPU = 4 << 20,
    SMALLEST_BUFFER = 64 << 10,
    LARGEST_DEFAULT_BUFFER = 256 << 20,
    LARGEST_BUFFER = 1 << 30,
    /* What a processor may copy in a second. That takes about a tenth of its time. */
    COPIED_PER_SECOND = 512 << 20,
};

struct bpf_source {
    struct counters *counters;
    struct loaded_program program;
    struct bpf_translator translator;
    struct bpf_waits waits;
    VEC(int) descriptors; /* Of the counters that run the program. */
    bool is_on, has_lost_python;
    uint32_t buffer_size, copy_limit;
    /* How many more bytes this round may read. On a busy machine it would otherwise never end. */
    size_t unread_size;
    uint64_t reported_losses;
};

/* ---- Loading ---- */

/*
 * To keep a frequency, the kernel fits a counter's period to the bursts of every task on its
 * processor. A quiet target would get a few samples, with the weight of its neighbours' events.
 */
static bool suffers_from_neighbours(const struct counters *counters,
                                    const struct perf_event_attr *attribute)
{
    return follows_tasks(counters) && attribute->freq && attribute->type == PERF_TYPE_SOFTWARE &&
           !is_clock(attribute);
}

static bool check_events(const struct counters *counters, unspool_error *error)
{
    for (size_t i = 0; i < counters->events.count; i++) {
        const struct live_event *event = &counters->events.items[i];
        /* A program would get neither a tracepoint's payload nor the mark of a precise pc. */
        if (event->attribute.type == PERF_TYPE_TRACEPOINT || event->attribute.precise_ip)
            return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "it cannot sample %s, a %s",
                           event->name,
                           event->attribute.precise_ip ? "precise event" : "tracepoint");
        if (suffers_from_neighbours(counters, &event->attribute))
            return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "it samples %s only by a period (-c)",
                           event->name);
    }
    return true;
}

/* offset_of_clock() needs the kernel's own clocks, which a time namespace shifts for us. */
static bool check_clock(const struct counters *counters, unspool_error *error)
{
    return counters->clock == CLOCK_MONOTONIC ||
           is_in_first_namespace("time", FIRST_TIME_NAMESPACE) ||
           us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                   "in a time namespace it has only the monotonic clock");
}

/* All processors share one buffer. It must have room for two of the largest copies. */
static void choose_sizes(struct bpf_source *source, const unspool_sampler_options *options)
{
    uint64_t cpu_count = source->counters->cpus.count;
    uint64_t wanted =
        options->buffer_size
            ? MIN(options->buffer_size, LARGEST_BUFFER) * cpu_count
            : MAX(MIN(BUFFER_PER_CPU * cpu_count, LARGEST_DEFAULT_BUFFER), 2 * LARGEST_BPF_COPY);
    source->buffer_size = SMALLEST_BUFFER;
    while (source->buffer_size < MIN(wanted, LARGEST_BUFFER))
        source->buffer_size *= 2;
    size_t copy = options->stack_copy_size ? options->stack_copy_size : LARGEST_BPF_COPY;
    source->copy_limit = (uint32_t)MIN(copy, MIN(LARGEST_BPF_COPY, source->buffer_size / 2));
}

static int take_message(void *context, void *data, size_t size)
{
    struct bpf_source *source = context;
    struct whole_sample sample;
    if (us_gather_message(&source->translator, (struct bytes){data, size}, &sample)) {
        bool is_of_wall =
            source->counters->measures_waits &&
            (sample.head.message.type != MESSAGE_SAMPLE || sample.head.event_index == WALL_RUNNING);
        if (is_of_wall)
            us_take_wall_sample(&source->waits, &sample);
        else
            us_add_bpf_sample(&source->translator, &sample);
    }
    source->unread_size -= MIN(size, source->unread_size);
    return source->unread_size ? 0 : -EAGAIN;
}

static bool follows(void *context, uint32_t id)
{
    const struct bpf_source *source = context;
    uint32_t word = __atomic_load_n(word_of_pid(source->program.control, id), __ATOMIC_RELAXED);
    return state_in_word(word, id) != PID_IGNORED;
}

static void follow_task(void *context, const struct task *task)
{
    const struct bpf_source *source = context;
    const struct counters *counters = source->counters;
    uint32_t id = (uint32_t)(counters->scope == SCOPE_THREADS ? task->tid : task->pid);
    uint32_t state = counters->is_from_exec ? PID_BEFORE_EXEC : PID_SAMPLED;
    if (task->is_chosen && !follows(context, id))
        __atomic_fetch_or(word_of_pid(source->program.control, id), state << shift_of_pid(id),
                          __ATOMIC_RELAXED);
}

/*
 * A thread's own counters slow each of its switches, and programs that wait switch the most. With
 * no such counters to hang up, pidfds must tell when the processes have ended.
 */
static bool should_track_processors(const struct counters *counters)
{
    if (!counters->measures_waits || counters->scope != SCOPE_PROCESSES ||
        counters->has_foreign_proc)
        return false;
    int own = us_open_if_alive(getpid());
    return own >= 0 && close(own) == 0;
}

struct bpf_source *us_bpf_load(struct counters *counters, const unspool_sampler_options *options,
                               unspool_error *error)
{
    struct utsname system = {0};
    uname(&system);
    if (!check_events(counters, error) || !check_clock(counters, error) ||
        !us_kernel_suits_bpf(system.release, system.version, error))
        return NULL;
    struct bpf_source *source = calloc(1, sizeof *source);
    if (!source) {
        us_fail_memory(error);
        return NULL;
    }
    source->translator.counters = source->counters = counters;
    source->waits = (struct bpf_waits){&source->program, .translator = &source->translator};
    source->program.measures_waits = counters->measures_waits;
    choose_sizes(source, options);
    if (!us_load_program(&source->program, source->buffer_size, take_message, source, error) ||
        (follows_tasks(counters) && !us_follow_processes(&source->program, error)) ||
        (counters->measures_waits && !us_watch_scheduler(&source->program, error))) {
        us_bpf_free(source);
        return NULL;
    }
    source->program.control->scope = counters->scope == SCOPE_PROCESSES ? SAMPLES_PROCESSES
                                     : counters->scope == SCOPE_THREADS ? SAMPLES_THREADS
                                                                        : SAMPLES_ANY_TASK;
    struct stat cgroup;
    if (counters->scope == SCOPE_CGROUP && fstat(counters->cgroup, &cgroup) == 0)
        source->program.control->cgroup_id = cgroup.st_ino;
    counters->is_tracking_only = true;
    counters->on_attach = follow_task;
    counters->follows = follows;
    counters->follower = source;
    counters->tracks_processors = should_track_processors(counters);
    source->program.control->tracks_processors = counters->tracks_processors;
    return source;
}

/* ---- The counters ---- */

/* The bytes that one sample may copy. 0, for no bound, if nothing says how often samples come. */
static uint64_t budget_of(const struct perf_event_attr *attribute)
{
    if (attribute->freq)
        return COPIED_PER_SECOND / attribute->sample_freq;
    if (is_clock(attribute))
        return MIN(attribute->sample_period, SECOND) * COPIED_PER_SECOND / SECOND + 1;
    return 0;
}

/* The BPF program makes the samples, so `sample_type` only serves the records of throttling. */
static int open_counter(const struct counters *counters, struct perf_event_attr event, int cpu)
{
    struct perf_event_attr attribute = us_tracker_attribute(counters);
    attribute.type = event.type;
    /* The task's clock stands still for a counter that belongs to no task. */
    attribute.config = is_clock(&event) ? PERF_COUNT_SW_CPU_CLOCK : event.config;
    attribute.sample_period = event.sample_period;
    attribute.freq = event.freq;
    attribute.exclude_user = event.exclude_user;
    attribute.exclude_kernel = event.exclude_kernel;
    attribute.exclude_hv = event.exclude_hv;
    attribute.exclude_idle = event.exclude_idle || (is_clock(&event) && follows_tasks(counters));
    return us_open_in_scope(counters, &attribute, -1, cpu);
}

static bool keep_counter(struct bpf_source *source, int descriptor, size_t event_index, int cpu,
                         unspool_error *error)
{
    const struct counters *counters = source->counters;
    struct live_event *event = &counters->events.items[event_index];
    if (!vec_push(&source->descriptors, descriptor)) {
        close(descriptor);
        return us_fail_memory(error);
    }
    const struct ring *ring = counters->rings.items;
    while (ring->cpu != cpu)
        ring++;
    uint64_t id;
    if (ioctl(descriptor, PERF_EVENT_IOC_ID, &id) != 0 ||
        ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
        return us_fail_errno(error, event->name);
    uint64_t cookie = event_index | budget_of(&event->attribute) << COOKIE_BUDGET_SHIFT;
    return (vec_push(&event->ids, id) || us_fail_memory(error)) &&
           us_attach_program(&source->program, descriptor, cookie, error);
}

static bool open_event(struct bpf_source *source, size_t index, unspool_error *error)
{
    const struct counters *counters = source->counters;
    const struct live_event *event = &counters->events.items[index];
    size_t old_count = source->descriptors.count;
    int cpu = 0;
    for (size_t i = 0; i < counters->cpus.count; i++) {
        cpu = counters->cpus.items[i];
        int descriptor = open_counter(counters, event->attribute, cpu);
        if (descriptor < 0 && !is_wrong_processor(errno))
            return us_explain_refusal(counters, event, -1, cpu, error);
        if (descriptor >= 0 && !keep_counter(source, descriptor, index, cpu, error))
            return false;
    }
    return source->descriptors.count > old_count ||
           us_explain_refusal(counters, event, -1, cpu, error);
}

/* The recording's header must describe the records that we make. */
static void describe_samples(const struct bpf_source *source, struct perf_event_attr *attribute)
{
    struct bpf_control *control = source->program.control;
    attribute->sample_type |= SAMPLE_PERIOD;
    /* The kernel's limit is 0 if /proc/sys is hidden, as it may be from a service. */
    attribute->sample_max_stack = attribute->sample_max_stack
                                      ? MIN(attribute->sample_max_stack, LONGEST_BPF_CHAIN)
                                      : PERF_MAX_STACK_DEPTH;
    if (attribute->sample_type & SAMPLE_CALLCHAIN)
        control->longest_chain = attribute->sample_max_stack;
    if (attribute->sample_type & SAMPLE_STACK_USER)
        control->copy_limit = attribute->sample_stack_user = (source->copy_limit + 7) / 8 * 8;
}

bool us_bpf_start(struct bpf_source *source, unspool_error *error)
{
    const struct counters *counters = source->counters;
    for (size_t i = 0; i < counters->events.count; i++) {
        bool has_counters = !counters->events.items[i].is_made_up &&
                            !(counters->skips_running && i == WALL_RUNNING);
        if (has_counters && !open_event(source, i, error))
            return false;
        describe_samples(source, &counters->events.items[i].attribute);
    }
    us_bpf_switch(source, !counters->is_delayed);
    return true;
}

/* A whole machine, or an endless recording, meets so many addresses that kallsyms is cheaper. */
void us_bpf_offer_kernel_names(struct bpf_source *source, uint64_t start_of_code, struct text *out)
{
    if (follows_tasks(source->counters) && !source->counters->is_unhurried)
        us_begin_kernel_names(&source->translator.namer, &source->program, start_of_code, out);
}

void us_bpf_switch(struct bpf_source *source, bool is_on)
{
    if (is_on && !source->is_on && source->counters->measures_waits)
        us_begin_waits(&source->waits);
    for (size_t i = 0; is_on != source->is_on && i < source->descriptors.count; i++)
        ioctl(source->descriptors.items[i], is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
              0);
    source->is_on = is_on;
}

/* ---- Samples ---- */

int us_bpf_descriptor(const struct bpf_source *source)
{
    return source->program.libbpf.ring_buffer__epoll_fd(source->program.messages);
}

bool us_bpf_doze(struct bpf_source *source, bool is_quiet)
{
    const struct counters *counters = source->counters;
    bool dozes = is_quiet && source->is_on && follows_tasks(counters) && !counters->measures_waits;
    __atomic_store_n(&source->program.control->wakes_at_exec, dozes, __ATOMIC_RELAXED);
    return dozes;
}

/* The BPF program reads the monotonic clock. Returns how far `clock` is ahead of that one. */
static uint64_t offset_of_clock(clockid_t clock)
{
    uint64_t offset = 0, least_doubt = UINT64_MAX;
    for (int attempt = 0; clock != CLOCK_MONOTONIC && attempt < 3; attempt++) {
        uint64_t before = monotonic_time();
        uint64_t other = time_by_clock(clock);
        uint64_t doubt = monotonic_time() - before;
        if (doubt < least_doubt)
            offset = other - before - doubt / 2;
        least_doubt = MIN(least_doubt, doubt);
    }
    return offset;
}

uint64_t us_bpf_drain(struct bpf_source *source, size_t most_size, bool is_last, struct text *out)
{
    struct bpf_translator *translator = &source->translator;
    translator->clock_offset = offset_of_clock(source->counters->clock);
    translator->out = out;
    translator->most_size = most_size;
    source->unread_size = source->buffer_size;
    bool has_listed = us_list_open_waits(&source->waits, is_last);
    us_take_messages(&source->program);
    if (has_listed)
        us_report_open_waits(&source->waits);
    if (has_listed && is_last) { /* For the waits that ended while the others were copied. */
        source->unread_size = source->buffer_size;
        us_take_messages(&source->program);
    }
    if (source->counters->measures_waits)
        us_pace_waits(&source->waits);

    uint64_t earlier = source->reported_losses;
    source->reported_losses =
        translator->dropped_count +
        __atomic_load_n(&source->program.control->lost_count, __ATOMIC_RELAXED);
    source->counters->tally.samples = translator->sample_count + source->reported_losses;
    source->counters->tally.without_user = translator->without_user_count;
    source->counters->tally.has_scaled = source->program.control->scaled_count != 0;
    return source->reported_losses - earlier;
}

void us_bpf_note_interpreter(void *context, int32_t pid, const struct python_layout *layout)
{
    struct bpf_source *source = context;
    source->program.control->has_python = true;
    source->has_lost_python |=
        !us_set_interpreter(&source->program, (uint32_t)pid, layout) && layout;
}

void us_bpf_warn(const struct bpf_source *source, const struct warner *warner)
{
    const struct bpf_control *control = source->program.control;
    if (control->scaled_count)
        us_warn(warner,
                "large stacks were sampled less often, to spare the program; those %" PRIu64
                " samples weigh more, so weights are right, but counts of samples are not",
                (uint64_t)control->scaled_count);
    if (source->has_lost_python)
        us_warn(warner,
                "some Python processes have only native frames, as at most %d are read at once",
                MOST_INTERPRETERS);
    if (control->untimed_count)
        us_warn(warner, "the waits of some threads are missing, as at most %d are timed at once",
                MOST_TIMED_THREADS);
}

void us_bpf_free(struct bpf_source *source)
{
    if (!source)
        return;
    us_unload_program(&source->program);
    for (size_t i = 0; i < source->descriptors.count; i++)
        close(source->descriptors.items[i]);
    free(source->descriptors.items);
    us_waits_free(&source->waits);
    us_translator_free(&source->translator);
    free(source);
}
