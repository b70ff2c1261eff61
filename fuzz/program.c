/* The program's parsers, and the demanglers. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "commands/annotate/annotate.h"
#include "demangle/schemes.h"
#include "fuzz.h"

static void annotate(unspool_module *module, struct bytes listing)
{
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    struct annotator annotator = {
        .shared.quiet = true,
        .module_path = "module",
        .module = module,
        .cursor = unspool_symbol_cursor_new(symbolizer, NULL),
    };
    int input = open(as_file(listing), O_RDONLY | O_CLOEXEC);
    FILE *output = fopen("/dev/null", "we");
    annotate_listing(&annotator, "listing", input, output);
    (void)fclose(output);
    close(input);
    unspool_symbol_cursor_free(annotator.cursor);
    unspool_symbolizer_free(symbolizer);
}

/* A module, a mark, and a listing. */
void fuzz_listing(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    struct bytes image = next_part(&rest);
    unspool_module *module = unspool_module_from_image("input", image.data, image.size, NULL, NULL);
    if (module)
        annotate(module, cursor_rest(&rest));
    unspool_module_close(module);
}

void fuzz_microsoft_name(struct bytes input)
{
    char *name = strndup((const char *)input.data, input.size), readable[200];
    if (unspool_demangle_builtin(NULL, name, readable, sizeof readable))
        use_string(readable);
    free(name);
}

void fuzz_name(struct bytes input)
{
    char *name = strndup((const char *)input.data, input.size), readable[2000];
    if (demangle_in_full(NULL, name, readable, sizeof readable))
        use_string(readable);
    if (demangle_for_profile(NULL, name, readable, sizeof readable))
        use_string(readable);
    if (us_demangle_ada(name, readable, sizeof readable))
        use_string(readable);
    free(name);
}
