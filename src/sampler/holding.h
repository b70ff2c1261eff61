/*
 * When to wake the pipe's reader. A wake-up costs more than unwinding a few samples, so rounds are
 * held back, unless the reader needs something from a process before that process exits.
 */
#ifndef UNSPOOL_SAMPLER_HOLDING_H
#define UNSPOOL_SAMPLER_HOLDING_H

#include "base/map.h"
#include "sampler/outbox.h"

struct holding {
    bool is_unhurried;
    size_t most_size; /* Of what is held. */
    /* Some process has a runtime or generated code, which the reader looks at as samples come. */
    bool has_runtime;

    uint64_t sent_at, changed_at;
    /* If unhurried: the processes that have mapped code since the last round. */
    struct map mappers;
};

/* Takes records of mappings, forks, execs and exits. Returns false if memory ran out. */
bool us_note_changes(struct holding *holding, struct bytes records);

/* Whether no process has a runtime, and none has changed for a while. */
bool us_is_quiet(const struct holding *holding);

/* Call it after each round. If it returns false, the outbox must be sent. */
bool us_should_hold(struct holding *holding, const struct outbox *outbox);

void us_holding_free(struct holding *holding);

#endif
