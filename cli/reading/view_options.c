/* The options that `report` and `top` share. */
#include <stdlib.h>
#include <string.h>

#include "rows.h"

/* Returns false if it is no key. */
static bool take_sort_key(struct view *view, const char *text, size_t size)
{
    /* Our own name for each comes first, and then perf's. */
    static const struct {
        const char *names[3];
        uint64_t keys;
    } groupings[] = {
        {{"function", "sym", "symbol"}, FUNCTION_KEYS},
        {{"line", "srcline"}, LINE_KEYS},
        {{"file", "srcfile"}, UNSPOOL_GROUP_BY_FILE},
        {{"module", "dso"}, UNSPOOL_GROUP_BY_MODULE},
        {{"thread", "pid", "tid"}, THREAD_KEYS},
        {{"program"}, UNSPOOL_GROUP_BY_PROGRAM},
        {{"comm"}, UNSPOOL_GROUP_BY_THREAD_NAME},
        {{"self", "overhead", "period"}, 0},
    };
    for (size_t i = 0; i < sizeof groupings / sizeof *groupings; i++) {
        for (size_t j = 0; j < sizeof groupings->names / sizeof *groupings->names; j++) {
            if (spells_word(text, size, groupings[i].names[j])) {
                view->keys |= groupings[i].keys;
                return true;
            }
        }
    }
    if (spells_word(text, size, "total") || spells_word(text, size, "overhead_children"))
        view->order = ORDER_BY_TOTAL;
    else if (spells_word(text, size, "sample"))
        view->shows_samples = true;
    else
        return false;
    return true;
}

static void take_sort_keys(struct view *view, const struct command *command, const char *list)
{
    static const char separators[] = ", ";
    if (*list == '+') { /* As for perf, this adds to the default. */
        view->keys |= FUNCTION_KEYS;
        list++;
    }
    while (*(list += strspn(list, separators))) {
        size_t size = strcspn(list, separators);
        if (!take_sort_key(view, list, size))
            exit(usage_error(command,
                             "the key '%.*s' is not supported; there are function, line, file, "
                             "module, thread, program, comm, self and total",
                             (int)size, list));
        list += size;
    }
}

bool take_view_option(struct view *view, const struct command *command, int option)
{
    switch (option) {
    case 's':
        take_sort_keys(view, command, optarg);
        break;
    case 'n':
        view->shows_samples = true;
        break;
    case OPTION_SORT_BY_TOTAL:
    case OPTION_HIDE_TOTAL:
        view->hides_total = option == OPTION_HIDE_TOTAL;
        view->order = view->hides_total ? ORDER_BY_SELF : ORDER_BY_TOTAL;
        break;
    case OPTION_PERCENT_LIMIT:
        view->least_percent = percent_argument(command, "--percent-limit", optarg);
        if (view->least_percent > 100)
            exit(usage_error(command, "--percent-limit takes at most 100, not '%s'", optarg));
        break;
    case OPTION_LIMIT:
        view->most_rows = number_argument(command, "--limit", optarg, 0, INT32_MAX);
        view->most_rows = view->most_rows ? view->most_rows : SIZE_MAX;
        break;
    case OPTION_MODULES:
        view->modules = optarg;
        break;
    case OPTION_FUNCTIONS:
        view->functions = optarg;
        break;
    case OPTION_STDIO:
        view->is_plain = true;
        break;
    default:
        return false;
    }
    return true;
}

void settle_view(struct view *view)
{
    if (!view->keys || view->functions)
        view->keys |= FUNCTION_KEYS;
    if (view->modules)
        view->keys |= UNSPOOL_GROUP_BY_MODULE;
    if (view->order == ORDER_BY_TOTAL)
        view->hides_total = false;
}
