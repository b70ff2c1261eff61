/* OpenTelemetry's standard environment variables. */
#ifndef UNSPOOL_CLI_READING_OTLP_ENVIRONMENT_H
#define UNSPOOL_CLI_READING_OTLP_ENVIRONMENT_H

#include <unspool/recording.h>

/* NULL if it is unset or empty, which OpenTelemetry takes to be the same. */
char *otel_variable(const char *name);

/*
 * Takes the next entry of a list such as "a=1, b=x%20y", and decodes it in place to "key=value".
 * Gives NULL at the end, and "" for an entry that is malformed.
 */
char *take_otel_pair(char **list);

/* Sets the attributes from OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME. Exits if one is bad. */
void set_otlp_attributes(unspool_profile_options *options);

#endif
