#include "profile/difference/noise.h"

#include <stdlib.h>

#define FALSE_ALARM_CHANCE 0.05 /* That any of a difference's totals is wrongly significant. */
#define USUAL_DRIFT 0.07 /* The deviation of a busy machine's pace from one run to the next. */
#define MOST_DRIFT 1.2   /* How much slower one run of a machine may be than another. */
#define NEARLY_ALL 0.9
#define MOSTLY_ALL 0.75
#define LEAST_PART_OF_VARIANCE (1.0 / 3)
#define FEWEST_POOLED_SAMPLES 200

/* ---- Sampling ---- */

/* What one sample weighs. On a side that has none here, what it would have weighed. */
static double period_of(const struct noise *noise, const struct amounts *amounts, enum side side)
{
    const struct amounts *source = amounts->weights[side] ? amounts : &noise->whole;
    if (!source->weights[side])
        side = !side;
    return source->weights[side] ? source->variances[side] / (double)source->weights[side] : 1;
}

double us_squared_score(const struct noise *noise, const struct amounts *amounts, double change)
{
    double period = (period_of(noise, amounts, SIDE_NEW) + period_of(noise, amounts, SIDE_OLD)) / 2;
    /* Counts are whole, so one sample's weight is taken off, as a correction for continuity. */
    double size = (change < 0 ? -change : change) - period;
    return size > 0 ? size * size / (sum_of_sides(amounts) * period) : 0;
}

/* The chance that a normal variable lies more than 2, 2.25, 2.5... deviations from its mean. */
static double critical_score(double chance)
{
    static const double tails[] = {4.56e-2, 2.45e-2, 1.25e-2, 5.96e-3, 2.70e-3, 1.16e-3,
                                   4.66e-4, 1.77e-4, 6.34e-5, 2.14e-5, 6.80e-6, 2.04e-6,
                                   5.74e-7, 1.53e-7, 3.80e-8, 8.93e-9, 1.98e-9};
    size_t step = 0;
    while (step < COUNT_OF(tails) && tails[step] > chance)
        step++;
    return 2 + 0.25 * (double)step;
}

/* Bonferroni's correction, with each function's part of the chance in proportion to its weight. */
static bool is_significant(const struct noise *noise, const struct amounts *total, double change,
                           double part_of_variance)
{
    double score = critical_score(FALSE_ALARM_CHANCE * sum_of_sides(total) / noise->sum_of_totals);
    return us_squared_score(noise, total, change) > score * score * part_of_variance;
}

static bool is_one_stack(const struct noise *noise, const struct amounts *total)
{
    return (double)noise->heaviest_stack >= (double)total->weights[SIDE_OLD] * NEARLY_ALL;
}

/*
 * A timer leaves only the split of a run's samples to chance, so the variance is binomial. That
 * would be near zero for a function such as `main`, in which the jitter of many stacks adds up.
 */
static bool is_beyond_sampling(const struct noise *noise, const struct amounts *total)
{
    double share = sum_of_sides(total) / sum_of_sides(&noise->whole);
    bool is_binomial =
        noise->allows_drift && (!us_is_nearly_all(noise, total) || is_one_stack(noise, total));
    return is_significant(noise, total, change_in(total),
                          is_binomial ? MAX(1 - share, LEAST_PART_OF_VARIANCE) : 1);
}

/* ---- The machine's pace ---- */

struct part {
    double pace, weight;
};

static int compare_paces(const void *a, const void *b)
{
    const struct part *first = a, *second = b;
    return (first->pace > second->pace) - (first->pace < second->pace);
}

static struct part part_of(const struct amounts *amounts)
{
    return (struct part){(double)amounts->weights[SIDE_NEW] /
                             (double)MAX(amounts->weights[SIDE_OLD], 1),
                         (double)amounts->weights[SIDE_OLD]};
}

static double median_pace(struct part *parts, size_t count, double total)
{
    qsort(parts, count, sizeof *parts, compare_paces);
    double below = 0;
    for (size_t i = 0; i < count; i++) {
        below += parts[i].weight;
        if (below >= total / 2)
            return parts[i].pace;
    }
    return 1;
}

/* Stacks with too few samples to have a pace of their own count as one. */
bool us_measure_noise(struct noise *noise, const struct amounts *stacks, size_t stack_count)
{
    for (size_t i = 0; i < stack_count; i++)
        add_amounts(&noise->whole, &stacks[i]);
    double period =
        MAX(period_of(noise, &noise->whole, SIDE_NEW), period_of(noise, &noise->whole, SIDE_OLD));
    struct part *parts = calloc(stack_count + 1, sizeof *parts);
    if (!parts)
        return false;
    size_t count = 0;
    struct amounts pool = {0};
    for (size_t i = 0; i < stack_count; i++) {
        noise->heaviest_stack = MAX(noise->heaviest_stack, stacks[i].weights[SIDE_OLD]);
        if (sum_of_sides(&stacks[i]) >= FEWEST_POOLED_SAMPLES * period)
            parts[count++] = part_of(&stacks[i]);
        else
            add_amounts(&pool, &stacks[i]);
    }
    parts[count++] = part_of(&pool);
    noise->usual_pace = median_pace(parts, count, (double)noise->whole.weights[SIDE_OLD]);
    free(parts);
    return true;
}

bool us_is_nearly_all(const struct noise *noise, const struct amounts *total)
{
    return (double)total->weights[SIDE_OLD] >= (double)noise->whole.weights[SIDE_OLD] * NEARLY_ALL;
}

/*
 * The pace that a function's own stacks suggest. That counts only as far as it is most of the
 * profile, and not if it is just one stack, which may be the very one that changed.
 */
static double expected_pace(const struct noise *noise, const struct amounts *total)
{
    if (is_one_stack(noise, total))
        return 1;
    double share = (double)total->weights[SIDE_OLD] / (double)noise->whole.weights[SIDE_OLD];
    double trust = MIN(MAX((share - 0.5) / (MOSTLY_ALL - 0.5), 0), 1);
    return 1 + (noise->usual_pace - 1) * trust;
}

/* The more samples lie outside the function, the more their change is believed instead. */
static double pace_beside(const struct noise *noise, const struct amounts *total)
{
    const struct amounts *whole = &noise->whole;
    double expected = expected_pace(noise, total);
    double rest = (double)(whole->weights[SIDE_OLD] - total->weights[SIDE_OLD]);
    if (rest == 0)
        return expected;
    double observed = 1 + (change_in(whole) - change_in(total)) / rest;
    double sampling_variance = whole->variances[SIDE_OLD] - total->variances[SIDE_OLD] +
                               whole->variances[SIDE_NEW] - total->variances[SIDE_NEW];
    double drift_variance = USUAL_DRIFT * rest * USUAL_DRIFT * rest;
    return expected + (observed - expected) * drift_variance / (drift_variance + sampling_variance);
}

double us_change_beyond_drift(const struct noise *noise, const struct amounts *total)
{
    double change = change_in(total);
    if (!noise->allows_drift)
        return change;
    double pace = pace_beside(noise, total);
    double drift =
        (MIN(MAX(pace, 1 / MOST_DRIFT), MOST_DRIFT) - 1) * (double)total->weights[SIDE_OLD];
    /* Drift can explain a change away, but never makes one. */
    return change > 0 ? MAX(change - MAX(drift, 0), 0) : MIN(change - MIN(drift, 0), 0);
}

/* Drift explains a change if it is the larger part of it, and sampling can explain the rest. */
unspool_verdict us_verdict_on_total(const struct noise *noise, const struct amounts *total)
{
    if (!is_beyond_sampling(noise, total))
        return UNSPOOL_VERDICT_NOISE;
    double own_change = us_change_beyond_drift(noise, total);
    return own_change / change_in(total) > 0.5 || is_significant(noise, total, own_change, 1)
               ? UNSPOOL_VERDICT_REAL
               : UNSPOOL_VERDICT_DRIFT;
}
