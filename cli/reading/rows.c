#include "rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FRAME_KEYS = UNSPOOL_GROUP_BY_MODULE | UNSPOOL_GROUP_BY_FILE,
};

/* ---- Choosing ---- */

/* The list is parted by commas, which a C++ name may hold too. */
static bool is_listed(const char *name, const char *list)
{
    size_t size = strlen(name);
    for (const char *at = list; size && (at = strstr(at, name)); at++) {
        if ((at == list || at[-1] == ',') && (!at[size] || at[size] == ','))
            return true;
    }
    return false;
}

bool is_in_modules(const unspool_function *function, const struct view *view)
{
    const char *path = function->module, *list = view->modules;
    return !list || (path && (is_listed(path, list) || is_listed(unspool_base_name(path), list)));
}

static bool matches_search(const unspool_function *function, const char *search)
{
    const char *names[] = {function->name, function->module, function->file, function->program,
                           function->thread_name};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        bool is_path = names[i] == function->module || names[i] == function->file;
        if (names[i] && strcasestr(is_path ? unspool_base_name(names[i]) : names[i], search))
            return true;
    }
    return false;
}

static bool is_heavy_enough(uint64_t weight, const unspool_profile *profile,
                            const struct view *view)
{
    return 100 * (double)weight >= view->least_percent * (double)profile->total;
}

static bool is_wanted(const unspool_function *function, const unspool_profile *profile,
                      const struct view *view)
{
    return is_heavy_enough(view->order == ORDER_BY_TOTAL ? function->total : function->self,
                           profile, view) &&
           (function->self_count || !view->hides_total) && is_in_modules(function, view) &&
           (!view->functions || is_listed(function->name, view->functions)) &&
           (!view->search || matches_search(function, view->search));
}

/* While rows are sorted, each one's `weight` is its rank in the profile, which settles ties. */
static int compare_rows(const void *a, const void *b, void *order)
{
    const struct row *first = a, *second = b;
    const unspool_function *one = first->function, *other = second->function;
    int result = *(enum row_order *)order == ORDER_BY_NAME
                     ? strcmp(one->name, other->name)
                     : (one->total < other->total) - (one->total > other->total);
    return result ? result : (first->weight > second->weight) - (first->weight < second->weight);
}

bool choose_rows(struct rows *rows, const unspool_profile *profile, const struct view *view,
                 size_t most)
{
    size_t count = 0;
    while (unspool_profile_function_at(profile, count))
        count++;
    *rows = (struct rows){profile, .items = calloc(count + 1, sizeof *rows->items)};
    if (!rows->items)
        return false;
    for (size_t i = 0; i < count; i++) {
        const unspool_function *function = unspool_profile_function_at(profile, i);
        if (is_wanted(function, profile, view))
            rows->items[rows->count++] = (struct row){function, .weight = i};
    }
    enum row_order order = view->order;
    if (order != ORDER_BY_SELF)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &order);
    rows->left_out = most && rows->count > most ? rows->count - most : 0;
    rows->count -= rows->left_out;
    return true;
}

typedef const unspool_call *call_at_fn(const unspool_function *function, size_t index);

static size_t count_calls(const unspool_function *function, call_at_fn *call_at)
{
    size_t count = 0;
    while (call_at(function, count))
        count++;
    return count;
}

static void add_calls(struct rows *rows, const unspool_function *function, call_at_fn *call_at,
                      const struct view *view, size_t most)
{
    const unspool_call *call;
    for (size_t i = 0;
         (call = call_at(function, i)) && is_heavy_enough(call->weight, rows->profile, view); i++) {
        if (most && i >= most)
            rows->left_out++;
        else if (call_at == unspool_function_caller_at)
            rows->items[rows->count++] = (struct row){call->caller, ROLE_CALLER, call->weight};
        else
            rows->items[rows->count++] = (struct row){call->callee, ROLE_CALLEE, call->weight};
    }
}

bool choose_calls(struct rows *rows, const unspool_profile *profile,
                  const unspool_function *function, const struct view *view, size_t most)
{
    size_t count = count_calls(function, unspool_function_caller_at) + 2 +
                   count_calls(function, unspool_function_callee_at);
    *rows = (struct rows){profile, .items = calloc(count, sizeof *rows->items)};
    if (!rows->items)
        return false;
    add_calls(rows, function, unspool_function_caller_at, view, most);
    rows->items[rows->count++] = (struct row){function, ROLE_TOTAL, function->total};
    rows->items[rows->count++] = (struct row){function, ROLE_SELF, function->self};
    add_calls(rows, function, unspool_function_callee_at, view, most);
    return true;
}

/* ---- Laying out ---- */

void add_weight_cells(struct table *table, uint64_t weight, const unspool_profile *profile,
                      bool is_exact)
{
    add_text_cell(table, format_share(weight, profile->total).text);
    add_text_cell(table, format_weight(weight, is_exact ? "count" : profile->unit).text);
}

static const char *shown_path(const char *path, const struct view *view)
{
    return !path ? "-" : view->shows_paths ? path : unspool_base_name(path);
}

/* A thread's self and total are the same. */
static bool shows_total(const struct view *view)
{
    return !view->hides_total && (view->keys & FRAME_KEYS);
}

static void add_columns(struct table *table, const struct view *view)
{
    static const struct {
        uint64_t key;
        struct column column;
    } names[] = {
        {UNSPOOL_GROUP_BY_THREAD, {.title = "PID", COLUMN_FIGURE}},
        {UNSPOOL_GROUP_BY_THREAD, {.title = "TID", COLUMN_FIGURE}},
        {UNSPOOL_GROUP_BY_PROGRAM, {.title = "Program", COLUMN_NAME}},
        {UNSPOOL_GROUP_BY_THREAD_NAME, {.title = "Thread", COLUMN_NAME}},
        {UNSPOOL_GROUP_BY_MODULE, {.title = "Module", COLUMN_TEXT}},
        {UNSPOOL_GROUP_BY_FILE, {.title = "Source", COLUMN_NAME}},
        {UNSPOOL_GROUP_BY_FUNCTION, {.title = "Function", COLUMN_NAME}},
    };
    bool leads_with_total = view->order == ORDER_BY_TOTAL && shows_total(view);
    for (size_t i = 0; i < (shows_total(view) ? 2 : 1); i++) {
        bool is_total = leads_with_total == (i == 0);
        add_column(table, is_total ? "Total%" : "Self%", COLUMN_FIGURE);
        add_column(table, is_total ? "Total" : "Self", COLUMN_SPARE_FIGURE);
    }
    if (view->shows_samples)
        add_column(table, "Samples", COLUMN_FIGURE);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (view->keys & names[i].key)
            add_column(table, names[i].column.title, names[i].column.kind);
    }
}

static void add_name_cells(struct table *table, const unspool_function *function,
                           const struct view *view)
{
    uint64_t keys = view->keys;
    if (keys & UNSPOOL_GROUP_BY_THREAD) {
        add_cell(table, "%" PRId32, function->pid);
        add_cell(table, "%" PRId32, function->tid);
    }
    if (keys & UNSPOOL_GROUP_BY_PROGRAM)
        add_text_cell(table, function->program ? function->program : "-");
    if (keys & UNSPOOL_GROUP_BY_THREAD_NAME)
        add_text_cell(table, function->thread_name ? function->thread_name : "-");
    /* The last column stands for the row, so it has the row's name if it has nothing else. */
    if ((keys & UNSPOOL_GROUP_BY_MODULE) && !function->module &&
        !(keys & (UNSPOOL_GROUP_BY_FILE | UNSPOOL_GROUP_BY_FUNCTION)))
        add_text_cell(table, function->name);
    else if (keys & UNSPOOL_GROUP_BY_MODULE)
        add_text_cell(table, shown_path(function->module, view));
    if (function->file && function->line)
        add_cell(table, "%s:%" PRIu32, shown_path(function->file, view), function->line);
    else if ((keys & UNSPOOL_GROUP_BY_FILE) && !function->file &&
             !(keys & UNSPOOL_GROUP_BY_FUNCTION))
        add_text_cell(table, function->name);
    else if (keys & UNSPOOL_GROUP_BY_FILE)
        add_text_cell(table, shown_path(function->file, view));
    if (keys & UNSPOOL_GROUP_BY_FUNCTION)
        add_text_cell(table, function->name);
}

static void add_function(struct table *table, const unspool_function *function,
                         const unspool_profile *profile, const struct view *view)
{
    if (shows_total(view) && view->order == ORDER_BY_TOTAL)
        add_weight_cells(table, function->total, profile, view->shows_exact_weights);
    add_weight_cells(table, function->self, profile, view->shows_exact_weights);
    if (shows_total(view) && view->order != ORDER_BY_TOTAL)
        add_weight_cells(table, function->total, profile, view->shows_exact_weights);
    if (view->shows_samples)
        add_cell(table, "%" PRIu64, function->self_count);
    add_name_cells(table, function, view);
}

static void add_call_columns(struct table *table)
{
    add_column(table, "Share", COLUMN_FIGURE);
    add_column(table, "Weight", COLUMN_SPARE_FIGURE);
    add_column(table, "Role", COLUMN_FIGURE);
    add_column(table, "Module", COLUMN_TEXT);
    add_column(table, "Function", COLUMN_NAME);
}

static void add_call(struct table *table, const struct row *row, const unspool_profile *profile,
                     const struct view *view)
{
    static const char *const roles[] = {[ROLE_CALLER] = "caller",
                                        [ROLE_TOTAL] = "total",
                                        [ROLE_SELF] = "self",
                                        [ROLE_CALLEE] = "callee"};
    add_weight_cells(table, row->weight, profile, view->shows_exact_weights);
    add_text_cell(table, roles[row->role]);
    add_text_cell(table, shown_path(row->function->module, view));
    add_text_cell(table, row->function->name);
}

void tabulate_rows(struct table *table, const struct rows *rows, const struct view *view,
                   size_t first, size_t count)
{
    bool are_calls = rows->count && rows->items->role;
    if (are_calls)
        add_call_columns(table);
    else
        add_columns(table, view);
    for (size_t i = first; i < rows->count && i - first < count; i++) {
        if (are_calls)
            add_call(table, &rows->items[i], rows->profile, view);
        else
            add_function(table, rows->items[i].function, rows->profile, view);
    }
}

struct heading heading_of(const unspool_profile *profile)
{
    char lost[48] = "";
    if (profile->lost_count)
        snprintf(lost, sizeof lost, " (%" PRIu64 " more were lost)", profile->lost_count);
    struct heading heading;
    snprintf(heading.text, sizeof heading.text, "%.100s: %s in %" PRIu64 " sample%s%s",
             profile->event, format_weight(profile->total, profile->unit).text,
             profile->sample_count, profile->sample_count == 1 ? "" : "s", lost);
    return heading;
}

bool print_rows(const struct rows *rows, const struct view *view, const char *heading, FILE *stream,
                size_t width)
{
    struct table table = {.separator = view->separator, .has_comment_mark = !width};
    tabulate_rows(&table, rows, view, 0, rows->count);
    print_line(stream, width, "%s%s", width ? "" : "# ", heading);
    return print_table(&table, stream, width);
}

unspool_profiler_options profiler_options_for(const struct profile_choice *choice, uint64_t flags)
{
    return (unspool_profiler_options){
        .size = sizeof(unspool_profiler_options),
        .event = choice->options.event,
        .weight = choice->options.flags & UNSPOOL_PROFILE_BY_COUNT ? 1 : 0,
        .flags = flags,
        .guests = choice->options.guests,
        .guest_count = choice->options.guest_count,
    };
}
