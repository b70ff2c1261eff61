/* The command line of unspool record. */
#ifndef UNSPOOL_CLI_RECORD_OPTIONS_H
#define UNSPOOL_CLI_RECORD_OPTIONS_H

#include <unspool/sampler.h>

#include "reading.h"

enum {
    MOST_PIDS = 1024,
};

struct plan {
    struct reading reading;
    struct profile_choice choice;
    unspool_sampler_options sampling;
    char *events, *cpus, *cgroup;
    uint32_t uid;
    int32_t pids[MOST_PIDS];
    bool names_processes, is_system_wide, is_stored, is_packed, skips_cache;
};

/* Exits on a mistake. Leaves optind at the command to run. */
void read_record_options(struct plan *plan, int argc, char **argv);

/* Makes the command's process the target, unless an option has named another. */
void aim_at_command(struct plan *plan, int32_t pid);

void free_plan(struct plan *plan);

/* In record.c. */
int run_record(int argc, char **argv);

#endif
