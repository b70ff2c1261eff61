/* The parts of unspool agent. */
#ifndef UNSPOOL_CLI_AGENT_AGENT_H
#define UNSPOOL_CLI_AGENT_AGENT_H

#include <pthread.h>
#include <stdatomic.h>

#include <unspool/profile.h>

#include "commands/agent/otlp/settings.h"
#include "folder.h"
#include "sampling/plan.h"

/* ---- options.c ---- */

struct agent_options {
    struct plan plan;
    struct folder folder;
    struct otlp_settings otlp;
    double interval; /* In seconds. */
    uint64_t most_memory;
    double most_cpu; /* As a share of one processor. */
};

/* Exits on a mistake. */
void read_agent_options(struct agent_options *options, int argc, char **argv);

/* ---- budget.c ---- */

struct budget {
    uint64_t most_memory;
    double most_cpu;

    double checked_at, used_cpu, saved_cpu; /* In seconds. */
    double relieved_at;
    double lacked_cpu_at, lacked_memory_at; /* The last time, or 0. */
};

/* What must be done to stay within the budget. */
struct verdict {
    bool sheds, frees_memory;
    double next_check; /* In so many seconds. */
};

/* What was used before this call is not counted. */
void start_budget(struct budget *budget, const struct agent_options *options);

struct verdict check_budget(struct budget *budget);

/* Whether the process is so near its most memory that it should free what it can. */
bool is_short_of_memory(uint64_t most_memory);

/* ---- feeder.c: the thread that feeds the profiler, and turns its profile into bytes ---- */

enum {
    ORDER_END_INTERVAL = 1 << 0,
    ORDER_FREE_MEMORY = 1 << 1,
};

/* To start one, zero it and set the first three fields. */
struct interval_feeder {
    unspool_recording *recording;
    unspool_profiler *profiler;
    uint64_t most_memory;

    pthread_t thread;
    int news; /* An eventfd, which is readable after an interval has finished or the thread has. */
    atomic_uint orders;
    _Atomic(struct finished_interval *) finished; /* The newest first. */
    _Atomic uint64_t lost_count;                  /* Of samples, in all the finished intervals. */
    atomic_bool has_ended;
    unspool_error failure; /* To be read once it has ended. */
};

/* Returns false after printing why. */
bool start_interval_feeder(struct interval_feeder *feeder);
void order_feeder(struct interval_feeder *feeder, unsigned orders);
/* Moves the finished intervals to the folder. */
void collect_intervals(struct interval_feeder *feeder, struct folder *folder);
/* Once it has ended. */
void join_interval_feeder(struct interval_feeder *feeder);

/* ---- privileges.c ---- */

/* For all threads, once the sampler has started. Returns the exit status. */
int drop_privileges(void);

/* ---- warnings.c ---- */

/* As print_warning(), but one that keeps coming back is printed once an hour. */
unspool_warn_fn print_new_warning;

/* ---- agent.c ---- */

int run_agent(int argc, char **argv);

#endif
