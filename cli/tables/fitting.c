#include "fitting.h"

#include <locale.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

enum {
    USUAL_WIDTH = 80,
    USUAL_HEIGHT = 24,
    SPARE_LINES = 10,
    FEWEST_ROWS = 10,
};

static const char ellipsis[] = "\xe2\x80\xa6"; /* One column. */

struct terminal_size size_of_terminal(int descriptor)
{
    struct winsize size = {0};
    if (!isatty(descriptor))
        return (struct terminal_size){0, 0};
    ioctl(descriptor, TIOCGWINSZ, &size); /* A serial line does not know its size. */
    return (struct terminal_size){size.ws_col ? size.ws_col : USUAL_WIDTH,
                                  size.ws_row ? size.ws_row : USUAL_HEIGHT};
}

size_t room_for_rows(struct terminal_size terminal)
{
    return terminal.height > SPARE_LINES + FEWEST_ROWS ? terminal.height - SPARE_LINES
                                                       : FEWEST_ROWS;
}

/* ---- Measuring ---- */

void use_utf8_locale(void)
{
    static _Thread_local locale_t locale;
    if (!locale && !(locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        locale = newlocale(LC_CTYPE_MASK, "", NULL);
    if (locale)
        uselocale(locale);
}

/* Moves past one character, and gives its width. */
static size_t take_character(const char **text)
{
    if ((unsigned char)**text < 0x80) {
        ++*text;
        return 1;
    }
    use_utf8_locale();
    wchar_t character;
    size_t size = mbrtowc(&character, *text, strnlen(*text, 4), &(mbstate_t){0});
    int width = size <= 4 ? wcwidth(character) : 1;
    do
        ++*text;
    while ((**text & 0xc0) == 0x80);
    return width < 0 ? 1 : (size_t)width;
}

static size_t width_between(const char *start, const char *end)
{
    size_t width = 0;
    while (start < end)
        width += take_character(&start);
    return width;
}

size_t width_of_text(const char *text)
{
    size_t ascii = 0;
    while (text[ascii] && (unsigned char)text[ascii] < 0x80)
        ascii++;
    return ascii + width_between(text + ascii, strchr(text + ascii, '\0'));
}

/* ---- Cutting ---- */

static size_t write_start(FILE *stream, const char *text, size_t most)
{
    size_t width = 0;
    const char *end = text;
    for (const char *next = end; *next; end = next) {
        size_t more = take_character(&next);
        if (width + more > most)
            break;
        width += more;
    }
    fwrite(text, 1, (size_t)(end - text), stream);
    return width;
}

static size_t write_end(FILE *stream, const char *text, size_t most)
{
    size_t width = width_of_text(text);
    while (width > most)
        width -= take_character(&text);
    /* An accent goes with the letter that was cut off. */
    for (const char *next = text; *next && !take_character(&next);)
        text = next;
    fputs(text, stream);
    return width;
}

/* Keeps at most `start` columns of the start. `width` must be more than that. */
static size_t write_both_ends(FILE *stream, const char *text, size_t start, size_t width)
{
    size_t used = write_start(stream, text, start) + 1;
    fputs(ellipsis, stream);
    return used + write_end(stream, text, width - used);
}

size_t write_fitted_text(FILE *stream, const char *text, size_t width)
{
    if (!width || width_of_text(text) <= width)
        return write_start(stream, text, width);
    size_t used = write_start(stream, text, width - 1);
    fputs(ellipsis, stream);
    return used + 1;
}

/* The name from its last "::" on, not counting those in brackets, as in a template's arguments. */
static const char *skip_scopes(const char *name)
{
    const char *own = name;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        bool is_arrow = *at == '>' && at > name && at[-1] == '-';
        if (strchr("<([{", *at))
            depth++;
        else if (depth && strchr(">)]}", *at) && !is_arrow)
            depth--;
        else if (!depth && at[0] == ':' && at[1] == ':')
            own = at;
    }
    return own;
}

size_t write_fitted_name(FILE *stream, const char *name, size_t width)
{
    if (width < 3 || width_of_text(name) <= width)
        return write_fitted_text(stream, name, width);
    const char *own = skip_scopes(name);
    size_t own_width = width_of_text(own), used = 0;
    if (own_width < width)
        return write_both_ends(stream, name, MIN(width / 3, width - 1 - own_width), width);
    if (own != name) {
        fputs(ellipsis, stream);
        used++;
    }
    /* What is too long is then most often a template's arguments. */
    const char *arguments = strchr(own, '<');
    size_t start = arguments ? MIN(width_between(own, arguments + 1), width * 2 / 3) : width / 3;
    return used + write_both_ends(stream, own, MIN(start, width - used - 1), width - used);
}
