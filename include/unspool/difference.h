/* What grew and what shrank from one profile to another. docs/diff.md explains the verdicts. */
#ifndef UNSPOOL_DIFFERENCE_H
#define UNSPOOL_DIFFERENCE_H

#include <unspool/recording.h>

/* Later releases may add to the end of these structs. All last until the difference is freed. */

typedef struct unspool_difference {
    uint64_t old_total, new_total;
    const char *event;
    const char *unit;        /* As in an unspool_profile. */
    size_t regression_count; /* They are the first changes, with the likeliest culprit first. */
} unspool_difference;

typedef enum unspool_verdict {
    UNSPOOL_VERDICT_NOISE, /* Sampling could explain it. */
    UNSPOOL_VERDICT_DRIFT, /* The rest changed in step, as on a machine that ran at another pace. */
    UNSPOOL_VERDICT_REAL,
} unspool_verdict;

/* All the frames with one name, in whichever binary. Weights are as in an unspool_function. */
typedef struct unspool_change {
    uint64_t old_self, new_self, old_total, new_total;
    const char *name;
    unspool_verdict verdict; /* On the totals. */
} unspool_change;

typedef struct unspool_difference_options {
    size_t size;
    const char *event; /* The default is each recording's first. */
    /* Growth beyond noise and drift is a regression if it is over this share of the old total. */
    double tolerated_percent;
} unspool_difference_options;

/*
 * Reads both recordings to their ends, each with its own shape. Either may be of folded stacks. The
 * caller still closes them, at any time. Returns NULL on failure, as when their units differ or one
 * has no samples.
 */
UNSPOOL_API unspool_difference *unspool_difference_new(unspool_recording *old_recording,
                                                       unspool_recording *new_recording,
                                                       const unspool_difference_options *options,
                                                       unspool_error *error);

UNSPOOL_API void unspool_difference_free(unspool_difference *difference);

/* Regressions come first, then the largest changes of totals. NULL past the last. Thread-safe. */
UNSPOOL_API const unspool_change *unspool_difference_change_at(const unspool_difference *difference,
                                                               size_t index);

/* Writes a differential flame graph, as "html" or "svg". No other thread may use it meanwhile. */
UNSPOOL_API bool unspool_difference_write(unspool_difference *difference, const char *format,
                                          unspool_write_fn *write, void *context,
                                          unspool_error *error);

#endif
