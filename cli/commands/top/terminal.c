/* The terminal, through ncurses. That is loaded at run time, so other commands start without it. */
#include "top.h"

#if UNSPOOL_WITH_NCURSES

#define NCURSES_NOMACROS
#include <curses.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "common/binding.h"

enum {
    ESCAPE = 27,
    DELETE = 127,
    ESCAPE_MILLISECONDS = 100, /* How long the rest of a key's sequence may take. */
};

/* <term.h> has these, but also hundreds of macros with names such as `lines`. */
int setupterm(const char *name, int descriptor, int *outcome);
struct term *set_curterm(struct term *description);
int del_curterm(struct term *description);

/* clang-format off */
#define NCURSES_FUNCTIONS(F)                                                                    \
    F(setupterm) F(tigetstr) F(newterm) F(newwin) F(wresize) F(endwin) F(cbreak) F(noecho)       \
    F(curs_set) F(keypad) F(nodelay) F(set_escdelay) F(typeahead) F(resize_term) F(clearok)     \
    F(werase) F(wmove) F(waddnstr) F(wchgat) F(wrefresh) F(wgetch) F(use_legacy_coding) \
    F(set_curterm) F(del_curterm) F(use_env) F(use_tioctl)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    NCURSES_FUNCTIONS(DECLARE)
#undef DECLARE
} curses;

static WINDOW *window;
static struct terminal_size window_size;

/* No function of ncurses is signal-safe, so we keep what it takes to undo its work. */
static struct termios original_modes;
static char farewell[256];
static atomic_bool is_taken;

/* ---- Opening and leaving ---- */

static void compose_farewell(void)
{
    static const char *const capabilities[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    for (size_t i = 0; i < sizeof capabilities / sizeof *capabilities; i++) {
        const char *text = curses.tigetstr(capabilities[i]);
        size_t used = strlen(farewell);
        if (text) /* A '$' begins a delay, which is not to be sent. */
            snprintf(farewell + used, sizeof farewell - used, "%.*s", (int)strcspn(text, "$"),
                     text);
    }
}

const char *check_terminal(void)
{
    void *library = dlopen("libncursesw.so.6", RTLD_NOW);
    bool is_bound = library != NULL;
#define BIND(name) is_bound = is_bound && bind_function(library, #name, &curses.name);
    NCURSES_FUNCTIONS(BIND)
#undef BIND
    if (!is_bound)
        return dlerror();
    bool can_draw =
        curses.setupterm(NULL, STDOUT_FILENO, &(int){0}) == OK && curses.tigetstr("cup");
    if (can_draw)
        compose_farewell();
    curses.del_curterm(curses.set_curterm(NULL)); /* newterm() reads its own. */
    return can_draw ? NULL : "$TERM names no terminal that can be drawn on";
}

bool open_terminal(void)
{
    /* Without these, $LINES and $COLUMNS would overrule the true size after Ctrl-Z. */
    curses.use_env(false);
    curses.use_tioctl(true);
    use_utf8_locale();
    /* ncurses needs the descriptor of a stream, and our stdout has none. */
    static FILE *output;
    if (tcgetattr(STDOUT_FILENO, &original_modes) != 0 || !(output = fdopen(STDOUT_FILENO, "w")))
        return false;
    atexit(rescue_terminal);
    is_taken = true;
    if (!curses.newterm(NULL, output, stdin)) {
        is_taken = false;
        return false;
    }
    curses.use_legacy_coding(0); /* It guesses from the process's locale, not from this thread's. */
    curses.cbreak();
    curses.noecho();
    curses.curs_set(0);
    curses.typeahead(-1);
    curses.set_escdelay(ESCAPE_MILLISECONDS);
    window = curses.newwin(0, 0, 0, 0);
    curses.keypad(window, true);
    curses.nodelay(window, true);
    return window != NULL;
}

void leave_terminal(void)
{
    if (is_taken)
        curses.endwin();
    is_taken = false;
}

void rescue_terminal(void)
{
    if (atomic_exchange(&is_taken, false)) {
        tcsetattr(STDOUT_FILENO, TCSANOW, &original_modes);
        (void)!write(STDOUT_FILENO, farewell, strlen(farewell));
    }
}

/* ---- Painting ---- */

void paint_terminal(const char *lines, struct terminal_size size, size_t titles, size_t chosen)
{
    if (!atomic_exchange(&is_taken, true))
        curses.keypad(window, true); /* Or the first arrow after Ctrl-Z would not be known. */
    if (size.width != window_size.width || size.height != window_size.height) {
        curses.resize_term((int)size.height, (int)size.width);
        curses.wresize(window, (int)size.height, (int)size.width);
        curses.clearok(window, true);
        window_size = size;
    }
    curses.werase(window);
    for (size_t row = 0; row < size.height && *lines; row++) {
        size_t length = strcspn(lines, "\n");
        curses.wmove(window, (int)row, 0);
        curses.waddnstr(window, lines, (int)length);
        if (row == titles || row == chosen) {
            curses.wmove(window, (int)row, 0);
            curses.wchgat(window, -1, row == chosen ? A_REVERSE : A_BOLD, 0, NULL);
        }
        lines += length + (lines[length] != '\0');
    }
    curses.wrefresh(window);
}

int read_key(void)
{
    static const struct {
        int code, key;
    } keys[] = {
        {ERR, NO_KEY},
        {KEY_UP, UP_KEY},
        {KEY_DOWN, DOWN_KEY},
        {KEY_PPAGE, PAGE_UP_KEY},
        {KEY_NPAGE, PAGE_DOWN_KEY},
        {KEY_HOME, HOME_KEY},
        {KEY_END, END_KEY},
        {KEY_RIGHT, OPEN_KEY},
        {KEY_ENTER, OPEN_KEY},
        {'\n', OPEN_KEY},
        {'\r', OPEN_KEY},
        {KEY_LEFT, BACK_KEY},
        {ESCAPE, BACK_KEY},
        {KEY_BACKSPACE, ERASE_KEY},
        {'\b', ERASE_KEY},
        {DELETE, ERASE_KEY},
    };
    int code = curses.wgetch(window);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (keys[i].code == code)
            return keys[i].key;
    }
    return code < ' ' || code > UINT8_MAX ? OTHER_KEY : code;
}

#else

const char *check_terminal(void)
{
    return "this build has no ncurses, as UNSPOOL_WITH_NCURSES was off";
}

/* After that refusal, the rest have nothing to do. */

bool open_terminal(void)
{
    return false;
}

void leave_terminal(void)
{
}

void rescue_terminal(void)
{
}

void paint_terminal(const char *lines, struct terminal_size size, size_t titles, size_t chosen)
{
    (void)lines;
    (void)size;
    (void)titles;
    (void)chosen;
}

int read_key(void)
{
    return NO_KEY;
}

#endif
