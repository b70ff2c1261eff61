/* unspool record: starts a sampler, and writes what it takes as a profile. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "draft.h"
#include "record.h"
#include "sampling/child.h"
#include "sampling/jit_names.h"

static const char recording_name[] = "the recording";

/* ---- Sampling ---- */

struct session {
    struct plan *plan;
    struct child child;
    struct destination output;
    struct draft draft;
    unspool_sampler *sampler;
    bool is_recorded_whole, is_empty;
    unspool_profile *hottest;
};

/* Names, stitching and live bytes need the whole recording, so they come from the draft. */
static bool needs_export(const struct plan *plan)
{
    return !plan->is_stored || plan->records_allocations ||
           (plan->reading.options.flags & UNSPOOL_RECORDING_STITCH);
}

/* The reader may be waiting for an idle program, and must not wait on after a failed write. */
static bool write_or_stop(void *context, uint64_t offset, const void *data, size_t size)
{
    struct session *session = context;
    if (write_to_draft(&session->draft, offset, data, size))
        return true;
    unspool_sampler_stop(session->sampler);
    return false;
}

/* These return the exit status of a failure, or 0. */

static int store_samples(struct session *session)
{
    const struct plan *plan = session->plan;
    struct reading reading = plan->reading;
    reading.is_live = true;
    reading.options.shape = NULL;
    reading.options.states = needs_export(plan) ? 0 : reading.options.states;
    reading.options.flags &= ~(uint64_t)UNSPOOL_RECORDING_STITCH;
    unspool_recording *recording;
    int status =
        open_recording(&reading, recording_name, unspool_sampler_descriptor(session->sampler),
                       &session->output, &recording);
    if (status)
        return status;

    const unspool_profile_options intermediate = {.size = sizeof intermediate,
                                                  .flags = UNSPOOL_PROFILE_INTERMEDIATE};
    unspool_error error;
    session->is_recorded_whole = unspool_recording_store(
        recording, needs_export(plan) ? &intermediate : &plan->choice.options, write_or_stop,
        session, &error);
    if (session->draft.failure)
        status = fail("%s: %s", session->draft.path, strerror(session->draft.failure));
    else if (!session->is_recorded_whole)
        status = fail("%s", error.message);
    else if (!needs_export(plan) && !reading.shared.quiet)
        print_summary(&reading, recording);
    unspool_recording_close(recording);
    return status;
}

static int check_allocations(struct session *session)
{
    const char *reason = unspool_sampler_why_no_allocations(session->sampler);
    session->is_empty = reason && session->plan->records_only_allocations;
    if (session->is_empty)
        return fail("%s", reason);
    if (reason)
        print_warning(&session->plan->reading.shared, reason);
    return EXIT_DONE;
}

static int sample(struct session *session)
{
    int status = start_sampler(session->plan, &session->sampler);
    if (status)
        return status;
    stop_on_signals(session->sampler, &session->child, abandon_draft);
    watch_jit_files();
    status = release_child(&session->child, unspool_sampler_environment(session->sampler));
    if (!status)
        status = store_samples(session);
    clear_jit_files(!session->is_recorded_whole);
    if (!status)
        status = check_allocations(session);
    stop_on_signals(NULL, &session->child, abandon_draft);
    unspool_sampler_free(session->sampler);
    return status;
}

/* ---- From the draft to the output ---- */

static int export_draft(struct session *session)
{
    struct plan *plan = session->plan;
    if (!begin_destination(&session->output))
        return EXIT_FAILED;
    unspool_recording *recording;
    int status = open_recording(&plan->reading, recording_name, session->draft.descriptor,
                                &session->output, &recording);
    if (!status)
        status = write_recording(&plan->reading, recording, write_profile, &plan->choice.options,
                                 &session->output);
    unspool_recording_close(recording);
    return status;
}

static int write_output(struct session *session)
{
    /* A reader may leave once it has seen enough, but one that has left already has lost it all. */
    struct pollfd pipe = {.fd = session->output.descriptor};
    if (poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLERR))
        return fail("%s: its reader has gone", session->output.name);
    return needs_export(session->plan) ? export_draft(session)
                                       : deliver_draft(&session->draft, &session->output);
}

/* After a failure: says where the recording is, and how to export it. False if there is none. */
static bool keep_recording(struct session *session)
{
    const char *path = rescue_draft(&session->draft);
    if (!path)
        return false;
    bool is_output = is_same_file(path, session->plan->choice.output);
    fail("the %s recording is kept in %s%s", session->is_recorded_whole ? "whole" : "partial", path,
         is_output ? "" : "; once the cause is mended, this writes the output:");
    if (!is_output)
        print_export_command(session->plan, path);
    return true;
}

/* ---- The command ---- */

/* The command is not started unless the output can be written. */
static int record(struct session *session)
{
    struct plan *plan = session->plan;
    struct destination *output = &session->output;
    bool is_ready = find_destination(output, plan->choice.output);
    if (plan->is_stored) {
        output->keeps_older = true; /* As perf does. */
        output->mode = 0600;
    }
    if (!is_ready || !check_destination(output) ||
        !open_draft(&session->draft, output, !needs_export(plan), &plan->reading.shared))
        return finish_destination(output, EXIT_FAILED);

    int status = sample(session);
    status = finish_destination(output, status ? status : write_output(session));
    if (!status)
        session->hottest = find_hottest(plan, session->draft.descriptor);
    close_draft(&session->draft, status && !session->is_empty && keep_recording(session));
    return status;
}

int run_record(int argc, char **argv)
{
    static struct plan plan = {.reading.command = &record_command, .choice.output = "perf.data"};
    read_record_options(&plan, argc, argv);
    struct session session = {.plan = &plan};
    if (optind < argc && wants_jit_names(&plan))
        ask_for_jit_names(&session.child, argv + optind, &plan.reading.shared);
    if (optind < argc &&
        !fork_child(&session.child, argv + optind, strcmp(plan.choice.output, "-") == 0)) {
        free_plan(&plan);
        return EXIT_FAILED;
    }
    aim_at_command(&plan, session.child.pid);

    keep_recordings_private(&plan.choice);
    plan.reading.options.locator = make_locator(&plan.reading.shared);
    int status = plan.reading.options.locator ? record(&session) : EXIT_FAILED;
    if (!status && !plan.reading.shared.quiet)
        fprintf(stderr, "unspool: wrote %s%s\n", session.output.name,
                plan.choice.is_by_default ? ", in the format of perf.data" : "");
    print_hottest(session.hottest);
    unspool_locator_free(plan.reading.options.locator);
    free_plan(&plan);
    int commands_status = finish_child(&session.child, status);
    if (!status)
        explain_node_failure(commands_status, &plan.reading.shared);
    return commands_status;
}
