/* The folder as a queue: sends its intervals in order, splits large ones and counts losses. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_QUEUE_H
#define UNSPOOL_CLI_AGENT_OTLP_QUEUE_H

#include "client.h"
#include "progress.h"

/* To start one, zero it, set the first three fields and load the progress. */
struct otlp_queue {
    const struct otlp_settings *settings;
    struct otlp_client *client;
    uint64_t most_bytes; /* Of a message. It falls if the collector finds one too large. */
    struct otlp_progress progress;

    uint64_t sent_intervals, sent_bytes; /* In this run. */
    uint64_t last_given_up;              /* The number of an interval. */
    unspool_error last_remark;           /* So that the log does not repeat it. */
};

/*
 * Sends what is left of an interval, which must be the folder's first after last_done(). After
 * OTLP_TRY_LATER some of it is left still. The answer is OTLP_REFUSED if some was given up.
 */
void send_interval(struct otlp_queue *queue, const struct interval_file *interval,
                   struct otlp_answer *answer);

#endif
