/* How good the stacks are, and what would make them better. */
#include <inttypes.h>

#include <unspool/samples.h>

#include "reading.h"
#include "tables/figures.h"

/* Only all is 100%, and only none is 0%. */
static double percent(uint64_t count, uint64_t total)
{
    double share = 100.0 * (double)count / (double)total;
    if (count < total && share > 99.9)
        return 99.9;
    return count && share < 0.1 ? 0.1 : share;
}

static void print_share(uint64_t count, uint64_t total, const char *cause, const char *advice)
{
    if (count)
        fprintf(stderr, "  %5.1f%% (%" PRIu64 ") %s: %s\n", percent(count, total), count, cause,
                advice);
}

static void print_copy_shares(const struct reading *reading,
                              const unspool_recording_summary *summary)
{
    const char *cause = unspool_end_name(UNSPOOL_END_STACK_COPY);
    uint64_t size = summary->stack_copy_size;
    bool is_bpf = reading->source == SOURCE_BPF || size > LARGEST_PERF_COPY;
    uint64_t most = is_bpf ? LARGEST_BPF_COPY : LARGEST_PERF_COPY;
    uint64_t wanted = reading->wanted_copy_size ? reading->wanted_copy_size : most;
    char advice[100];
    if (!size) /* The agent's intervals do not say. */
        snprintf(advice, sizeof advice, "the stack was larger than its copy, or not all in memory");
    else if (reading->source == SOURCE_BPF && size < wanted)
        snprintf(advice, sizeof advice, "a copy takes at most half of the buffer; raise -m");
    else if (size < most)
        snprintf(advice, sizeof advice,
                 "record with a larger copy, as in --call-graph dwarf,%" PRIu64,
                 4 * size < most ? 4 * size : most);
    else
        snprintf(
            advice, sizeof advice, "%s",
            is_bpf
                ? "BPF copies at most 8 MB, or 256 KB of a stack in the heap"
                : "the kernel copies no more than this; try export --stitch, or --call-graph fp");
    print_share(summary->ends[UNSPOOL_END_STACK_COPY] - summary->short_copies, summary->unwound,
                cause, advice);
    print_share(summary->short_copies, summary->unwound, cause,
                "the kernel met a page of the stack that was not in memory, or the "
                "callers are on another stack");
}

static void print_shares(const struct reading *reading, const unspool_recording_summary *summary)
{
    static const char *const advice[] = {
        [UNSPOOL_END_NO_RULE] =
            "the code has no unwind table, or a mapping or register was not recorded",
        [UNSPOOL_END_BAD_DATA] = "an unwind table is wrong or damaged",
        [UNSPOOL_END_NO_PROGRESS] = "a frame led back to itself",
        [UNSPOOL_END_DEPTH_LIMIT] = "raise --max-stack",
        [UNSPOOL_END_OTHER_STACK] = "the callers are on a stack that was not copied",
    };
    print_copy_shares(reading, summary);
    print_share(summary->missing_files, summary->unwound, "a binary is missing",
                "supply it with --symfs, or with perf archive");
    for (size_t end = UNSPOOL_END_NO_RULE; end < sizeof advice / sizeof *advice; end++)
        print_share(summary->ends[end] - (end == UNSPOOL_END_NO_RULE ? summary->missing_files : 0),
                    summary->unwound, unspool_end_name((unspool_end)end), advice[end]);
    print_share(summary->ends[UNSPOOL_END_SKID], summary->unwound,
                unspool_end_name(UNSPOOL_END_SKID),
                "a precise sample's registers came too late; record with no :p, as in -e cycles");
    print_share(summary->ends[UNSPOOL_END_NO_USER_STACK], summary->samples,
                "of all samples have no user stack", "execve or exit had freed it");
    print_share(summary->joined, summary->unwound, "of all stacks are joined",
                "their outer frames come from other samples");
    print_share(summary->guessed, summary->unwound, "of all stacks hold a guess",
                summary->ends[UNSPOOL_END_SKID]
                    ? "skid left a caller unconfirmed, or a frame pointer was followed"
                    : "a frame pointer was followed, which can skip a caller");
}

static void print_times(const unspool_recording_summary *summary)
{
    const uint64_t *times = summary->state_times;
    uint64_t total = times[UNSPOOL_THREAD_RUNNING] + times[UNSPOOL_THREAD_RUNNABLE] +
                     times[UNSPOOL_THREAD_BLOCKED];
    if (!total)
        return;
    /* A state with no time goes unmentioned, as --state or --off-cpu may have left it out. */
    const char *separator = "unspool: over all threads, ";
    uint64_t rest = total;
    for (size_t state = 0; rest; state++) {
        if (!times[state])
            continue;
        if (rest != total)
            separator = rest == times[state] ? " and " : ", ";
        fprintf(stderr, "%s%s %s", separator, format_weight(times[state], "nanoseconds").text,
                thread_state_names[state]);
        rest -= times[state];
    }
    fputc('\n', stderr);
    if (summary->time_without_stack)
        fprintf(stderr,
                "  %5.1f%% of that time has no stack: it fell between two looks at its thread\n",
                percent(summary->time_without_stack, total));
}

static void print_source(const struct reading *reading, const unspool_recording_summary *summary)
{
    if (reading->source == SOURCE_BPF)
        fputs("unspool: sampled through BPF\n", stderr);
    if (reading->source != SOURCE_PERF_EVENTS)
        return;
    fprintf(stderr, "unspool: sampled through perf events, not BPF: %s\n", reading->why_not_bpf);
    if (reading->has_waits)
        fputs("  so waits have a lower precision: their stacks are looked at about every "
              "millisecond,\n"
              "  with no kernel frames or wakers; the delay after a waking counts as blocked, and\n"
              "  time spent preempted goes to the thread's next running stack\n",
              stderr);
    if (summary->ends[UNSPOOL_END_STACK_COPY] || summary->ends[UNSPOOL_END_OTHER_STACK])
        fputs(
            "  with root, or CAP_BPF and CAP_PERFMON, BPF copies stacks of up to 8 MB, and follows "
            "signal stacks and Go's\n",
            stderr);
}

/* Only Python's frames depend on the source. */
static void print_languages(const struct reading *reading, const unspool_recording_summary *summary)
{
    if (!summary->with_language)
        return;
    fprintf(stderr, "unspool: %.1f%% of the stacks have frames of a language%s\n",
            percent(summary->with_language, summary->samples),
            !summary->with_python           ? ""
            : reading->source == SOURCE_BPF ? "; Python's were copied at the instant of each sample"
            : reading->source == SOURCE_PERF_EVENTS
                ? "; Python's were read just after each sample,\n"
                  "  from the preempted thread, and checked against the copy of its stack"
                : "");
    print_share(summary->stale, summary->with_language, "of those are under [may be stale]",
                reading->source == SOURCE_PERF_EVENTS
                    ? "the thread may have run on first, as it does on a busy machine"
                    : "the runtime was changing them, or had moved on");
}

static void explain_empty_result(const struct reading *reading,
                                 const unspool_recording_summary *summary)
{
    const unspool_recording_options *options = &reading->options;
    bool is_filtered = options->pids || options->tids || options->comms || options->cpus ||
                       options->times || options->states;
    if (is_filtered && !summary->samples && summary->samples_read)
        fprintf(stderr, "  the filters left out all samples, of which there are %" PRIu64 "\n",
                summary->samples_read);
}

static void print_heap(const unspool_recording_summary *summary)
{
    if (summary->alloc_count)
        fprintf(stderr,
                "unspool: alloc-bytes %s, alloc-count %" PRIu64 ", live-bytes %s, peak-bytes %s\n",
                format_weight(summary->alloc_bytes, "bytes").text, summary->alloc_count,
                format_weight(summary->live_bytes, "bytes").text,
                format_weight(summary->peak_bytes, "bytes").text);
}

void print_summary(const struct reading *reading, const unspool_recording *recording)
{
    unspool_recording_summary summary = {.size = sizeof summary};
    unspool_recording_get_summary(recording, &summary);
    if (summary.samples > summary.samples_read)
        return; /* Folded stacks, of which nothing more is known. */
    fprintf(stderr, "unspool: %" PRIu64 " sample%s", summary.samples,
            summary.samples == 1 ? "" : "s");
    if (summary.lost)
        fprintf(stderr, ", %" PRIu64 " lost (%.1f%%)", summary.lost,
                percent(summary.lost, summary.lost + summary.samples_read));
    if (summary.unwound)
        fprintf(stderr, "; %.1f%% of %" PRIu64 " unwound stacks are whole",
                percent(summary.ends[UNSPOOL_END_ROOT], summary.unwound), summary.unwound);
    fputc('\n', stderr);
    explain_empty_result(reading, &summary);
    print_shares(reading, &summary);
    print_times(&summary);
    print_heap(&summary);
    print_source(reading, &summary);
    print_languages(reading, &summary);
}
