/* One request at a time to a collector, by OTLP over HTTP. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_CLIENT_H
#define UNSPOOL_CLI_AGENT_OTLP_CLIENT_H

#include "settings.h"

enum otlp_outcome {
    OTLP_ACCEPTED,
    OTLP_REFUSED, /* In whole or in part. The protocol forbids sending it again. */
    OTLP_TOO_LARGE,
    OTLP_TRY_LATER,
};

struct otlp_answer {
    enum otlp_outcome outcome;
    uint64_t retry_after; /* Seconds, or 0 if the collector did not say. */
    unspool_error remark; /* Its message is fit for a log. It is empty after a plain success. */
};

struct otlp_client;

/* Asked about once a second during a request. True ends the request. */
typedef bool abort_fn(void *context);

/* Makes no connection yet. The settings must outlive it. Returns NULL after printing why. */
struct otlp_client *new_otlp_client(const struct otlp_settings *settings,
                                    const struct shared_options *shared, abort_fn *should_abort,
                                    void *context);

void free_otlp_client(struct otlp_client *client);

/* Without its query, which may hold a token. */
const char *shown_otlp_url(const struct otlp_client *client);

void post_otlp(struct otlp_client *client, const void *body, size_t size,
               struct otlp_answer *answer);

#endif
