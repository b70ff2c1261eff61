/* The warnings of programs whose allocations are not all seen. Each is kept once, until the end. */
#ifndef UNSPOOL_SAMPLER_ALLOC_COMPLAINTS_H
#define UNSPOOL_SAMPLER_ALLOC_COMPLAINTS_H

#include "base/error.h"
#include "base/map.h"

/* A zeroed one is empty. */
struct complaints {
    struct dict warnings;       /* A value is 1 once its warning has been given. */
    const char *first_obstacle; /* The first warning of a program that cannot be hooked. */
    bool is_out_of_memory;
};

/* Returns the warning's entry, or NULL if there are too many or memory ran out. */
struct dict_entry *us_complain(struct complaints *complaints, const char *program,
                               const char *reason);

/* The same, for a program that cannot be hooked at all. */
struct dict_entry *us_note_obstacle(struct complaints *complaints, const char *program,
                                    const char *reason);

void us_give_complaint(struct dict_entry *complaint, const struct warner *warner);

/* Gives those that have not been given, oldest first. `left_out` may be NULL. */
void us_give_complaints(const struct complaints *complaints, const char *left_out,
                        const struct warner *warner);

#endif
