/* Fitting UTF-8 text into a terminal's columns, of which a character takes none, one or two. */
#ifndef UNSPOOL_CLI_TABLES_FITTING_H
#define UNSPOOL_CLI_TABLES_FITTING_H

#include <stdio.h>

struct terminal_size {
    size_t width, height;
};

/* Both are 0 if the descriptor is not a terminal. */
struct terminal_size size_of_terminal(int descriptor);

/* How many rows of a table leave room for the summary, the heading and the prompt. */
size_t room_for_rows(struct terminal_size terminal);

/* Makes this thread's locale read UTF-8, which is what we print whatever the user's locale is. */
void use_utf8_locale(void);

size_t width_of_text(const char *text);

/* These write at most `width` columns, with an ellipsis for each cut, and return how many. */

/* Keeps the start. */
size_t write_fitted_text(FILE *stream, const char *text, size_t width);
/* Keeps the end, and of a C++ or Rust name also the function's own word. */
size_t write_fitted_name(FILE *stream, const char *name, size_t width);

#endif
