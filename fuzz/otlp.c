/* What the agent's sender parses: a collector's answer, the user's headers and its own progress. */
#include <stdlib.h>

#include "commands/agent/otlp/headers.h"
#include "commands/agent/otlp/progress.h"
#include "commands/agent/otlp/response.h"
#include "fuzz.h"

static void use_response(struct otlp_response response)
{
    use_output(NULL, response.message, response.message_size);
}

static void use_headers(const struct otlp_headers *headers, char *text)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (strpbrk(headers->items[i].name, "\r\n") || strpbrk(headers->items[i].value, "\r\n"))
            abort();
    }
    hide_header_values(headers, text);
}

void fuzz_otlp(struct bytes input)
{
    use_response(parse_otlp_success(input.data, input.size));
    use_response(parse_otlp_failure(input.data, input.size));

    char *text = strndup((const char *)input.data, input.size);
    struct otlp_progress progress;
    if (parse_otlp_progress(&progress, text))
        use_string(progress.interval.name);

    static struct otlp_headers headers;
    unspool_error error;
    if (parse_header_list(&headers, text, &error))
        use_headers(&headers, text);
    if (read_header_file(&headers, as_file(input), &error))
        use_headers(&headers, text);
    free(text);
}
