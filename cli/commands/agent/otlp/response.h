/* The bodies of a collector's answers, in Protocol Buffers. What is damaged reads as absent. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_RESPONSE_H
#define UNSPOOL_CLI_AGENT_OTLP_RESPONSE_H

#include <stddef.h>
#include <stdint.h>

struct otlp_response {
    uint64_t rejected_profiles;
    const uint8_t *message; /* Within the body. Any bytes. */
    size_t message_size;
};

/* An ExportProfilesServiceResponse, which comes with a status of success. */
struct otlp_response parse_otlp_success(const uint8_t *body, size_t size);

/* A google.rpc.Status, which comes with any other. */
struct otlp_response parse_otlp_failure(const uint8_t *body, size_t size);

#endif
