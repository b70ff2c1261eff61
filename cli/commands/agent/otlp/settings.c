#include "settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "reading/otlp_environment.h"

#define ANY_SIGNAL "OTEL_EXPORTER_OTLP_"
#define PROFILES ANY_SIGNAL "PROFILES_"

enum {
    /* A Collector may pass a message on by gRPC, whose receivers take 4 MiB. */
    DEFAULT_MOST_BYTES = 2 << 20,
    DEFAULT_TIMEOUT = 10000,
    LONGEST_TIMEOUT = 3600000,
};

struct variable {
    const char *name;
    char *value; /* NULL if it is unset. */
};

/* The variable for profiles overrules the one for all signals. */
#define EXPORTER_VARIABLE(ending) choose_variable(PROFILES ending, ANY_SIGNAL ending)

static struct variable choose_variable(const char *own, const char *general)
{
    const char *name = otel_variable(own) ? own : general;
    return (struct variable){name, otel_variable(name)};
}

static bool is_word(const char *value, const char *word)
{
    return value && strcasecmp(value, word) == 0;
}

/*
 * A machine's OTEL_EXPORTER_OTLP_ENDPOINT is mostly meant for other programs' traces. So only a
 * variable that names profiles turns sending on.
 */
static void find_url_in_environment(struct otlp_settings *settings,
                                    const struct shared_options *shared)
{
    const char *exporter = otel_variable("OTEL_PROFILES_EXPORTER");
    if (is_word(otel_variable("OTEL_SDK_DISABLED"), "true") || is_word(exporter, "none"))
        return;
    if (exporter && !is_word(exporter, "otlp"))
        exit(fail("OTEL_PROFILES_EXPORTER takes 'otlp' or 'none', not '%s'", exporter));
    struct variable endpoint = EXPORTER_VARIABLE("ENDPOINT");
    settings->is_url_whole = otel_variable(PROFILES "ENDPOINT") != NULL;
    if (!exporter && !settings->is_url_whole) {
        if (endpoint.value)
            warn_user(shared, "nothing is sent to %s unless OTEL_PROFILES_EXPORTER is 'otlp'",
                      endpoint.name);
        return;
    }
    struct variable protocol = EXPORTER_VARIABLE("PROTOCOL");
    if (protocol.value && !is_word(protocol.value, "http/protobuf"))
        exit(fail("%s is '%s', but only 'http/protobuf' is supported", protocol.name,
                  protocol.value));
    settings->url = endpoint.value ? endpoint.value : "http://localhost:4318";
    settings->url_origin = endpoint.name;
}

static long read_timeout(struct variable timeout)
{
    if (!timeout.value)
        return DEFAULT_TIMEOUT;
    char *end;
    long milliseconds = strtol(timeout.value, &end, 10);
    if (*end || milliseconds < 0)
        exit(fail("%s takes a number of milliseconds, not '%s'", timeout.name, timeout.value));
    /* 0 asks for no limit, but then one dead connection would stop all sending. */
    return milliseconds && milliseconds < LONGEST_TIMEOUT ? milliseconds : LONGEST_TIMEOUT;
}

static const char *readable_path(struct variable path)
{
    if (path.value && access(path.value, R_OK) != 0)
        exit(fail("%s: %s: %s", path.name, path.value, strerror(errno)));
    return path.value;
}

/* /proc/PID/environ shows the very bytes that getenv() points to, even after unsetenv(). */
static void wipe_variable(const char *name)
{
    char *value = getenv(name);
    if (value)
        explicit_bzero(value, strlen(value));
}

static void take_header_list(struct otlp_settings *settings)
{
    const char *list = EXPORTER_VARIABLE("HEADERS").value;
    if (settings->url && list && !(settings->header_list = strdup(list)))
        exit(fail("out of memory"));
    wipe_variable(PROFILES "HEADERS");
    wipe_variable(ANY_SIGNAL "HEADERS");
}

void settle_otlp(struct otlp_settings *settings, const struct shared_options *shared)
{
    settings->url_origin = "--otlp";
    if (!settings->url)
        find_url_in_environment(settings, shared);
    take_header_list(settings);
    if (!settings->url && (settings->headers_path || settings->most_bytes))
        warn_user(shared, "nothing is sent, as --otlp names no collector");
    if (!settings->url)
        return;
    if (!settings->most_bytes)
        settings->most_bytes = DEFAULT_MOST_BYTES;
    settings->timeout_milliseconds = read_timeout(EXPORTER_VARIABLE("TIMEOUT"));
    settings->authorities = readable_path(EXPORTER_VARIABLE("CERTIFICATE"));
    settings->client_certificate = readable_path(EXPORTER_VARIABLE("CLIENT_CERTIFICATE"));
    settings->client_key = readable_path(EXPORTER_VARIABLE("CLIENT_KEY"));

    struct variable compression = EXPORTER_VARIABLE("COMPRESSION");
    bool is_plain = is_word(compression.value, "none");
    if (compression.value && !is_plain && !is_word(compression.value, "gzip"))
        exit(fail("%s takes 'gzip' or 'none', not '%s'", compression.name, compression.value));
    settings->profile = (unspool_profile_options){
        .size = sizeof settings->profile,
        .format = "otlp",
        .flags = is_plain ? 0 : UNSPOOL_PROFILE_COMPRESSED,
    };
    set_otlp_attributes(&settings->profile);
}
