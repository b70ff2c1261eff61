#include "otlp_environment.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
    MOST_ATTRIBUTES = 128, /* OpenTelemetry's own default limit. */
};

char *otel_variable(const char *name)
{
    char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Returns false if it would hold a NUL. `out` may be `text`, or lie before it. */
static bool decode_percents(char *out, const char *text)
{
    for (; *text; out++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        if (is_escape)
            *out = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        else
            *out = *text;
        if (!*out)
            return false;
        text += is_escape ? 3 : 1;
    }
    *out = '\0';
    return true;
}

char *take_otel_pair(char **list)
{
    char *entry;
    do {
        entry = strsep(list, ",");
    } while (entry && !*(entry = trim_blanks(entry)));
    if (!entry)
        return NULL;
    char *value = entry;
    char *key = trim_blanks(strsep(&value, "=")), *key_end = key + strlen(key);
    if (*key && value && decode_percents(key_end + 1, trim_blanks(value)))
        *key_end = '=';
    else
        *key = '\0';
    return key;
}

void set_otlp_attributes(unspool_profile_options *options)
{
    /* These last until the exit. */
    static const char *attributes[MOST_ATTRIBUTES + 1];
    static char *copy, *service;
    const char *list = otel_variable("OTEL_RESOURCE_ATTRIBUTES");
    const char *service_name = otel_variable("OTEL_SERVICE_NAME");
    if ((list && !(copy = strdup(list))) ||
        (service_name && asprintf(&service, "service.name=%s", service_name) < 0))
        exit(fail("out of memory"));
    size_t count = 0;
    for (char *rest = copy, *pair; (pair = take_otel_pair(&rest));) {
        if (!*pair)
            exit(fail("OTEL_RESOURCE_ATTRIBUTES: entry %zu is not KEY=VALUE", count + 1));
        if (count == MOST_ATTRIBUTES)
            exit(fail("OTEL_RESOURCE_ATTRIBUTES: it has over %d entries", MOST_ATTRIBUTES));
        attributes[count++] = pair;
    }
    if (service)
        attributes[count++] = service;
    options->attributes = attributes;
    options->attribute_count = count;
}
