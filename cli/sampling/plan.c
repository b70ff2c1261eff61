#include "plan.h"

#include <stdlib.h>
#include <sys/resource.h>

/* As with perf, -C by itself means every process on those processors. */
bool has_target(const struct plan *plan)
{
    const unspool_sampler_options *sampling = &plan->sampling;
    return plan->is_system_wide || sampling->pid_count || sampling->uid || sampling->cgroup ||
           sampling->cpus;
}

/* With -p or -t, the command only times the recording. */
bool wants_jit_names(const struct plan *plan)
{
    return !plan->skips_jit_names && !plan->sampling.pid_count;
}

void aim_at_command(struct plan *plan, int32_t pid)
{
    if (has_target(plan))
        return;
    plan->pids[plan->sampling.pid_count++] = pid;
    plan->sampling.flags |= UNSPOOL_SAMPLER_FROM_EXEC;
}

int start_sampler(struct plan *plan, unspool_sampler **sampler)
{
    /* Each thread needs a descriptor for each processor. The child keeps the old limit. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    unspool_error error;
    *sampler = unspool_sampler_start(&plan->sampling, &error);
    if (!*sampler)
        return report_failure(&plan->reading, &error);
    struct reading *reading = &plan->reading;
    const char *reason = unspool_sampler_why_not_bpf(*sampler);
    if (!plan->records_only_allocations)
        reading->source = reason ? SOURCE_PERF_EVENTS : SOURCE_BPF;
    snprintf(reading->why_not_bpf, sizeof reading->why_not_bpf, "%s", reason ? reason : "");
    reading->has_waits = plan->sampling.flags & (UNSPOOL_SAMPLER_WALL | UNSPOOL_SAMPLER_OFF_CPU);
    reading->wanted_copy_size = plan->sampling.stack_copy_size;
    return EXIT_DONE;
}

void free_plan(struct plan *plan)
{
    free(plan->events);
    free(plan->cpus);
    free(plan->cgroup);
}
