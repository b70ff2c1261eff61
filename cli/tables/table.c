#include "table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
    GAP = 2,
    /* In a whole table, a longer cell pushes the rest of its row aside. */
    WIDEST_PADDING = 48,
    LONGEST_LINE = 16 << 10,
};

/* ---- Filling ---- */

void add_column(struct table *table, const char *title, enum column_kind kind)
{
    table->columns[table->column_count++] = (struct column){title, kind, width_of_text(title), 0};
}

/* Escaped text is never longer than the original, so it can take its place. */
static bool overwrite(void *context, const void *data, size_t size)
{
    char **end = context;
    memmove(*end, data, size);
    *end += size;
    return true;
}

static void make_printable(char *text)
{
    char *end = text;
    unspool_write_escaped(text, UNSPOOL_ESCAPE_UTF8, overwrite, &end);
    *end = '\0';
}

static bool make_room(struct table *table)
{
    if (table->cell_count < table->capacity)
        return true;
    size_t capacity = 2 * table->capacity + 256;
    char **cells = reallocarray(table->cells, capacity, sizeof *cells);
    if (cells) {
        table->cells = cells;
        table->capacity = capacity;
    }
    return cells != NULL;
}

/* Takes over the text, which is NULL if memory ran out. */
static void add_own_cell(struct table *table, char *text)
{
    table->is_out_of_memory = table->is_out_of_memory || !text || !make_room(table);
    if (table->is_out_of_memory) {
        free(text);
        return;
    }
    make_printable(text);
    struct column *column = &table->columns[table->cell_count % table->column_count];
    size_t width = width_of_text(text);
    column->whole_width = width > column->whole_width ? width : column->whole_width;
    table->cells[table->cell_count++] = text;
}

void add_cell(struct table *table, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    add_own_cell(table, vasprintf(&text, format, arguments) < 0 ? NULL : text);
    va_end(arguments);
}

void add_text_cell(struct table *table, const char *text)
{
    add_own_cell(table, strdup(text));
}

void free_table(struct table *table)
{
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i]);
    free(table->cells);
    *table = (struct table){0};
}

/* ---- Fitting ---- */

static bool is_figure(const struct column *column)
{
    return column->kind == COLUMN_FIGURE || column->kind == COLUMN_SPARE_FIGURE;
}

static size_t width_of_table(const struct table *table)
{
    size_t width = 0;
    for (size_t i = 0; i < table->column_count; i++)
        width += table->columns[i].width ? table->columns[i].width + (width ? GAP : 0) : 0;
    return width;
}

/* Narrows the names until the table fits: the main one to `main`, and others to `least`. */
static void narrow_names(struct table *table, size_t width, size_t least, size_t main)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        size_t now = width_of_table(table), floor = i + 1 < table->column_count ? least : main;
        if (now > width && !is_figure(column) && column->width > floor)
            column->width =
                column->width - floor > now - width ? column->width - (now - width) : floor;
    }
}

/* Drops columns until the table fits: the spare figures, then side texts, then all but two. */
static void fit_to_terminal(struct table *table, size_t width)
{
    static const struct {
        bool keeps_spare_figures, keeps_side_texts;
        size_t side_width, main_width;
    } steps[] = {{true, true, 16, 32},
                 {false, true, 16, 32},
                 {false, true, 10, 24},
                 {false, false, 16, 16},
                 {false, false, 6, 12}};
    size_t main = table->column_count - 1;
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        for (size_t i = 0; i <= main; i++) {
            struct column *column = &table->columns[i];
            bool is_kept = column->kind == COLUMN_SPARE_FIGURE ? steps[step].keeps_spare_figures
                           : column->kind == COLUMN_TEXT       ? steps[step].keeps_side_texts
                                                               : true;
            column->width = is_kept || i == main ? column->whole_width : 0;
        }
        narrow_names(table, width, steps[step].side_width, steps[step].main_width);
        if (width_of_table(table) <= width)
            return;
    }
    for (size_t i = main; i-- > 1 && width_of_table(table) > width;)
        table->columns[i].width = 0;
    narrow_names(table, width, 1, 1);
}

void fit_table(struct table *table, size_t width)
{
    for (size_t i = 0; i < table->column_count; i++)
        table->columns[i].width = table->columns[i].whole_width;
    if (width)
        fit_to_terminal(table, width);
    table->is_cut = width != 0;
}

/* ---- Writing ---- */

/* Blanks are owed until some text follows them, so that no line ends in any. */
static void write_cell(const struct table *table, const struct column *column, const char *text,
                       size_t *blanks, FILE *stream)
{
    size_t width = column->width, used = width_of_text(text);
    if (!table->is_cut && width > WIDEST_PADDING)
        width = WIDEST_PADDING;
    size_t padding = used < width ? width - used : 0;
    *blanks += is_figure(column) ? padding : 0;
    for (; *text && *blanks; --*blanks)
        putc_unlocked(' ', stream);
    if (!table->is_cut || used <= width)
        fputs(text, stream);
    else if (column->kind == COLUMN_NAME)
        padding = width - write_fitted_name(stream, text, width);
    else
        padding = width - write_fitted_text(stream, text, width);
    *blanks += GAP + (is_figure(column) ? 0 : padding);
}

/* As in perf's tables, a separator within a cell becomes a dot. */
static void write_field(const char *text, const char *separator, FILE *stream)
{
    for (const char *at; *separator && (at = strstr(text, separator));
         text = at + strlen(separator))
        fprintf(stream, "%.*s.", (int)(at - text), text);
    fputs(text, stream);
}

/* With no cells, it writes the titles. */
static void write_line(const struct table *table, char *const *cells, FILE *stream)
{
    if (table->has_comment_mark && (!cells || !table->separator))
        fputs(cells ? "  " : "# ", stream);
    for (size_t i = 0, blanks = 0; i < table->column_count; i++) {
        const char *text = cells ? cells[i] : table->columns[i].title;
        if (table->separator) {
            fputs(i ? table->separator : "", stream);
            write_field(text, table->separator, stream);
        } else if (table->columns[i].width) {
            write_cell(table, &table->columns[i], text, &blanks, stream);
        }
    }
}

void write_titles(const struct table *table, FILE *stream)
{
    write_line(table, NULL, stream);
}

void write_row(const struct table *table, size_t row, FILE *stream)
{
    write_line(table, &table->cells[row * table->column_count], stream);
}

bool print_table(struct table *table, FILE *stream, size_t width)
{
    bool is_whole = !table->is_out_of_memory;
    if (is_whole) {
        fit_table(table, width);
        write_titles(table, stream);
        fputc('\n', stream);
        for (size_t row = 0; row < count_rows(table) && !ferror(stream); row++) {
            write_row(table, row, stream);
            fputc('\n', stream);
        }
    } else {
        fail("out of memory");
    }
    free_table(table);
    return is_whole;
}

void print_line(FILE *stream, size_t width, const char *format, ...)
{
    char text[LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    make_printable(text);
    write_fitted_text(stream, text, width ? width : SIZE_MAX);
    fputc('\n', stream);
}
