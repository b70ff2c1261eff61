/* The options that shape a profile: --focus, --hide and the rest. */
#include <stdlib.h>
#include <string.h>

#include "reading.h"

static const struct {
    int option;
    const char *name;
    uint64_t flag;
} flags[] = {
    {OPTION_FOLD_RECURSION, "--fold-recursion", UNSPOOL_SHAPE_FOLD_RECURSION},
    {OPTION_SHORT_NAMES, "--short-names", UNSPOOL_SHAPE_SHORT_NAMES},
    {OPTION_BY_PROGRAM, "--by-program", UNSPOOL_SHAPE_BY_PROGRAM},
};

/* The last shape stays until the exit. */
static void remake_shape(struct reading *reading)
{
    static unspool_shape *shape;
    const struct shaping *shaping = &reading->shaping;
    unspool_shape_options options = {
        .size = sizeof options,
        .focus = shaping->focus,
        .focus_count = shaping->focus_count,
        .hide = shaping->hide,
        .hide_count = shaping->hide_count,
        .flags = shaping->flags,
    };
    unspool_error error;
    unspool_shape_free(shape);
    if (!(reading->options.shape = shape = unspool_shape_new(&options, &error)))
        exit(report_failure(reading, &error));
}

static void add_pattern(const struct command *command, const char *option, const char **patterns,
                        size_t *count)
{
    if (*count == MOST_PATTERNS)
        exit(usage_error(command, "%s may be given %d times", option, MOST_PATTERNS));
    patterns[(*count)++] = optarg;
}

bool take_shaping_option(struct reading *reading, int option)
{
    struct shaping *shaping = &reading->shaping;
    if (option < OPTION_FOCUS || option > OPTION_BY_PROGRAM)
        return false;
    if (option == OPTION_FOCUS)
        add_pattern(reading->command, "--focus", shaping->focus, &shaping->focus_count);
    if (option == OPTION_HIDE)
        add_pattern(reading->command, "--hide", shaping->hide, &shaping->hide_count);
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        shaping->flags |= flags[i].option == option ? flags[i].flag : 0;
    remake_shape(reading);
    return true;
}

void check_shaping(const struct reading *reading, const char *format)
{
    if (reading->options.shape && strcmp(format, "data") == 0)
        exit(usage_error(reading->command,
                         "perf.data holds whole stacks, so --focus, --hide and the like do not "
                         "apply; give them when it is read, or choose another format with -o"));
}

void list_shaping_options(const struct shaping *shaping,
                          void (*visit)(const char *option, const char *value))
{
    for (size_t i = 0; i < shaping->focus_count; i++)
        visit("--focus", shaping->focus[i]);
    for (size_t i = 0; i < shaping->hide_count; i++)
        visit("--hide", shaping->hide[i]);
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        if (shaping->flags & flags[i].flag)
            visit(flags[i].name, NULL);
    }
}
