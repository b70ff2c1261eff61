/* The public sampler: choosing and opening its sources, and starting and ending its thread. */
#include <stdlib.h>

#include "base/posix/signals.h"
#include "sampler/alloc/source.h"
#include "sampler/bpf/source.h"
#include "sampler/python/watch.h"
#include "sampler/rounds.h"
#include "sampler/wall/poller.h"

/* The counters are on by now, so that no change falls between this and their records. */
static void add_preface(unspool_sampler *sampler, const unspool_sampler_options *options)
{
    struct counters *counters = &sampler->counters;
    struct text *out = &sampler->outbox.newest;
    us_add_pipe_header(counters, options->command_line, out);
    if (sampler->alloc)
        us_add_heap_events(&sampler->alloc->translator, out);
    bool has_kernel = false;
    for (size_t i = 0; i < counters->events.count; i++)
        has_kernel |= !counters->events.items[i].attribute.exclude_kernel;
    uint64_t kernel_code = has_kernel ? us_add_kernel_mappings(counters, out) : 0;
    if (kernel_code && uses_bpf(sampler))
        us_bpf_offer_kernel_names(sampler->bpf, kernel_code, out);
    if (counters->is_from_exec)
        return;
    us_add_tasks(counters, &counters->changes);
    text_add(out, counters->changes.data, counters->changes.size);
    out->failed |= !us_take_changes(sampler);
}

/* Fails only if BPF was asked for. */
static bool choose_source(unspool_sampler *sampler, const unspool_sampler_options *options,
                          unspool_error *error)
{
    unspool_error *reason = &sampler->why_not_bpf;
    bool needs_bpf = options->flags & UNSPOOL_SAMPLER_BPF;
    if (needs_bpf && (options->flags & UNSPOOL_SAMPLER_PERF_EVENTS))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "only one source can be forced");
    if (options->flags & UNSPOOL_SAMPLER_PERF_EVENTS)
        us_fail(reason, UNSPOOL_ERROR_ARGUMENT, "perf events were asked for");
    else if (!UNSPOOL_WITH_BPF)
        us_fail(reason, UNSPOOL_ERROR_UNSUPPORTED, "this build has none");
    else
        sampler->bpf = us_bpf_load(&sampler->counters, options, reason);
    return sampler->bpf || !needs_bpf ||
           us_fail(error, reason->status, "BPF cannot be used: %s", reason->message);
}

static bool add_poller(unspool_sampler *sampler, const unspool_sampler_options *options,
                       unspool_error *error)
{
    unspool_error reason;
    if (sampler->bpf || !sampler->counters.measures_waits ||
        (sampler->poller = us_poller_new(&sampler->counters, options, &reason)))
        return true;
    if (reason.status == UNSPOOL_ERROR_NO_MEMORY)
        return us_fail_memory(error);
    return us_fail(error, reason.status, "%s, which is not used: %s", reason.message,
                   sampler->why_not_bpf.message);
}

static bool open_source(unspool_sampler *sampler, const unspool_sampler_options *options,
                        unspool_error *error)
{
    struct counters *counters = &sampler->counters;
    counters->is_unhurried = options->flags & UNSPOOL_SAMPLER_UNHURRIED;
    if (!us_choose_scope(counters, options, error) || !us_parse_events(counters, options, error) ||
        !choose_source(sampler, options, error) || !add_poller(sampler, options, error) ||
        !us_open_counters(counters, options, error))
        return false;
    unspool_error reason;
    if (!uses_bpf(sampler) || us_bpf_start(sampler->bpf, &reason))
        return true;
    if (options->flags & UNSPOOL_SAMPLER_BPF)
        return us_fail(error, reason.status, "%s", reason.message);

    /* A security policy may let the program be loaded, and yet not be attached. */
    us_bpf_free(sampler->bpf);
    sampler->bpf = NULL;
    us_close_counters(counters);
    unspool_sampler_options plain = *options;
    plain.flags |= UNSPOOL_SAMPLER_PERF_EVENTS;
    plain.warn = NULL; /* The first try has given the warnings. */
    bool is_open = open_source(sampler, &plain, error);
    sampler->why_not_bpf = reason;
    return is_open;
}

/* Allocations alone need no perf events, which a container or the kernel may refuse. */
static bool open_sources(unspool_sampler *sampler, const unspool_sampler_options *options,
                         unspool_error *error)
{
    if (!options->alloc_library)
        return open_source(sampler, options, error);
    bool has_counters = options->events || options->frequency || options->period ||
                        (options->flags & (UNSPOOL_SAMPLER_WALL | UNSPOOL_SAMPLER_OFF_CPU));
    us_fail(&sampler->why_not_bpf, UNSPOOL_ERROR_ARGUMENT, "only allocations are sampled");
    return (has_counters ? open_source(sampler, options, error)
                         : us_choose_scope(&sampler->counters, options, error)) &&
           (sampler->alloc = us_alloc_open(options, sampler->counters.clock, has_counters, error));
}

static bool start(unspool_sampler *sampler, const unspool_sampler_options *options,
                  unspool_error *error)
{
    if (!us_check_flags(options->flags, UNSPOOL_SAMPLER_UNHURRIED, error) ||
        !open_sources(sampler, options, error) || !us_prepare_rounds(sampler, error))
        return false;
    sampler->counters.python = us_python_watch_new(
        &sampler->counters, uses_bpf(sampler) ? us_bpf_note_interpreter : NULL, sampler->bpf);
    if (!sampler->counters.python)
        return us_fail_memory(error);

    sigset_t old = block_signals_but_faults();
    add_preface(sampler, options); /* This may start threads too. */
    sampler->is_running = !sampler->outbox.newest.failed &&
                          pthread_create(&sampler->thread, NULL, us_run_rounds, sampler) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return sampler->is_running || us_fail_memory(error);
}

unspool_sampler *unspool_sampler_start(const unspool_sampler_options *given, unspool_error *error)
{
    unspool_sampler_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    unspool_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) {
        us_fail_memory(error);
        return NULL;
    }
    sampler->pipe_ends[0] = sampler->pipe_ends[1] = sampler->stop_event = -1;
    sampler->warner = (struct warner){options.warn, options.warn_context};
    sampler->backlog_size = (size_t)MIN(options.backlog_size, SIZE_MAX / 4);
    sampler->buffer_size = options.buffer_size;
    if (start(sampler, &options, error))
        return sampler;
    unspool_sampler_free(sampler);
    return NULL;
}

const char *unspool_sampler_why_not_bpf(const unspool_sampler *sampler)
{
    return sampler->bpf ? NULL : sampler->why_not_bpf.message;
}

const char *const *unspool_sampler_environment(const unspool_sampler *sampler)
{
    static const char *const none[] = {NULL};
    return sampler->alloc ? sampler->alloc->environment : none;
}

const char *unspool_sampler_why_no_allocations(const unspool_sampler *sampler)
{
    return sampler->alloc && sampler->has_finished ? us_alloc_failure(sampler->alloc) : NULL;
}

int unspool_sampler_descriptor(const unspool_sampler *sampler)
{
    return sampler->pipe_ends[0];
}

void unspool_sampler_stop(unspool_sampler *sampler)
{
    int saved_errno = errno;
    (void)!write(sampler->stop_event, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved_errno;
}

void unspool_sampler_shed(unspool_sampler *sampler, bool sheds)
{
    sampler->must_shed = sheds;
}

void unspool_sampler_free(unspool_sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->is_running) {
        sampler->is_abandoned = true;
        unspool_sampler_stop(sampler);
        pthread_join(sampler->thread, NULL);
    }
    if (sampler->is_out_of_memory)
        us_warn(&sampler->warner, "sampling stopped early: out of memory");
    else if (sampler->has_finished && sampler->counters.events.count)
        us_warn_of_shortfall(&sampler->counters, &sampler->warner);
    if (uses_bpf(sampler))
        us_bpf_warn(sampler->bpf, &sampler->warner);
    if (sampler->poller)
        us_poller_warn(sampler->poller, &sampler->warner);
    us_python_watch_free(sampler->counters.python);
    us_poller_free(sampler->poller);
    if (sampler->alloc && sampler->has_finished)
        us_alloc_warn(sampler->alloc, &sampler->warner);
    us_alloc_free(sampler->alloc);
    if (uses_bpf(sampler))
        us_bpf_free(sampler->bpf);
    us_close_rounds(sampler);
    us_close_counters(&sampler->counters);
    free(sampler);
}
