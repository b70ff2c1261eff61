/* The parts of a sampler. */
#ifndef UNSPOOL_SAMPLER_SAMPLER_H
#define UNSPOOL_SAMPLER_SAMPLER_H

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool/module.h>
#include <unspool/sampler.h>

#include "base/error.h"
#include "base/map.h"
#include "base/posix/clock.h"
#include "base/vec.h"
#include "perf/writing.h"
#include "procfs/maps.h"

enum {
    LONGEST_EVENT_NAME = 127,
    /* In place of an event's index: a dummy that gives the side-band records, and no samples. */
    TRACKER = UINT16_MAX,
    SYMBOL_TRACKER, /* Likewise, for the BPF programs that any process loads and unloads. */
};

struct live_event {
    char name[LONGEST_EVENT_NAME + 3]; /* ":u" may be added. */
    struct perf_event_attr attribute;
    bool may_drop_kernel; /* The user did not ask for the kernel's samples. */
    bool is_made_up;      /* It has no counters. The sampler writes its samples itself. */
    VEC(uint64_t) ids;    /* The first event's include the trackers'. */
};

/* Newer kernels want the same privilege for their part of a call chain as for samples in them. */
static inline void exclude_kernel(struct perf_event_attr *attribute)
{
    attribute->exclude_kernel = attribute->exclude_hv = attribute->exclude_callchain_kernel = true;
}

static inline bool is_clock(const struct perf_event_attr *attribute)
{
    return attribute->type == PERF_TYPE_SOFTWARE && attribute->config <= PERF_COUNT_SW_TASK_CLOCK;
}

static inline int perf_event_open(const struct perf_event_attr *attribute, int target, int cpu,
                                  unsigned long flags)
{
    return (int)syscall(SYS_perf_event_open, attribute, target, cpu, -1,
                        flags | PERF_FLAG_FD_CLOEXEC);
}

/* Whether perf_event_open() failed only as the processor is offline, or another kind of core. */
static inline bool is_wrong_processor(int cause)
{
    return cause == ENODEV || cause == ENOENT;
}

enum scope {
    SCOPE_PROCESSES, /* Those of `tasks`, and all that they start. */
    SCOPE_THREADS,   /* Those of `tasks` that are marked as chosen. */
    SCOPE_CGROUP,
    SCOPE_MACHINE,
};

struct task {
    int32_t pid, tid;
    bool is_chosen; /* False for the other threads of a process in SCOPE_THREADS. */
    char name[16];  /* As it was when the thread was listed. */
};

/* One event, opened for one processor and perhaps one thread. */
struct counter {
    uint64_t id;
    int descriptor;
    uint32_t ring;  /* An index into `rings`. */
    uint32_t event; /* An index into `events`, or one of the trackers. */
};

/* A processor's buffer, which all its counters write to. */
struct ring {
    int cpu;
    int descriptor; /* An event that only holds the buffer. */
    struct perf_event_mmap_page *control;
    uint64_t reported_losses;
    struct map first_counters; /* See duplicates.c. */
    /* The thread and time of the last record other than a sample, if that was of an exec. */
    uint64_t exec_thread, exec_time;
};

/* What the kernel has counted for the first event. */
struct totals {
    uint64_t count;
    uint64_t running_time; /* Nanoseconds that the sampled threads were on the sampled CPUs. */
    uint64_t tracked_time; /* The same for the trackers, if there are any. */
    uint64_t lost;         /* Records of any event that found their buffer full. */
};

struct counters {
    enum scope scope;
    int cgroup;      /* The descriptor of its folder, in SCOPE_CGROUP. */
    VEC(int) cpus;   /* Those to sample. One that is offline gives ENODEV for a CPU-wide event. */
    clockid_t clock; /* Of all the records' times. */
    bool is_from_exec, is_unhurried; /* UNSPOOL_SAMPLER_FROM_EXEC and UNSPOOL_SAMPLER_UNHURRIED. */
    bool is_delayed; /* The events are off until us_tend_counters() finds the delay over. */
    /*
     * Set before opening if the samples come from elsewhere. Then a dummy takes the place of the
     * first event, and the others are not opened and get no ids.
     */
    bool is_tracking_only;
    /* The events begin with those of wall/events.h. */
    bool measures_waits, skips_running;
    uint64_t clock_shift; /* How far our time namespace's clock is ahead of the records'. */
    /*
     * A source that follows processes by itself may set this, to spare threads their own counters.
     * The trackers then belong to the processors, and `follows` picks from their records.
     */
    bool tracks_processors;
    bool (*follows)(void *context, uint32_t pid);
    void (*on_attach)(void *context, const struct task *task); /* If not NULL, told of each task. */
    void *follower;                                            /* The context of those two. */

    struct python_watch *python; /* Set once they are open. */
    struct text changes;         /* This round's records of mappings, forks, execs and exits. */
    size_t watched_size;         /* How much of that the Python watch has taken. */

    VEC(struct live_event) events;
    VEC(struct task) tasks;     /* Empty for a cgroup and for the machine. */
    VEC(struct counter) opened; /* In the order of their ids. */
    VEC(int) descriptors;       /* Of those that hang up once nothing is left to sample. */
    VEC(struct ring) rings;     /* One for every processor, sampled or not. */
    size_t ring_size, page_size;

    /* The rest is private to the files below. */
    size_t online_cpu_count;
    bool has_foreign_proc; /* /proc is of another pid namespace than ours. */
    bool has_trackers;     /* The side-band records come from counters of their own. */
    bool reads_losses;     /* The kernel has PERF_FORMAT_LOST. */
    bool may_have_duplicates;
    uint64_t delay;
    uint64_t start_time; /* When sampling began or will begin, by monotonic_time(). */
    unsigned switchings_left;
    struct totals at_start;
    struct ticks {
        uint64_t user, kernel; /* The processes' own account of their time. */
    } ticks_at_start;
    struct map stack_tops;      /* By pid. It is emptied after a round with `changes`. */
    bool leaves_children;       /* The named processes' older children are not sampled. */
    struct map older_processes; /* By pid: those that were seen while attaching, and left out. */
    VEC(int32_t) exited_tids;
    size_t earlier_exit_count; /* How many of `exited_tids` are from before this round. */
    struct tally {
        uint64_t samples;    /* Of all events. A source other than the rings adds its own. */
        uint64_t first_seen; /* Samples of the first event, with the duplicates. */
        uint64_t first_kept; /* And without them. */
        uint64_t forks;
        uint64_t privileged_execs;
        uint64_t without_user; /* Under BPF: the samples of tasks that had no user memory. */
        bool has_scaled;       /* Under BPF: some samples weigh more than a period. */
        bool has_exec;
    } tally;
};

static inline bool follows_tasks(const struct counters *counters)
{
    return counters->scope == SCOPE_PROCESSES || counters->scope == SCOPE_THREADS;
}

/* ---- scope.c: from the options to the scope, the processors and the clock ---- */

bool us_choose_scope(struct counters *counters, const unspool_sampler_options *options,
                     unspool_error *error);

/* ---- events.c: from names to attributes ---- */

bool us_parse_events(struct counters *counters, const unspool_sampler_options *options,
                     unspool_error *error);

/* The first event that is added asks for the side-band records, which serve all. */
bool us_add_event(struct counters *counters, struct live_event event, unspool_error *error);

/* Appends a file of the kernel's tracing folder. */
bool us_read_tracing_file(struct bytes folder, const char *name, struct text *contents);

/* "sched/sched_switch", for "sched:sched_switch". */
void us_add_tracepoint_folder(const struct live_event *event, struct text *folder);

/* ---- counters.c ---- */

/*
 * They are on from here, unless they wait for an exec or a delay. On failure, close them all the
 * same.
 */
bool us_open_counters(struct counters *counters, const unspool_sampler_options *options,
                      unspool_error *error);

/* Switches the events on or off. The trackers stay on. */
void us_switch_counters(const struct counters *counters, bool are_on);

/* Call it before each round of draining. It ends the delay when that is due. */
void us_tend_counters(struct counters *counters);

/* Losses that wait for a ring's next record to be reported. Always 0 before Linux 6.0. */
uint64_t us_unreported_losses(const struct counters *counters);
void us_close_counters(struct counters *counters);

/* Opens every event on every processor for a thread. */
enum opening {
    OPENING_DONE,
    OPENING_TOO_LATE,  /* The thread has exited. */
    OPENING_FORBIDDEN, /* We may not sample this thread. `error` says why. */
    OPENING_FAILED,
};
enum opening us_open_for_task(struct counters *counters, const struct task *task,
                              unspool_error *error);

/* An event that counts nothing and is off. It needs the least permission of any. */
struct perf_event_attr us_dummy_attribute(const struct counters *counters);

/* The same, for records that end with the fields which those of our events have. */
struct perf_event_attr us_tracker_attribute(const struct counters *counters);

/* Opens an event for a thread, or with a tid of -1 for the cgroup or the machine. */
int us_open_in_scope(const struct counters *counters, const struct perf_event_attr *attribute,
                     int32_t tid, int cpu);

/* Whether the kernel opens such an event for our own thread. Sets errno if it does not. */
bool us_would_open(struct perf_event_attr attribute, int cpu);

/* Sums over the counters from `first` up to `end`. */
struct totals us_read_totals(const struct counters *counters, size_t first, size_t end);

/* A number in /proc/sys/kernel. */
long us_kernel_setting(const char *name);

/* ---- attach.c: finding the threads to sample while they come and go ---- */

bool us_attach(struct counters *counters, const unspool_sampler_options *options,
               unspool_error *error);

/* ---- pidfds.c. Those that open one give -1 on failure. ---- */

int us_open_pidfd(int32_t pid);
bool us_has_exited(int pidfd);
int us_open_if_alive(int32_t pid);

/* With `tracks_processors`: opens any followed process that is alive. */
int us_open_survivor(const struct counters *counters);

/* ---- refusals.c: why perf_event_open() failed. These take errno and return false. ---- */

/* For a dummy event on our own thread. */
bool us_explain_no_events(unspool_error *error);

/* For a thread that refuses even a dummy event. */
bool us_explain_forbidden_task(const struct task *task, unspool_error *error);

/* For an event. A tid of -1 is for a cgroup or the machine. */
bool us_explain_refusal(const struct counters *counters, const struct live_event *event,
                        int32_t tid, int cpu, unspool_error *error);

/* ---- shortfall.c ---- */

/* Notes what the kernel has counted up to the start of sampling. */
void us_take_baseline(struct counters *counters);

/* After the last round: warns of work that got no samples, and says why. */
void us_warn_of_shortfall(const struct counters *counters, const struct warner *warner);

/* ---- rings.c ---- */

/* Makes the buffers, of `wanted_size` bytes or with 0 as large as the kernel allows. */
bool us_open_rings(struct counters *counters, size_t wanted_size, unspool_error *error);
void us_close_rings(struct counters *counters);

/* Sends each counter's records to its ring. Until then they are discarded. */
bool us_connect_rings(const struct counters *counters, unspool_error *error);

/* The counter that a record of the kernel's has the id of. */
const struct counter *us_counter_of(const struct counters *counters, uint64_t id);

/* Moves the new records of a ring to `out`. Returns how many samples it was told to drop. */
size_t us_drain_ring(struct counters *counters, struct ring *ring, bool drops_samples,
                     struct text *out);

enum {
    PEEKED_STACK_SIZE = 2048,
};

struct ring_sample {
    int32_t pid, tid;
    uint64_t time, sp;
    bool is_copy_full;
    size_t stack_size;
    uint8_t stack[PEEKED_STACK_SIZE]; /* The start of its copy. */
};

/*
 * Moves `*position` past the next sample before `head` that has a copy of a stack, or returns
 * false. Any thread may call it, for records that are yet to be drained.
 */
bool us_peek_at_sample(const struct counters *counters, const struct ring *ring, uint64_t *position,
                       uint64_t head, struct ring_sample *sample);

/* ---- stack_tops.c ---- */

/* Call it for each sample. Gives the sp that the process started with, or 0. It may be stale. */
uint64_t us_top_of_first_stack(struct counters *counters, int32_t pid);

/* ---- duplicates.c. Memory that runs out marks `out` as failed. ---- */

/* Whether another counter already gives this thread's records for this event and processor. */
bool us_is_duplicate(struct counters *counters, const struct counter *counter, int32_t tid,
                     struct text *out);
void us_note_exit(struct counters *counters, int32_t tid, struct text *out);
void us_forget_exited_threads(struct counters *counters);

/* ---- preface.c, kernel_programs.c and tasks.c: what was there before the first sample ---- */

void us_add_pipe_header(const struct counters *counters, const char *const *command_line,
                        struct text *out);
void us_describe_event(const struct live_event *event, size_t index, struct text *out);
/* Returns where the kernel's code starts, or 0 if that is hidden. */
uint64_t us_add_kernel_mappings(const struct counters *counters, struct text *out);
void us_add_kernel_programs(const struct counters *counters, struct text *out);

/*
 * The file that a process maps there, or NULL. It must have `build_id`; if that is empty, the file
 * may be another by now.
 */
unspool_module *us_open_mapped_file(int32_t pid, struct maps_line line, struct bytes build_id);

/* The names and mappings of `tasks`, or of every process if the scope has no tasks. */
void us_add_tasks(const struct counters *counters, struct text *out);

/* Ends a record that we make up, with the fields that the kernel's have. */
void us_end_made_up_record(const struct counters *counters, size_t start, struct text *out);

/* With a time of 0, the record goes before all others. */
void us_add_thread_name(const struct counters *counters, int32_t pid, int32_t tid,
                        struct bytes name, uint64_t time, struct text *out);

#endif
