#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/spare_heap.h"
#include "base/text.h"

const char *unspool_version(void)
{
    return UNSPOOL_VERSION;
}

/* Messages quote paths and names, which must not break the line or drive a terminal. */
static void format_line(char *line, size_t capacity, const char *format, va_list arguments)
{
    (void)vsnprintf(line, capacity, format, arguments);
    us_make_printable(line, strlen(line));
}

bool us_fail(unspool_error *error, unspool_status status, const char *format, ...)
{
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        error->status = status;
        format_line(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return false;
}

bool us_fail_errno(unspool_error *error, const char *path)
{
    unspool_status status = errno == ENOENT || errno == ENOTDIR ? UNSPOOL_ERROR_NO_FILE
                            : errno == ENOMEM                   ? UNSPOOL_ERROR_NO_MEMORY
                                                                : UNSPOOL_ERROR_IO;
    /* strerror() may allocate, and take the locale's lock. */
    return us_fail(error, status, "%s: %s", path,
                   us_spare_heap_is_in_use() ? "it cannot be reached" : strerror(errno));
}

const char us_out_of_memory[] = "out of memory";

bool us_fail_to_parse(unspool_error *error, const char *path, const char *cause)
{
    return us_fail(error,
                   cause == us_out_of_memory ? UNSPOOL_ERROR_NO_MEMORY : UNSPOOL_ERROR_FORMAT,
                   "%s: %s", path, cause);
}

void us_warn(const struct warner *warner, const char *format, ...)
{
    if (!warner->warn)
        return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    format_line(line, sizeof line, format, arguments);
    va_end(arguments);
    warner->warn(warner->context, line);
}

bool us_read_options(void *ours, size_t our_size, const void *theirs, unspool_error *error)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return true;
    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof their_size)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a struct's size field was not set");
    for (size_t i = our_size; i < their_size; i++) {
        if (((const uint8_t *)theirs)[i])
            return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                           "an option is newer than libunspool " UNSPOOL_VERSION);
    }
    memcpy(ours, theirs, MIN(our_size, their_size));
    return true;
}

bool us_check_flags(uint64_t flags, uint64_t highest, unspool_error *error)
{
    return flags < 2 * highest ||
           us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "a flag is newer than this library");
}

void us_write_sized(void *theirs, const void *ours, size_t our_size)
{
    size_t their_size = *(size_t *)theirs;
    if (their_size < sizeof their_size)
        return;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, MIN(our_size, their_size));
    *(size_t *)theirs = their_size;
}
