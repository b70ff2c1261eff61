#include "figures.h"

#include <string.h>

/* Such as "12.34%" for 1234 and two decimals. printf() would take most of a long table's time. */
static struct figure with_decimals(uint64_t digits, size_t decimals, const char *suffix)
{
    char reversed[sizeof "18446744073709551615."];
    size_t count = 0;
    for (size_t place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals)
            reversed[count++] = '.';
        reversed[count++] = (char)('0' + digits % 10);
    }
    struct figure figure;
    char *end = figure.text;
    while (count)
        *end++ = reversed[--count];
    memcpy(end, suffix, strlen(suffix) + 1);
    return figure;
}

static uint64_t rounded(double value)
{
    return value < 0x1p63 ? (uint64_t)(value + 0.5) : UINT64_MAX;
}

/* Three digits of the largest unit that fits. `names` ends with NULL. */
static struct figure scale(uint64_t weight, double step, const char *const *names)
{
    double value = (double)weight;
    size_t unit = 0;
    for (; value >= 999.5 && names[unit + 1]; unit++)
        value /= step;
    size_t decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    for (size_t i = 0; i < decimals; i++)
        value *= 10;
    return with_decimals(rounded(value), decimals, weight ? names[unit] : "");
}

struct figure format_weight(uint64_t weight, const char *unit)
{
    if (strcmp(unit, "nanoseconds") == 0)
        return scale(weight, 1000, (const char *[]){"ns", "us", "ms", "s", NULL});
    if (strcmp(unit, "bytes") == 0)
        return scale(weight, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
    return with_decimals(weight, 0, "");
}

struct figure format_share(uint64_t part, uint64_t whole)
{
    double share = whole ? 100.0 * (double)part / (double)whole : 0;
    if (part < whole && share > 99.99)
        share = 99.99;
    else if (part && whole && share < 0.01)
        share = 0.01;
    return with_decimals(rounded(100 * share), 2, "%");
}
