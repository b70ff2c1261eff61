/* Compares the walker, at every instruction, with a shadow stack of the calls that were made. */
#ifndef JUDGE_H
#define JUDGE_H

#include "target.h"

enum {
    DEEPEST_SHADOW = 1024,
    MOST_STEPS = 3000000,
};

struct shadow_frame {
    uint64_t address;
    uint64_t sp; /* The caller's, just before the call. */
    unspool_address_kind kind;
};

struct judge {
    struct target *target;
    unspool_walker *walker;
    struct shadow_frame shadow[DEEPEST_SHADOW];
    size_t depth;
    struct map verdicts; /* The worst at each address. */
    uint64_t steps, exact_steps;
    bool tells_guesses_apart;
};

/* A stepper and its program take turns, which is several times as fast on one processor. */
void share_one_processor(void);

void judge_init(struct judge *judge, struct target *target);
void judge_push(struct judge *judge, struct shadow_frame frame);
void judge_check(struct judge *judge, uint64_t pc);

/*
 * Prints "VERDICT LINK_ADDRESS SYMBOL METHOD PATH" for each address that the walker left wrongly
 * ("wrong"), wrongly by what it called a guess ("guess", if asked) or could not leave ("short"),
 * and then the totals. A mapping's tag is its path.
 */
void judge_finish(struct judge *judge);

#endif
