/* perf_event_open() has a few error numbers for many causes. Trying variations tells them apart. */
#include <linux/capability.h>

#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    PERFMON_CAPABILITY = 38, /* CAP_PERFMON, which older headers lack. */
};

static bool is_denial(int cause)
{
    return cause == EACCES || cause == EPERM;
}

static uint64_t own_status_field(const char *label)
{
    struct text status = {0};
    struct cursor field = find_status_field(read_proc_file("/proc/self/status", &status), label);
    uint64_t value = cursor_hex(&field);
    us_text_free(&status);
    return value;
}

/* Whether kernel.perf_event_paranoid must be lowered to `level` for us. */
static bool is_too_paranoid(long level)
{
    long setting = us_kernel_setting("perf_event_paranoid");
    /* Level 3 is Debian's own, and makes no exception for CAP_PERFMON. */
    uint64_t exempting =
        UINT64_C(1) << CAP_SYS_ADMIN | (setting > 2 ? 0 : UINT64_C(1) << PERFMON_CAPABILITY);
    return setting > level && !((own_status_field("CapEff:") & exempting) &&
                                is_in_first_namespace("user", FIRST_USER_NAMESPACE));
}

static bool blame_paranoia(const char *what, const char *where, long level, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_IO,
                   "the kernel refuses to sample %s%s: kernel.perf_event_paranoid is %ld; run "
                   "'sudo sysctl kernel.perf_event_paranoid=%ld'",
                   what, where, us_kernel_setting("perf_event_paranoid"), level);
}

static bool blame_errno(const char *what, int cause, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: the kernel cannot sample it: %s%s", what,
                   strerror(cause), cause == EMFILE ? "; raise 'ulimit -n'" : "");
}

bool us_explain_no_events(unspool_error *error)
{
    int cause = errno;
    if (!is_denial(cause) && cause != ENOSYS)
        return blame_errno("this process", cause, error);
    /* The kernel itself answers unknown flags with EINVAL, before it checks any permission. */
    bool is_reached = perf_event_open(NULL, 0, -1, ~0UL) < 0 && errno == EINVAL;
    if (!is_reached && own_status_field("Seccomp:"))
        return us_fail(error, UNSPOOL_ERROR_IO,
                       "a seccomp filter forbids perf_event_open; a container needs CAP_PERFMON or "
                       "a seccomp profile that allows that call");
    if (cause == ENOSYS)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "this kernel or emulator has no perf_event_open");
    if (is_too_paranoid(2))
        return blame_paranoia("any process", "", 2, error);
    return us_fail(error, UNSPOOL_ERROR_IO,
                   "a security policy, such as SELinux's, forbids perf_event_open: %s",
                   strerror(cause));
}

bool us_explain_forbidden_task(const struct task *task, unspool_error *error)
{
    struct text contents = {0};
    bool is_kernel_thread = read_task_stat(task->pid, task->tid, &contents).is_kernel_thread;
    us_text_free(&contents);
    uint32_t owner;
    const char *reason =
        is_kernel_thread ? "is a kernel thread"
        : read_process_owner(task->pid, &owner) && owner != geteuid()
            ? "belongs to another user"
            : "is protected from tracing (it is not dumpable, or has rights that we lack)";
    return us_fail(error, UNSPOOL_ERROR_IO,
                   "process %" PRId32 " %s, so sampling it needs root or CAP_PERFMON", task->pid,
                   reason);
}

/* Why an event fails for whoever asks, or NULL if no variation shows it. */
static const char *find_unsupported_part(const struct perf_event_attr *attribute, int cpu)
{
    struct perf_event_attr varied = *attribute;
    varied.precise_ip = 0;
    if (attribute->precise_ip && us_would_open(varied, cpu))
        return "this processor cannot sample it so precisely; give fewer of the modifier p";
    varied.clockid = CLOCK_MONOTONIC;
    if (attribute->clockid != CLOCK_MONOTONIC && us_would_open(varied, cpu))
        return "a hardware event needs the clock monotonic or monotonic_raw";
    varied.sample_type &= ~(uint64_t)(SAMPLE_REGS_USER | SAMPLE_STACK_USER | SAMPLE_CALLCHAIN);
    varied.sample_regs_user = varied.sample_stack_user = 0;
    varied.exclude_callchain_user = true;
    if (us_would_open(varied, cpu))
        return "the kernel takes no user stacks at this event";
    varied.sample_type = varied.sample_period = 0;
    varied.freq = false;
    if (us_would_open(varied, cpu))
        return "the kernel can count this event but not sample it";
    if (attribute->type == PERF_TYPE_TRACEPOINT && is_denial(errno))
        return "the kernel does not allow this tracepoint to be used, not even by root";
    if (attribute->type == PERF_TYPE_TRACEPOINT || attribute->type == PERF_TYPE_SOFTWARE)
        return NULL;
    varied.type = PERF_TYPE_HARDWARE;
    varied.config = PERF_COUNT_HW_CPU_CYCLES;
    return us_would_open(varied, cpu)
               ? "this machine cannot sample that event: its processor has no such counter"
               : "this machine cannot sample that event: it has no hardware counters (PMU), as is "
                 "usual in a virtual machine; cpu-clock works on all";
}

bool us_explain_refusal(const struct counters *counters, const struct live_event *event,
                        int32_t tid, int cpu, unspool_error *error)
{
    int cause = errno;
    const struct perf_event_attr *attribute = &event->attribute;
    long level = tid < 0 ? 0 : attribute->exclude_kernel ? 2 : 1;
    if (is_denial(cause) && is_too_paranoid(level))
        return blame_paranoia(event->name, tid < 0 ? " in all processes" : "", level, error);
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM)
        return blame_errno(event->name, cause, error);
    if (us_would_open(*attribute, cpu))
        return counters->scope == SCOPE_CGROUP
                   ? us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                             "the kernel cannot sample that cgroup (%s): it must be built with "
                             "CONFIG_CGROUP_PERF, and the cgroup's hierarchy must have perf_event",
                             strerror(cause))
                   : blame_errno(event->name, cause, error);
    if (attribute->type == PERF_TYPE_TRACEPOINT && is_denial(cause) && is_too_paranoid(-1))
        return blame_paranoia(event->name, "", -1, error);
    const char *reason = find_unsupported_part(attribute, cpu);
    return reason ? us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: %s", event->name, reason)
                  : blame_errno(event->name, cause, error);
}
