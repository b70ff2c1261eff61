/* Choosing the rows of a profile and laying them out, for report, top and record. */
#ifndef UNSPOOL_CLI_READING_ROWS_H
#define UNSPOOL_CLI_READING_ROWS_H

#include <unspool/profile.h>

#include "reading.h"
#include "tables/table.h"

enum row_order {
    ORDER_BY_SELF,
    ORDER_BY_TOTAL,
    ORDER_BY_NAME,
    ORDER_COUNT,
};

enum {
    FUNCTION_KEYS = UNSPOOL_GROUP_BY_FUNCTION | UNSPOOL_GROUP_BY_MODULE,
    LINE_KEYS = FUNCTION_KEYS | UNSPOOL_GROUP_BY_FILE | UNSPOOL_GROUP_BY_LINE,
    THREAD_KEYS = UNSPOOL_GROUP_BY_THREAD | UNSPOOL_GROUP_BY_THREAD_NAME,
};

/* Which rows and columns the user wants. */
struct view {
    uint64_t keys; /* UNSPOOL_GROUP_BY_FUNCTION and the like, with all that they imply. */
    enum row_order order;
    double least_percent;
    size_t most_rows;                /* 0 for as many as suit the output, SIZE_MAX for all. */
    const char *modules, *functions; /* Lists of the only ones to show. */
    const char *search;              /* What one of a row's names must hold. */
    const char *separator;
    bool hides_total, shows_samples, shows_paths, shows_exact_weights;
    bool is_plain; /* As in a pipe, even on a terminal. */
};

/* ---- view_options.c ---- */

enum {
    OPTION_SORT_BY_TOTAL = 400, /* Past the options of reading and of sampling. */
    OPTION_HIDE_TOTAL,
    OPTION_PERCENT_LIMIT,
    OPTION_LIMIT,
    OPTION_MODULES,
    OPTION_FUNCTIONS,
    OPTION_STDIO,
    FIRST_VIEWER_OPTION,
};

#define VIEW_SHORT_OPTIONS "s:n"

/* clang-format off */
#define VIEW_LONG_OPTIONS                                             \
    {"sort", required_argument, NULL, 's'},                           \
    {"no-children", no_argument, NULL, OPTION_HIDE_TOTAL},            \
    {"show-nr-samples", no_argument, NULL, 'n'},                      \
    {"percent-limit", required_argument, NULL, OPTION_PERCENT_LIMIT}, \
    {"limit", required_argument, NULL, OPTION_LIMIT},                 \
    {"dsos", required_argument, NULL, OPTION_MODULES},                \
    {"symbols", required_argument, NULL, OPTION_FUNCTIONS},           \
    {"stdio", no_argument, NULL, OPTION_STDIO},                       \
    {"weight", required_argument, NULL, OPTION_WEIGHT}

#define VIEW_OPTIONS_HELP                                                                       \
    "  -s, --sort KEYS        group by function (the default), line, file, module, thread or\n" \
    "                         program, or several; with total, order by that and not by self\n" \
    "      --no-children      leave out the totals\n"                                           \
    "  -n, --show-nr-samples  also show how many samples each row's self is\n"                  \
    "      --percent-limit P  leave out the rows under P percent\n"                             \
    "      --limit N          show N rows, or with 0 all\n"                                     \
    "      --dsos LIST        show only the rows of these modules\n"                            \
    "      --symbols LIST     show only the rows of these functions\n"                          \
    "      --stdio            print as to a pipe, even on a terminal\n"                         \
    "      --weight W         'period' (the event's own unit) or 'count' (samples)\n"
/* clang-format on */

/* Returns false if it is not one of these options. --weight is take_profile_option()'s. */
bool take_view_option(struct view *view, const struct command *command, int option);

/* For after the last option. */
void settle_view(struct view *view);

/* ---- rows.c ---- */

/* What a row is to the function whose calls are shown. */
enum role {
    ROLE_NONE,
    ROLE_CALLER,
    ROLE_TOTAL,
    ROLE_SELF,
    ROLE_CALLEE,
};

struct row {
    const unspool_function *function;
    enum role role;
    uint64_t weight; /* Only with a role. */
};

struct rows {
    const unspool_profile *profile;
    struct row *items; /* Free it. */
    size_t count;
    size_t left_out; /* By a limit on their number. */
};

/* These two return false if memory ran out. With a `most` of 0 there is no limit. */
bool choose_rows(struct rows *rows, const unspool_profile *profile, const struct view *view,
                 size_t most);
/* The callers, the function's own total and self, and the callees: `most` on each side. */
bool choose_calls(struct rows *rows, const unspool_profile *profile,
                  const unspool_function *function, const struct view *view, size_t most);

/* Whether the function is in one of the view's modules. */
bool is_in_modules(const unspool_function *function, const struct view *view);

/* Two cells: its share of the profile, and the weight itself. */
void add_weight_cells(struct table *table, uint64_t weight, const unspool_profile *profile,
                      bool is_exact);

/* Lays out at most `count` rows, from `first` on, in an empty table. */
void tabulate_rows(struct table *table, const struct rows *rows, const struct view *view,
                   size_t first, size_t count);

/* Such as "cpu-clock: 1.25s in 1250 samples". */
struct heading {
    char text[256];
};
struct heading heading_of(const unspool_profile *profile);

/* Prints a heading and the rows. A `width` of 0 is a pipe's. Returns false after printing why. */
bool print_rows(const struct rows *rows, const struct view *view, const char *heading, FILE *stream,
                size_t width);

/* The options of a profiler that gives what `choice` asks for. */
unspool_profiler_options profiler_options_for(const struct profile_choice *choice, uint64_t flags);

#endif
