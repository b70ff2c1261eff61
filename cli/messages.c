#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "cli.h"

int fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("unspool: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return EXIT_FAILED;
}

int usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "unspool %s: ", command->name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "; see 'unspool %s --help'\n", command->name);
    va_end(arguments);
    return EXIT_USAGE;
}

void print_warning(void *context, const char *message)
{
    const struct shared_options *shared = context;
    if (!shared->quiet)
        fprintf(stderr, "unspool: warning: %s\n", message);
}

void warn_user(const struct shared_options *shared, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (shared->quiet)
        return;
    fputs("unspool: warning: ", stderr);
    write_utf8_text(stderr, message);
    fputc('\n', stderr);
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
