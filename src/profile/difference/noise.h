/* What may change a weight though the program is the same. docs/diff.md states the rules. */
#ifndef UNSPOOL_PROFILE_DIFFERENCE_NOISE_H
#define UNSPOOL_PROFILE_DIFFERENCE_NOISE_H

#include "profile/difference/difference.h"

/* To start one, zero it and set its first two fields. */
struct noise {
    bool allows_drift;
    double sum_of_totals; /* Of all functions, on both sides. */
    struct amounts whole;
    uint64_t heaviest_stack; /* Of the old profile. */
    double usual_pace;       /* New over old weight, for the median stack. */
};

/* Returns false if memory ran out. */
bool us_measure_noise(struct noise *noise, const struct amounts *stacks, size_t stack_count);

static inline double change_in(const struct amounts *amounts)
{
    return (double)amounts->weights[SIDE_NEW] - (double)amounts->weights[SIDE_OLD];
}

static inline double sum_of_sides(const struct amounts *amounts)
{
    return (double)amounts->weights[SIDE_NEW] + (double)amounts->weights[SIDE_OLD];
}

/* The square of a change in these amounts, over its variance if nothing has really changed. */
double us_squared_score(const struct noise *noise, const struct amounts *amounts, double change);

/* Whether a function is on nearly every stack, as `main` is. */
bool us_is_nearly_all(const struct noise *noise, const struct amounts *total);

/* What is left of a total's change once the machine's own change of pace is taken out. */
double us_change_beyond_drift(const struct noise *noise, const struct amounts *total);

/* The total must not be zero on both sides. */
unspool_verdict us_verdict_on_total(const struct noise *noise, const struct amounts *total);

#endif
