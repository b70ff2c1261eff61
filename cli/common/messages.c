#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "cli.h"

enum {
    LONGEST_MESSAGE = 4096,
};

static unspool_warn_fn *diversion;
static void *diversion_context;

/* Messages quote the user's words and paths, which must not drive a terminal. */
__attribute__((format(printf, 1, 0))) static void print_message(const char *format,
                                                                va_list arguments)
{
    char message[LONGEST_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);
    write_utf8_text(stderr, message);
}

int fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("unspool: ", stderr);
    print_message(format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return EXIT_FAILED;
}

int usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "unspool %s: ", command->name);
    print_message(format, arguments);
    fprintf(stderr, "; see 'unspool %s --help'\n", command->name);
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
    if (diversion) {
        diversion(diversion_context, message);
        return;
    }
    flockfile(stderr);
    fputs("unspool: warning: ", stderr);
    write_utf8_text(stderr, message);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void inform_user(const struct shared_options *shared, const char *format, ...)
{
    if (shared->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    fputs("unspool: ", stderr);
    print_message(format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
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

int finish_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_DONE;
    /* A reader such as `head` may leave once it has seen enough. */
    return errno == EPIPE ? EXIT_DONE : fail("standard output: %s", strerror(errno));
}

int print_version(void)
{
    printf("unspool %s\n", unspool_version());
    return finish_stdout();
}
