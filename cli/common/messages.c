#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "cli.h"

enum {
    LONGEST_MESSAGE = 4096,
};

static unspool_warn_fn *diversion;
static void *diversion_context;

/*
 * Messages quote the user's words and paths, which must not drive a terminal. The lock keeps the
 * lines of two threads apart.
 */
static void print_message(const char *start, const char *message, const char *ending)
{
    flockfile(stderr);
    fputs(start, stderr);
    write_utf8_text(stderr, message);
    fputs(ending, stderr);
    funlockfile(stderr);
}

__attribute__((format(printf, 2, 0))) static void
print_formatted(const char *start, const char *format, va_list arguments, const char *ending)
{
    char message[LONGEST_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);
    print_message(start, message, ending);
}

int fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_formatted("unspool: ", format, arguments, "\n");
    va_end(arguments);
    return EXIT_FAILED;
}

int usage_error(const struct command *command, const char *format, ...)
{
    char start[64], ending[64];
    snprintf(start, sizeof start, "unspool %s: ", command->name);
    snprintf(ending, sizeof ending, "; see 'unspool %s --help'\n", command->name);
    va_list arguments;
    va_start(arguments, format);
    print_formatted(start, format, arguments, ending);
    va_end(arguments);
    return EXIT_USAGE;
}

void print_warning(void *context, const char *message)
{
    warn_user(context, "%s", message);
}

void divert_warnings(unspool_warn_fn *warn, void *context)
{
    diversion = warn;
    diversion_context = context;
}

void warn_user(const struct shared_options *shared, const char *format, ...)
{
    if (shared->quiet)
        return;
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (diversion)
        diversion(diversion_context, message);
    else
        print_message("unspool: warning: ", message, "\n");
}

void inform_user(const struct shared_options *shared, const char *format, ...)
{
    if (shared->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_formatted("unspool: ", format, arguments, "\n");
    va_end(arguments);
}

bool set_error(unspool_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

/* FNV-1a. */
uint64_t hash_of_warning(const char *message)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char *byte = (const unsigned char *)message; *byte; byte++)
        hash = isdigit(*byte) || *byte == '.' ? hash : (hash ^ *byte) * 0x100000001b3;
    return hash;
}

int status_of_failed_write(const char *name, int cause)
{
    /* A reader such as `head` may leave once it has seen enough. */
    return cause == EPIPE ? EXIT_DONE : fail("%s: %s", name, strerror(cause));
}

int print_version(void)
{
    printf("unspool %s\n", unspool_version());
    return finish_stdout();
}
