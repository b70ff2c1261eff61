/* Putting the report's lines together, with neither the heap nor stdio. */
#include <unspool/text.h>

#include "crash/crash.h"

static void flush(struct crash_report *report)
{
    size_t size = report->line_size;
    report->line_size = 0;
    report->has_lost_output = report->has_lost_output || !us_crash_write(report->line, size);
}

static bool append(void *context, const void *data, size_t size)
{
    struct crash_report *report = context;
    for (size_t i = 0; i < size; i++) {
        if (report->line_size == sizeof report->line)
            flush(report);
        report->line[report->line_size++] = ((const char *)data)[i];
    }
    return true;
}

void us_crash_add(struct crash_report *report, const char *text)
{
    unspool_write_escaped(text, UNSPOOL_ESCAPE_CONTROLS, append, report);
}

static void add_number(struct crash_report *report, uint64_t value, unsigned base,
                       size_t fewest_digits)
{
    char digits[sizeof "18446744073709551615"];
    size_t count = 0;
    for (; value || count < fewest_digits; value /= base)
        digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    append(report, digits + sizeof digits - count, count);
}

void us_crash_add_decimal(struct crash_report *report, uint64_t value)
{
    add_number(report, value, 10, 1);
}

void us_crash_add_hex(struct crash_report *report, uint64_t value, size_t fewest_digits)
{
    add_number(report, value, 16, fewest_digits);
}

void us_crash_end_line(struct crash_report *report)
{
    append(report, "\n", 1);
    flush(report);
}
