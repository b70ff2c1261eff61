/*
 * The parts of `unspool top`. One thread feeds the profiler, which can stall on a large debug file.
 * The main thread has the screen, the keys, the clock and the command.
 */
#ifndef UNSPOOL_CLI_TOP_TOP_H
#define UNSPOOL_CLI_TOP_TOP_H

#include <pthread.h>

#include "reading/rows.h"
#include "sampling/child.h"
#include "sampling/plan.h"

enum {
    LONGEST_MESSAGE = 1024,
    MOST_WARNINGS = 32,
    MOST_INTERVALS = 1000,
};

/* ---- options.c ---- */

struct top_options {
    struct plan plan;
    struct view view;
    double interval_seconds;
    size_t most_intervals;    /* In the window. */
    unsigned long iterations; /* 0 for no end. */
    bool saves_at_end;        /* -o was given. With a screen, only the key w saves. */
};

/* Exits on a mistake. Leaves optind at the command to run. */
void read_top_options(struct top_options *options, int argc, char **argv);

/* ---- signals.c ---- */

enum top_event {
    EVENT_QUIT = 1 << 0,
    EVENT_SUSPEND = 1 << 1,
    EVENT_RESIZE = 1 << 2,
    EVENT_OTHER = 1 << 3, /* The feeder has news, or a child has ended. */
};

/*
 * Turns signals into events. Returns a descriptor that is readable while there are any, or -1 with
 * errno set. A second request to quit, or a fatal signal, restores the terminal and ends us.
 */
int catch_signals(pid_t command);
void post_event(enum top_event event); /* Signal-safe and thread-safe. */
unsigned take_events(void);

/* The signal that asked us to quit, or 0. */
int quitting_signal(void);

/* Stops us and the command, as Ctrl-Z would, and returns when we are continued. */
void suspend_with_command(void);

/* Signals the command and all that it has started, unless it has been forgotten. */
void signal_command(int number);
void forget_command(void);

/* ---- output.c ---- */

/* The end of what the command has written to the terminal, which we keep from the screen. */
struct kept_output {
    int descriptor; /* -1 if there is none, or no more. */
    char text[64 << 10];
    size_t size;
    bool is_cut;
};

/* Forks it, as fork_child(), in a session of its own. Returns false after printing why. */
bool fork_command(struct child *child, char **words, bool has_screen, struct kept_output *output);
/* Returns whether there was any. */
bool read_output(struct kept_output *output);
void copy_last_line(const struct kept_output *output, char line[LONGEST_MESSAGE]);
/* Writes it to stderr, once the screen is gone. */
void replay_output(struct kept_output *output);

/* ---- feeder.c ---- */

/* What the main thread asks for. */
struct orders {
    uint64_t keys;
    bool is_paused;                     /* New samples are dropped. */
    bool ends_interval, forgets, saves; /* Each is done once. */
};

struct news {
    unspool_profile *profile; /* NULL if there is no new one. */
    uint64_t keys;            /* Of that profile. */
    double seconds;           /* That its samples were gathered over. */
    bool ends_interval, has_ended;
    bool has_failed_to_save;
    unspool_error failure;
    char message[LONGEST_MESSAGE]; /* About saving; empty if there is no new one. */
};

struct feeder {
    unspool_profiler *profiler;
    size_t most_intervals;
    const struct profile_choice *saving;

    pthread_t thread;
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_orders;
    struct orders orders;
    bool are_orders_new, must_exit;
    struct news news;
    char warnings[MOST_WARNINGS][LONGEST_MESSAGE]; /* None changes once it is counted. */
    size_t warning_count;
};

/* An unspool_warn_fn, whose context is the feeder. It drops those that differ only in figures. */
void keep_warning(void *context, const char *message);
size_t count_warnings(struct feeder *feeder);

/* These two return false after printing why. The first tries whether the file can be made. */
bool check_saving(const struct profile_choice *saving);
bool start_feeder(struct feeder *feeder);
/* Clears the orders that are done once. */
void give_orders(struct feeder *feeder, struct orders *orders);
/* The caller then owns the profile. */
struct news take_news(struct feeder *feeder);
/* It first carries out the orders that it has. */
void stop_feeder(struct feeder *feeder);

/* ---- terminal.c ---- */

/* Beside these, a key is a byte of UTF-8. */
enum key {
    NO_KEY = -1,
    UP_KEY = 256,
    DOWN_KEY,
    PAGE_UP_KEY,
    PAGE_DOWN_KEY,
    HOME_KEY,
    END_KEY,
    OPEN_KEY,
    BACK_KEY,
    ERASE_KEY,
    OTHER_KEY,
};

/* Loads ncurses. Returns NULL if the terminal can be drawn on, and else why not. */
const char *check_terminal(void);
bool open_terminal(void);
/* Gives the terminal back as it was. Painting takes it again. */
void leave_terminal(void);
/* The same, for a signal handler. */
void rescue_terminal(void);
/* Shows these lines and nothing else, with `titles` in bold and `chosen` reversed. */
void paint_terminal(const char *lines, struct terminal_size size, size_t titles, size_t chosen);
/* Does not wait. */
int read_key(void);

/* ---- screen.c ---- */

struct screen {
    struct view view;
    struct orders orders;

    unspool_profile *profile; /* NULL before the first. */
    uint64_t keys;            /* Of the profile, which may lag behind the orders. */
    double seconds;
    struct rows rows;
    size_t chosen, first_shown, page_size;
    char *opened_name, *opened_module; /* The function whose calls are shown, if any. */
    size_t chosen_in_table;            /* To go back to. */

    char search[128];
    bool is_typing, wants_to_quit;
    char message[LONGEST_MESSAGE];
};

/* Takes over the news's profile. */
void show_profile(struct screen *screen, const struct news *news);
struct heading heading_of_screen(const struct screen *screen);
void press_key(struct screen *screen, int key);
void draw_screen(struct screen *screen);
void free_screen(struct screen *screen);

/* ---- top.c ---- */

int run_top(int argc, char **argv);

#endif
