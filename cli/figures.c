#include "figures.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Three digits of the largest unit that fits. `names` ends with NULL. */
static struct figure scale(uint64_t weight, double step, const char *const *names)
{
    double value = (double)weight;
    size_t unit = 0;
    for (; value >= 999.5 && names[unit + 1]; unit++)
        value /= step;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f%s", decimals, value, weight ? names[unit] : "");
    return figure;
}

struct figure format_weight(uint64_t weight, const char *unit)
{
    if (strcmp(unit, "nanoseconds") == 0)
        return scale(weight, 1000, (const char *[]){"ns", "us", "ms", "s", NULL});
    if (strcmp(unit, "bytes") == 0)
        return scale(weight, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%" PRIu64, weight);
    return figure;
}

struct figure format_share(uint64_t part, uint64_t whole)
{
    double share = whole ? 100.0 * (double)part / (double)whole : 0;
    if (part < whole && share > 99.99)
        share = 99.99;
    else if (part && whole && share < 0.01)
        share = 0.01;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.2f%%", share);
    return figure;
}
