/* Watching the agent's own memory and processor time. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

/* Time that was not used is saved up for so many seconds, to pay for reading new binaries. */
#define SECONDS_OF_SAVINGS 60.0
#define SECONDS_BETWEEN_RELIEFS 5.0

/* Of the most memory. The rest is for what happens between two checks. */
enum {
    PERCENT_TO_WATCH = 65,
    PERCENT_TO_FREE = 80,
    PERCENT_TO_SHED = 90,
};

/* 0 without /proc. */
static uint64_t percent_of_memory(uint64_t most_memory)
{
    char line[128] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        read_some(file, line, sizeof line - 1);
        close(file);
    }
    uint64_t resident_pages = strtoull(strchrnul(line, ' '), NULL, 10);
    return 100 * resident_pages * (uint64_t)sysconf(_SC_PAGESIZE) / most_memory;
}

bool is_short_of_memory(uint64_t most_memory)
{
    return percent_of_memory(most_memory) >= PERCENT_TO_FREE;
}

void start_budget(struct budget *budget, const struct agent_options *options)
{
    *budget = (struct budget){
        .most_memory = options->most_memory,
        .most_cpu = options->most_cpu,
        .checked_at = seconds_by_clock(CLOCK_MONOTONIC),
        .used_cpu = seconds_by_clock(CLOCK_PROCESS_CPUTIME_ID),
        .saved_cpu = options->most_cpu * SECONDS_OF_SAVINGS,
    };
}

static void account_for_cpu(struct budget *budget, double now)
{
    double used = seconds_by_clock(CLOCK_PROCESS_CPUTIME_ID);
    double saved = budget->saved_cpu + (now - budget->checked_at) * budget->most_cpu -
                   (used - budget->used_cpu);
    /* A debt is bounded too, so that one costly moment cannot blind the agent for hours. */
    double most = budget->most_cpu * SECONDS_OF_SAVINGS;
    budget->saved_cpu = saved > most ? most : saved < -most ? -most : saved;
    budget->used_cpu = used;
    budget->checked_at = now;
}

struct verdict check_budget(struct budget *budget)
{
    double now = seconds_by_clock(CLOCK_MONOTONIC);
    account_for_cpu(budget, now);
    uint64_t memory = percent_of_memory(budget->most_memory);
    /* Shedding begins while a tenth of the savings is left. */
    double reserve = budget->most_cpu * SECONDS_OF_SAVINGS / 10;
    bool lacks_cpu = budget->saved_cpu < reserve, lacks_memory = memory >= PERCENT_TO_SHED;
    budget->lacked_cpu_at = lacks_cpu ? now : budget->lacked_cpu_at;
    budget->lacked_memory_at = lacks_memory ? now : budget->lacked_memory_at;

    bool is_near = budget->saved_cpu < 5 * reserve || memory >= PERCENT_TO_WATCH;
    struct verdict verdict = {.sheds = lacks_cpu || lacks_memory, .next_check = is_near ? 0.2 : 1};
    if (memory >= PERCENT_TO_FREE && now - budget->relieved_at >= SECONDS_BETWEEN_RELIEFS) {
        verdict.frees_memory = true;
        budget->relieved_at = now;
    }
    return verdict;
}
