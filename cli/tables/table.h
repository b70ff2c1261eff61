/* Tables of text: fitted to a terminal, or whole. No control character gets into one. */
#ifndef UNSPOOL_CLI_TABLES_TABLE_H
#define UNSPOOL_CLI_TABLES_TABLE_H

#include <stdbool.h>

#include "figures.h"
#include "fitting.h"

enum {
    MOST_COLUMNS = 16,
};

enum column_kind {
    COLUMN_FIGURE,       /* Set to the right, and never cut. */
    COLUMN_SPARE_FIGURE, /* The same, but left out where the names need its room. */
    COLUMN_NAME,         /* A cut keeps its end. */
    COLUMN_TEXT,         /* A cut keeps its start. */
};

struct column {
    const char *title;
    enum column_kind kind;
    size_t whole_width, width; /* A `width` of 0 leaves it out. */
};

/* Zero it, add its columns, and then add its cells row by row. The main column goes last. */
struct table {
    struct column columns[MOST_COLUMNS];
    size_t column_count;
    char **cells;
    size_t cell_count, capacity;
    bool is_out_of_memory, is_cut;
    /* These two are only for whole tables. */
    const char *separator; /* If not NULL, it parts the cells, which are then not padded. */
    bool has_comment_mark; /* The titles begin with '#', so that scripts can skip them. */
};

/* The title must outlive the table. */
void add_column(struct table *table, const char *title, enum column_kind kind);
__attribute__((format(printf, 2, 3))) void add_cell(struct table *table, const char *format, ...);
/* The same for a text that needs no formatting, and faster. */
void add_text_cell(struct table *table, const char *text);

static inline size_t count_rows(const struct table *table)
{
    return table->cell_count / table->column_count;
}

/* Settles the widths of the columns. With a `width` of 0, nothing is cut. */
void fit_table(struct table *table, size_t width);
/* These need a fitted table, and write no newline. */
void write_titles(const struct table *table, FILE *stream);
void write_row(const struct table *table, size_t row, FILE *stream);

/* Fits it, writes it all and frees it. Returns false, after printing why, if memory ran out. */
bool print_table(struct table *table, FILE *stream, size_t width);

void free_table(struct table *table);

/* One line of text for above or below a table. With a `width` of 0, it is not cut. */
__attribute__((format(printf, 3, 4))) void print_line(FILE *stream, size_t width,
                                                      const char *format, ...);

#endif
