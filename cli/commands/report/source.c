/* A function's source, with the weight of each line. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/sources.h"
#include "report.h"

enum {
    CONTEXT_LINES = 3,
    TAB_WIDTH = 8,
    LONGEST_SHOWN = 1000,
    WEIGHT_CELLS = 4,
};

/* ---- Choosing ---- */

static int compare_places(const void *a, const void *b)
{
    const unspool_function *one = ((const struct row *)a)->function,
                           *other = ((const struct row *)b)->function;
    int order = compare_texts(one->file, other->file);
    return order ? order : (one->line > other->line) - (one->line < other->line);
}

bool choose_lines(struct rows *rows, const unspool_profile *lines, const unspool_function *function)
{
    if (!choose_rows(rows, lines, &(struct view){0}, 0))
        return false;
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const unspool_function *line = rows->items[i].function;
        if (!compare_texts(line->name, function->name) &&
            !compare_texts(line->module, function->module))
            rows->items[count++] = rows->items[i];
    }
    rows->count = count;
    qsort(rows->items, count, sizeof *rows->items, compare_places);
    return true;
}

/* ---- Laying out ---- */

struct listing {
    struct table table;
    struct sources sources;
    const unspool_profile *profile;
    const char *file;
    uint64_t last_shown; /* A line of that file. */
};

static void add_text(struct table *table, const char *text)
{
    char spaced[LONGEST_SHOWN + TAB_WIDTH];
    size_t size = 0;
    for (; *text && size < LONGEST_SHOWN; text++) {
        size_t count = *text == '\t' ? TAB_WIDTH - size % TAB_WIDTH : 1;
        memset(spaced + size, *text == '\t' ? ' ' : *text, count);
        size += count;
    }
    add_cell(table, "%.*s", (int)size, spaced);
}

/* `weighed` is NULL for a line with no samples, and `number` is 0 for a remark. */
static void add_line(struct listing *listing, const unspool_function *weighed, uint64_t number,
                     const char *text)
{
    struct table *table = &listing->table;
    if (weighed) {
        add_weight_cells(table, weighed->self, listing->profile, false);
        add_weight_cells(table, weighed->total, listing->profile, false);
    }
    for (size_t i = 0; !weighed && i < WEIGHT_CELLS; i++)
        add_text_cell(table, "");
    add_cell(table, "%.0" PRIu64, number); /* A precision of 0 prints nothing for 0. */
    add_text(table, text ? text : "");
}

static void add_context(struct listing *listing, uint64_t first, uint64_t last)
{
    const char *text;
    for (uint64_t number = first;
         number <= last && (text = source_line(&listing->sources, listing->file, (uint32_t)number));
         number++) {
        add_line(listing, NULL, number, text);
        listing->last_shown = number;
    }
}

/* `next` is the next line of the same file that has samples. */
static void add_weighed_line(struct listing *listing, const unspool_function *line, uint64_t next)
{
    if (!line->file || !line->line) {
        add_line(listing, line, 0, "(no line is known)");
        return;
    }
    uint64_t number = line->line, first = listing->last_shown + 1;
    const char *text = source_line(&listing->sources, line->file, line->line);
    if (number > first + CONTEXT_LINES + 1) {
        if (listing->last_shown && text)
            add_line(listing, NULL, 0, "...");
        first = number - CONTEXT_LINES;
    }
    add_context(listing, first, number - 1);
    add_line(listing, line, number, text);
    listing->last_shown = number;
    uint64_t last = number + CONTEXT_LINES;
    add_context(listing, number + 1, next <= last ? next - 1 : last);
}

static void warn_if_edited(const unspool_function *line, const struct shared_options *shared)
{
    struct stat source, binary;
    if (!shared->symfs && line->module && stat(line->file, &source) == 0 &&
        stat(line->module, &binary) == 0 && source.st_mtime > binary.st_mtime)
        warn_user(shared, "%s is newer than %s, so its lines may have moved", line->file,
                  line->module);
}

static void add_lines(struct listing *listing, const struct rows *lines,
                      const struct shared_options *shared)
{
    for (size_t i = 0; i < lines->count; i++) {
        const unspool_function *line = lines->items[i].function;
        bool is_last_of_file =
            i + 1 == lines->count || compare_texts(lines->items[i + 1].function->file, line->file);
        if (line->file && compare_texts(line->file, listing->file)) {
            listing->file = line->file;
            listing->last_shown = 0;
            add_line(listing, NULL, 0, line->file);
            warn_if_edited(line, shared);
        }
        add_weighed_line(listing, line,
                         is_last_of_file ? UINT64_MAX : lines->items[i + 1].function->line);
    }
}

bool print_source(const struct rows *lines, const unspool_function *function,
                  const struct shared_options *shared, size_t width)
{
    if (!lines->count || !lines->items->function->file) {
        fail("no lines are known of %s; build it with -g, or supply its debug file with "
             "--debug-dir or --debuginfod",
             function->name);
        return false;
    }
    const unspool_profile *profile = lines->profile;
    struct listing listing = {.table.has_comment_mark = !width,
                              .sources = {shared->symfs, .keeps_indentation = true},
                              .profile = profile};
    add_column(&listing.table, "Self%", COLUMN_FIGURE);
    add_column(&listing.table, "Self", COLUMN_SPARE_FIGURE);
    add_column(&listing.table, "Total%", COLUMN_FIGURE);
    add_column(&listing.table, "Total", COLUMN_SPARE_FIGURE);
    add_column(&listing.table, "Line", COLUMN_FIGURE);
    add_column(&listing.table, "Source", COLUMN_TEXT);
    add_lines(&listing, lines, shared);
    const struct sources *sources = &listing.sources;
    if (sources->missing_count)
        warn_user(shared, "%s: %s; --symfs can name a folder that holds it", sources->first_missing,
                  sources->first_cause ? strerror(sources->first_cause) : "it cannot be read");
    free_sources(&listing.sources);

    const char *mark = width ? "" : "# ";
    print_line(stdout, width, "%s%s", mark, heading_of(profile).text);
    print_line(stdout, width, "%s%s self, %s total: %s", mark,
               format_share(function->self, profile->total).text,
               format_share(function->total, profile->total).text, function->name);
    return print_table(&listing.table, stdout, width);
}
