/* unspool record: starts a sampler, and writes what it takes as a profile. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "child.h"
#include "record_options.h"

/* From here on, Ctrl-C ends the program. */
static void end_sampling(unspool_sampler **sampler, const struct child *child)
{
    stop_on_signals(NULL, child);
    unspool_sampler_free(*sampler);
    *sampler = NULL;
}

/* Returns the exit status of a failure, or 0. */
static int sample(struct plan *plan, struct child *child, struct destination *output)
{
    /* Each thread needs a descriptor for each processor. The child keeps the old limit. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    unspool_error error;
    unspool_sampler *sampler = unspool_sampler_start(&plan->sampling, &error);
    if (!sampler)
        return error.status == UNSPOOL_ERROR_ARGUMENT
                   ? usage_error(&record_command, "%s", error.message)
                   : fail("%s", error.message);
    stop_on_signals(sampler, child);
    int status = release_child(child);

    unspool_recording *recording = NULL;
    if (!status)
        status = open_recording(&plan->reading, "the recording",
                                unspool_sampler_descriptor(sampler), output, &recording);
    if (!plan->reading.is_live)
        end_sampling(&sampler, child);     /* Opening has waited for the last sample. */
    output->keeps_older = plan->is_stored; /* As perf does. */
    if (recording)
        status = write_recording(&plan->reading, recording, write_profile, &plan->choice.options,
                                 output);
    unspool_recording_close(recording);
    end_sampling(&sampler, child);
    return status;
}

int run_record(int argc, char **argv)
{
    static struct plan plan = {.reading.command = &record_command, .choice.output = "perf.data"};
    read_record_options(&plan, argc, argv);
    struct child child = {0};
    if (optind < argc && !fork_child(&child, argv + optind, strcmp(plan.choice.output, "-") == 0))
        return EXIT_FAILED;
    aim_at_command(&plan, child.pid);

    struct destination output;
    keep_recordings_private(&plan.choice);
    plan.reading.options.locator = make_locator(&plan.reading.shared);
    int status = plan.reading.options.locator && open_destination(&output, plan.choice.output)
                     ? finish_destination(&output, sample(&plan, &child, &output))
                     : EXIT_FAILED;
    if (!status && !plan.reading.shared.quiet)
        fprintf(stderr, "unspool: wrote %s%s\n", output.name,
                plan.choice.is_by_default ? ", in the format of perf.data" : "");
    unspool_locator_free(plan.reading.options.locator);
    free_plan(&plan);
    return finish_child(&child, status);
}
