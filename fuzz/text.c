/* The small parsers of text, and what keeps users' text from acting on a terminal. */
#include <stdlib.h>

#include <unspool/text.h>

#include "fuzz.h"
#include "profile/cgroups.h"
#include "reading/reading.h"
#include "symbols/wasm/source_map/source_map.h"
#include "symbols/wasm/urls.h"
#include "tables/fitting.h"

static bool refuse_controls(void *context, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (((const uint8_t *)data)[i] < ' ')
            abort();
    }
    return use_output(context, data, size);
}

static void fit(const char *text, size_t width)
{
    static FILE *nowhere;
    if (!nowhere) {
        use_utf8_locale();
        nowhere = fopen("/dev/null", "we");
    }
    if (write_fitted_text(nowhere, text, width) > width ||
        write_fitted_name(nowhere, text, width) > width)
        abort();
}

void fuzz_text(struct bytes input)
{
    struct cgroup_labels labels = us_parse_cgroups(input);
    use_output(NULL, labels.container.data, labels.container.size);
    use_output(NULL, labels.unit.data, labels.unit.size);

    struct text decoded = {0};
    us_add_path_of_url(&decoded, input);
    us_decode_base64(input, &decoded);
    us_text_free(&decoded);

    char *text = strndup((const char *)input.data, input.size);
    for (unspool_escape escape = 0; escape <= UNSPOOL_ESCAPE_JSON; escape++)
        unspool_write_escaped(text, escape, refuse_controls, NULL);
    fit(text, 1 + input.size % 40);
    parse_duration(text, &(double){0});
    free(text);
}
