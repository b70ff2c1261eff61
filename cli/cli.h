/* What the commands share. Each command is a file or a folder in commands/, and a row in main.c. */
#ifndef UNSPOOL_CLI_CLI_H
#define UNSPOOL_CLI_CLI_H

#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

#include <unspool/locate.h>
#include <unspool/text.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_REGRESSED = 3,
};

struct command {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv); /* argv[0] is the command's name. */
};

extern const struct command report_command, top_command, script_command, export_command,
    record_command, addr2line_command, stack_command, annotate_command, diff_command, rules_command,
    agent_command;

/* ---- demangle/ ---- */

/* Each is an unspool_demangle_fn for all the languages that we know, and needs no context. */

/* As perf shows names: with no C++ parameters and no Rust hashes. */
bool demangle_for_profile(void *context, const char *name, char *out, size_t capacity);
/* As `addr2line -C` shows them. */
bool demangle_in_full(void *context, const char *name, char *out, size_t capacity);

/* ---- common/clock.c ---- */

double seconds_by_clock(clockid_t clock);

/*
 * For a handler to call on each request to quit. Programs such as timeout send one request twice:
 * to us, and to our whole group. Signal-safe.
 */
bool closely_follows_last_signal(void);

/* ---- common/files.c ---- */

/* The operand "-" becomes "/dev/stdin". */
const char *path_of_input(const char *operand);

/* S_IFREG, S_IFDIR or the like, or 0 if there is no such file. Links are followed. */
mode_t kind_of_file(const char *path);

bool is_same_inode(const struct stat *one, const struct stat *other);

/* Whether both name one regular file. */
bool is_same_file(const char *path, const char *other_path);

/* Makes the folders above `path`. A failure shows when the path is used. */
void make_parent_folders(const char *path, mode_t mode);

/* ---- common/inherited.c ---- */

/* Makes signals and the standard descriptors fit for our use, whatever our parent left them as. */
void set_up_process(void);

/* For a child, before its exec: gives it the signal mask and actions that we were started with. */
void restore_inherited_signals(void);

/* ---- common/messages.c ---- */

/* Each prints one line to stderr, in which control characters become '?'. */

/* These return the exit status that goes with it. */
__attribute__((format(printf, 1, 2))) int fail(const char *format, ...);
__attribute__((format(printf, 2, 3))) int usage_error(const struct command *command,
                                                      const char *format, ...);

struct shared_options;

/* An unspool_warn_fn. Its context is the struct shared_options. */
void print_warning(void *context, const char *message);

/* The same, from a format. */
__attribute__((format(printf, 2, 3))) void warn_user(const struct shared_options *shared,
                                                     const char *format, ...);

/* The same for news that is no trouble. */
__attribute__((format(printf, 2, 3))) void inform_user(const struct shared_options *shared,
                                                       const char *format, ...);

/* Sets an error's message, to be printed later. Returns false. */
__attribute__((format(printf, 2, 3))) bool set_error(unspool_error *error, const char *format, ...);

/* From now on, warnings go to `warn` and are not printed. Call it before any thread starts. */
void divert_warnings(unspool_warn_fn *warn, void *context);

/* Warnings that differ only in their figures, such as pids, have the same hash. */
uint64_t hash_of_warning(const char *message);

/* Prints why a write failed with the errno `cause`, unless the reader has merely left. */
int status_of_failed_write(const char *name, int cause);

/* Returns the exit status. */
int print_version(void);

/* ---- common/shrinking.c ---- */

/*
 * Turns the SIGBUS of a read past a mapped file's new end into a warning. Any other goes to
 * `otherwise`, which may be SIG_DFL.
 */
void survive_shrinking_files(void (*otherwise)(int));

/* ---- common/streams.c ---- */

/* read() and write() that wait even if the descriptor is non-blocking. They set errno. */
ssize_t read_some(int descriptor, void *buffer, size_t capacity);
bool write_fully(int descriptor, const void *data, size_t size);
/* pwrite() of all the bytes. As for an unspool_write_at_fn, a size of 0 cuts the file there. */
bool write_fully_at(int descriptor, uint64_t offset, const void *data, size_t size);

/* Makes stdout and stderr write through write_fully(). */
void make_standard_streams_wait(void);

/* Flushes stdout, and turns a failed write into a message and an exit status. */
int finish_stdout(void);

/* ---- common/strings.c ---- */

/* An unspool_write_fn, whose context is a FILE. It does not lock that. */
bool write_to_stream(void *stream, const void *data, size_t size);

/* A failure of those that follow stays in the stream's error flag. */

/* Control characters become '?'. */
void print_plain_text(const char *text);
void write_plain_text(FILE *stream, const char *text);
/* So do bytes that are not UTF-8. */
void write_utf8_text(FILE *stream, const char *text);
/* NULL becomes null, and bytes that are not UTF-8 become U+FFFD. */
void print_json_string(const char *text);
void write_json_string(FILE *stream, const char *text);

/* As strcmp(), but either may be NULL, which comes last. */
int compare_texts(const char *one, const char *other);

/* These ignore the case of letters. A `text` of NULL starts with nothing. */
bool starts_with(const char *text, const char *start);
bool ends_with(const char *path, const char *ending);

/* ---- common/abbreviations.c ---- */

/* getopt_long(), but an abbreviation that fits several options means the one that 1.0.0 had. */
int get_option(int argc, char **argv, const char *short_options, const struct option *long_options);

/* ---- common/arguments.c ---- */

/* Reads a whole decimal number from `least` to `most`, or exits with a usage error. */
unsigned long number_argument(const struct command *command, const char *option, const char *text,
                              unsigned long least, unsigned long most);

/* Reads such as "5", "0.5" or "5%", or exits with a usage error. */
double percent_argument(const struct command *command, const char *option, const char *text);

/* Reads bytes, or such as "512M" or "2 GiB", or exits with a usage error. */
uint64_t size_argument(const struct command *command, const char *option, const char *text);

/* For an option that may be repeated: takes over `list`, which may be NULL, and adds to it. */
char *extend_list(char *list, const char *more);

/* Whether the `size` bytes at `text` are `word`, in either case of letters. `word` may be NULL. */
bool spells_word(const char *text, size_t size, const char *word);

/* Cuts the white space off the end, and gives the start of what follows that at the front. */
char *trim_blanks(char *text);

/* Reads a hexadecimal address, with or without "0x", with blanks around it. */
bool parse_address(const char *text, uint64_t *address);

/* ---- common/options.c ---- */

enum {
    MOST_DEBUG_DIRS = 64,
    MOST_SYMBOL_SERVERS = 16,
};

/* Options that keep one spelling in every command. */
struct shared_options {
    const char *symfs;
    const char *arch; /* Only for the commands that are given one binary. */
    const char *debug_dirs[MOST_DEBUG_DIRS];
    size_t debug_dir_count;
    unsigned long debuginfod_seconds;
    const char *symbol_servers[MOST_SYMBOL_SERVERS];
    size_t symbol_server_count;
    bool quiet;
};

enum {
    OPTION_SYMFS = 256,
    OPTION_DEBUG_DIR,
    OPTION_DEBUGINFOD,
    OPTION_SYMBOL_SERVER,
    OPTION_QUIET,
    OPTION_ARCH,
    FIRST_COMMAND_OPTION = 300, /* A command numbers its own long options from here. */
};

/* clang-format off */
#define SHARED_LONG_OPTIONS                                   \
    {"symfs", required_argument, NULL, OPTION_SYMFS},         \
    {"debug-dir", required_argument, NULL, OPTION_DEBUG_DIR}, \
    {"debuginfod", optional_argument, NULL, OPTION_DEBUGINFOD}, \
    {"symbol-server", required_argument, NULL, OPTION_SYMBOL_SERVER}, \
    {"quiet", no_argument, NULL, OPTION_QUIET},               \
    {"help", no_argument, NULL, 'h'}
#define ARCH_LONG_OPTION {"arch", required_argument, NULL, OPTION_ARCH}
/* clang-format on */

#define ARCH_OPTION_HELP \
    "      --arch NAME        the slice of a fat Mach-O file: arm64 (the default), x86_64...\n"

#define SHARED_OPTIONS_HELP                                                                     \
    "      --symfs DIR        look for files under DIR, as if it were the root\n"               \
    "      --debug-dir DIR    also look for debug and .sym files in DIR; may be repeated\n"     \
    "      --debuginfod[=S]   fetch missing files from $DEBUGINFOD_URLS, S (30) seconds each\n" \
    "      --symbol-server URL\n"                                                               \
    "                         fetch missing Breakpad .sym files from URL; may be repeated\n"    \
    "      --quiet            print no warnings, progress or summary\n"                         \
    "  -h, --help             show this help\n"

/*
 * getopt_long() for a command. It handles the shared options itself, and exits after --help or
 * wrong usage. `short_options` begins with ":h" or "+:h". Returns the command's own options, then
 * -1.
 */
int next_option(const struct command *command, int argc, char **argv, const char *short_options,
                const struct option *long_options, struct shared_options *shared);

/* Returns NULL after printing why. */
unspool_locator *make_locator(const struct shared_options *shared);

/* Opens a file that the user named. */
unspool_module *try_module(const char *path, unspool_locator *locator,
                           struct shared_options *shared, unspool_error *error);

/* The same, but it returns NULL after printing why. */
unspool_module *open_module(const char *path, unspool_locator *locator,
                            struct shared_options *shared);

bool opens_as_module(const char *path);

/* ---- common/symbol_server.c ---- */

/* Has a locator ask the servers in `shared`, which must outlive it. Prints why, if it cannot. */
bool use_symbol_servers(const struct shared_options *shared, unspool_locator_options *options);

#endif
