/* Times of day and durations, as people type them. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "reading.h"

#define NANOSECONDS 1000000000
#define LAST_SECOND (INT64_MAX / NANOSECONDS - 1)

static const char *after_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Moves past a word in either case of letters, and the blanks after it. */
static bool take_word(const char **text, const char *word)
{
    size_t size = strlen(word);
    bool is_there = strncasecmp(*text, word, size) == 0 && !isalpha((unsigned char)(*text)[size]);
    *text = is_there ? after_blanks(*text + size) : *text;
    return is_there;
}

/* Digits after a point, if there is one, as nanoseconds. */
static uint64_t take_fraction(const char **text)
{
    uint64_t fraction = 0;
    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (uint64_t scale = NANOSECONDS / 10; isdigit((unsigned char)**text); ++*text, scale /= 10)
        fraction += scale * (uint64_t)(**text - '0');
    return fraction;
}

/* ---- Durations ---- */

/* In seconds, or 0 if no unit follows. */
static double take_unit(const char **text)
{
    static const struct {
        const char *names[5];
        double seconds;
    } units[] = {
        {{"s", "sec", "secs", "second", "seconds"}, 1},
        {{"m", "min", "mins", "minute", "minutes"}, 60},
        {{"h", "hr", "hrs", "hour", "hours"}, 3600},
        {{"d", "day", "days"}, 24 * 3600},
        {{"w", "week", "weeks"}, 7 * 24 * 3600},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        for (size_t k = 0; k < sizeof units->names / sizeof *units->names; k++) {
            if (units[i].names[k] && take_word(text, units[i].names[k]))
                return units[i].seconds;
        }
    }
    return 0;
}

/* Takes numbers that have units. A last one with none counts as seconds, if that is allowed. */
static bool take_duration(const char **text, bool needs_unit, double *seconds)
{
    const char *start = *text;
    for (*seconds = 0; isdigit((unsigned char)(*text)[**text == '.']);) {
        bool is_first = *text == start;
        double number = (double)strtoull(*text, (char **)text, 10);
        number += (double)take_fraction(text) / NANOSECONDS;
        *text = after_blanks(*text);
        double unit = take_unit(text);
        if (unit == 0 && (needs_unit || !is_first || **text))
            return false;
        *seconds += unit == 0 ? number : number * unit;
    }
    return *text != start;
}

bool parse_duration(const char *text, double *seconds)
{
    text = after_blanks(text);
    return take_duration(&text, false, seconds) && !*text;
}

/* ---- Times ---- */

struct typed_time {
    struct tm fields;
    uint64_t fraction;
    bool has_day;
    bool has_zone;
    long zone; /* Seconds east of UTC. */
};

/* Leaves the text and the fields as they are if it does not match. */
static bool take_fields(const char **text, const char *format, struct tm *fields)
{
    struct tm taken = *fields;
    const char *end = strptime(*text, format, &taken);
    if (end) {
        *text = end;
        *fields = taken;
    }
    return end != NULL;
}

static bool is_real_day(struct tm fields)
{
    struct tm normal = {
        .tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    timegm(&normal);
    return normal.tm_mday == fields.tm_mday;
}

static bool take_day(const char **text, struct typed_time *typed)
{
    if (take_word(text, "yesterday")) {
        typed->fields.tm_mday--;
        return true;
    }
    const char *start = *text;
    if (!take_fields(text, "%Y-%m-%d", &typed->fields))
        return take_word(text, "today");
    *text = !is_real_day(typed->fields) ? start : after_blanks(*text + (tolower(**text) == 't'));
    return true;
}

/* A day, a time of day or both, and perhaps a zone. */
static bool parse_calendar_time(const char *text, time_t now, struct typed_time *typed)
{
    *typed = (struct typed_time){0};
    struct tm *fields = &typed->fields;
    localtime_r(&now, fields);
    fields->tm_hour = fields->tm_min = fields->tm_sec = 0;
    typed->has_day = take_day(&text, typed);
    bool has_clock = take_fields(&text, "%I:%M:%S %p", fields) ||
                     take_fields(&text, "%I:%M %p", fields) ||
                     take_fields(&text, "%I %p", fields) ||
                     take_fields(&text, "%H:%M:%S", fields) || take_fields(&text, "%H:%M", fields);
    typed->fraction = has_clock ? take_fraction(&text) : 0;
    text = after_blanks(text);
    struct tm zone = {0};
    typed->has_zone =
        take_word(&text, "utc") || take_word(&text, "z") || take_fields(&text, "%z", &zone);
    typed->zone = zone.tm_gmtoff;
    return (typed->has_day || has_clock) && !*after_blanks(text);
}

/* A time before 1970 gives 1, as 0 stands for none. */
static uint64_t in_nanoseconds(int64_t seconds, uint64_t fraction)
{
    seconds = seconds < LAST_SECOND ? seconds : LAST_SECOND;
    return seconds <= 0 ? 1 : (uint64_t)seconds * NANOSECONDS + fraction;
}

static uint64_t time_after_days(const struct typed_time *typed, int days)
{
    struct tm fields = typed->fields;
    fields.tm_mday += days;
    fields.tm_isdst = -1;
    return in_nanoseconds(typed->has_zone ? timegm(&fields) - typed->zone : mktime(&fields),
                          typed->fraction);
}

/* Where a time of day with no day is sought. */
struct anchor {
    uint64_t time;
    bool looks_ahead; /* It is then the first after the anchor, and otherwise the last before it. */
};

static uint64_t nearest_time(const struct typed_time *typed, struct anchor anchor)
{
    /* Another zone's day may be up to two from ours. */
    int step = anchor.looks_ahead ? 1 : -1;
    uint64_t time = 0;
    for (int days = -2 * step, tries = 0; tries < 6; days += step, tries++) {
        time = time_after_days(typed, days);
        if (anchor.looks_ahead ? time > anchor.time : time < anchor.time)
            break;
    }
    return time;
}

/* "@SECONDS", or those alone if there are too many digits for anything else. */
static uint64_t unix_time_of(const char *text)
{
    const char *digits = text + (*text == '@');
    size_t count = strspn(digits, "0123456789");
    if (*text == '@' ? count < 1 || count > 10 : count != 10)
        return 0;
    int64_t seconds = strtoll(digits, (char **)&text, 10);
    uint64_t time = in_nanoseconds(seconds, take_fraction(&text));
    return *after_blanks(text) ? 0 : time;
}

/* "now", "10m ago", "-10m" or "10m". */
static uint64_t relative_time_of(const char *text, uint64_t now)
{
    double seconds = 0;
    text += *text == '-';
    if (!take_word(&text, "now") && !take_duration(&text, true, &seconds))
        return 0;
    take_word(&text, "ago");
    if (*text)
        return 0;
    return seconds * NANOSECONDS < (double)now ? now - (uint64_t)(seconds * NANOSECONDS) : 1;
}

/* 0 for no text. Exits if it is not a time. */
static uint64_t time_of(const struct reading *reading, const char *text, uint64_t now,
                        struct anchor anchor)
{
    if (!text)
        return 0;
    const char *start = after_blanks(text);
    uint64_t time = unix_time_of(start);
    if (time || (time = relative_time_of(start, now)))
        return time;
    struct typed_time typed;
    if (!parse_calendar_time(start, (time_t)(now / NANOSECONDS), &typed))
        exit(usage_error(reading->command,
                         "'%s' is not a time, such as 02:00, 'yesterday 23:50', "
                         "'2026-01-31 02:00:30 UTC', '10m ago' or @1769824800",
                         text));
    if (typed.has_day)
        return time_after_days(&typed, 0);
    parse_calendar_time(start, (time_t)(anchor.time / NANOSECONDS), &typed);
    return nearest_time(&typed, anchor);
}

static bool lacks_day(const char *text)
{
    struct typed_time typed;
    return text && parse_calendar_time(after_blanks(text), 0, &typed) && !typed.has_day;
}

uint64_t unix_time_now(void)
{
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    return in_nanoseconds(clock.tv_sec, (uint64_t)clock.tv_nsec);
}

/* A time with no day is the last that has passed, or else the nearest to the other end. */
void settle_times(struct reading *reading)
{
    uint64_t now = unix_time_now();
    unspool_recording_options *options = &reading->options;
    struct anchor before_now = {now, false};
    if (reading->since && lacks_day(reading->until)) {
        options->since = time_of(reading, reading->since, now, before_now);
        options->until =
            time_of(reading, reading->until, now, (struct anchor){options->since, true});
        return;
    }
    options->until = time_of(reading, reading->until, now, before_now);
    bool has_past_end = options->until && options->until < now;
    options->since = time_of(reading, reading->since, now,
                             has_past_end ? (struct anchor){options->until, false} : before_now);
}
