/* Where and how the agent sends its profiles: from its options and the OTEL_* variables. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_SETTINGS_H
#define UNSPOOL_CLI_AGENT_OTLP_SETTINGS_H

#include <unspool/recording.h>

#include "cli.h"

#define OTLP_VERSION "1.11" /* Of opentelemetry-proto, which the format "otlp" follows. */

enum {
    SMALLEST_OTLP_LIMIT = 4096, /* A message of this many bytes is not split any further. */
};

struct otlp_settings {
    /* The options set these three. `url` stays NULL if nothing is to be sent. */
    const char *url, *headers_path;
    uint64_t most_bytes; /* Of a message, before it is compressed. */

    const char *url_origin; /* The option or variable that gave it, for messages. */
    bool is_url_whole;      /* If not, the path for profiles is still to be added. */
    long timeout_milliseconds;
    const char *authorities, *client_certificate, *client_key; /* Paths, or NULL. */
    char *header_list; /* From the environment, which no longer holds it. */
    unspool_profile_options profile;
};

/* Fills in the rest. Call it before any thread starts. Exits if a setting is bad. */
void settle_otlp(struct otlp_settings *settings, const struct shared_options *shared);

#endif
