#include "profile/filter.h"

#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/sort.h"
#include "base/words.h"

enum {
    NANOSECOND_DIGITS = 9,
};

/* A decimal number, times ten to the power of `decimals`. */
static bool read_number(struct bytes text, unsigned decimals, uint64_t *number)
{
    struct cursor blanks = cursor_over(text), fraction = cursor_over(cursor_word(&blanks));
    struct cursor whole = cursor_over(cursor_until(&fraction, '.'));
    bool is_number =
        cursor_left(&whole) && cursor_left(&fraction) <= decimals && !cursor_word(&blanks).size;
    *number = 0;
    while (is_number && (cursor_left(&whole) || decimals--)) {
        unsigned digit = cursor_left(&whole)      ? cursor_u8(&whole)
                         : cursor_left(&fraction) ? cursor_u8(&fraction)
                                                  : '0';
        is_number = digit - '0' < 10 && !__builtin_mul_overflow(*number, 10, number) &&
                    !__builtin_add_overflow(*number, digit - '0', number);
    }
    return is_number;
}

static bool add_range(struct number_set *set, struct number_range range, unspool_error *error)
{
    return vec_push(&set->ranges, range) || us_fail_memory(error);
}

/* "1,4-7" */
static bool read_list(struct number_set *set, const char *what, const char *list,
                      unspool_error *error)
{
    for (struct cursor rest = cursor_over(bytes_of_string(list ? list : ""));
         list && (cursor_left(&rest) || !set->ranges.count);) {
        struct bytes text = cursor_until(&rest, ',');
        struct cursor item = cursor_over(text);
        struct bytes first = cursor_until(&item, '-');
        struct number_range range;
        if (!read_number(first, 0, &range.first) ||
            !read_number(first.size < text.size ? cursor_rest(&item) : first, 0, &range.last) ||
            range.first > range.last)
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                           "'%s' is not a list of %s, such as 7,10-12", list, what);
        if (!add_range(set, range, error))
            return false;
    }
    return true;
}

/* Sorts the ranges and joins those that overlap, so that no part of a span counts twice. */
static bool merge_overlaps(struct number_set *set, unspool_error *error)
{
    struct number_range *ranges = set->ranges.items;
    if (set->ranges.count < 2)
        return true;
    if (!us_sort_by_key(ranges, set->ranges.count, sizeof *ranges))
        return us_fail_memory(error);
    size_t last = 0;
    for (size_t i = 1; i < set->ranges.count; i++) {
        if (ranges[i].first <= ranges[last].last)
            ranges[last].last = MAX(ranges[last].last, ranges[i].last);
        else
            ranges[++last] = ranges[i];
    }
    set->ranges.count = last + 1;
    return true;
}

/* "1.5,2 3,", where either end may be left out. */
static bool read_times(struct number_set *set, const char *list, unspool_error *error)
{
    struct cursor rest = cursor_over(bytes_of_string(list ? list : ""));
    for (struct bytes word; (word = cursor_word(&rest)).size;) {
        struct cursor item = cursor_over(word);
        struct bytes first = cursor_until(&item, ','), last = cursor_rest(&item);
        struct number_range range = {0, UINT64_MAX};
        if ((first.size && !read_number(first, NANOSECOND_DIGITS, &range.first)) ||
            (last.size && !read_number(last, NANOSECOND_DIGITS, &range.last)) ||
            range.first > range.last)
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                           "'%s' is not a time START,END in seconds%s", list,
                           strchr(list, '%') ? "; percentages are not supported" : "");
        if (!add_range(set, range, error))
            return false;
    }
    return merge_overlaps(set, error);
}

static bool read_names(struct dict *names, const char *list, unspool_error *error)
{
    for (struct cursor rest = cursor_over(bytes_of_string(list ? list : "")); cursor_left(&rest);) {
        if (!us_dict_intern(names, cursor_until(&rest, ',')))
            return us_fail_memory(error);
    }
    return true;
}

static bool read_interval_options(struct filter *filter, const unspool_recording_options *options,
                                  unspool_error *error)
{
    bool has_bounds = options->since || options->until;
    filter->needs_intervals =
        has_bounds || options->programs || options->containers || options->units;
    filter->is_set |= filter->needs_intervals;
    if (has_bounds && options->times)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "give --time, or --since and --until");
    if (options->until && options->until <= options->since)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "--until must be later than --since");
    filter->omits_last_time = options->until != 0;
    struct number_range bounds = {options->since, options->until ? options->until : UINT64_MAX};
    return (!has_bounds || add_range(&filter->times, bounds, error)) &&
           read_names(&filter->programs, options->programs, error) &&
           read_names(&filter->containers, options->containers, error) &&
           read_names(&filter->units, options->units, error);
}

bool us_filter_init(struct filter *filter, const unspool_recording_options *options,
                    unspool_error *error)
{
    filter->is_set = options->pids || options->tids || options->cpus || options->times ||
                     options->comms || options->states;
    filter->states = options->states ? options->states : UINT64_MAX;
    return read_names(&filter->comms, options->comms, error) &&
           read_interval_options(filter, options, error) &&
           read_list(&filter->pids, "pids", options->pids, error) &&
           read_list(&filter->tids, "tids", options->tids, error) &&
           read_list(&filter->cpus, "processors", options->cpus, error) &&
           read_times(&filter->times, options->times, error);
}

static bool holds(const struct number_set *set, uint64_t number)
{
    for (size_t i = 0; i < set->ranges.count; i++) {
        if (set->ranges.items[i].first <= number && number <= set->ranges.items[i].last)
            return true;
    }
    return !set->ranges.count;
}

struct number_range us_filter_time_bounds(const struct filter *filter)
{
    const struct number_range *ranges = filter->times.ranges.items;
    size_t count = filter->times.ranges.count;
    return (struct number_range){count ? ranges[0].first : 0,
                                 count ? ranges[count - 1].last : UINT64_MAX};
}

static bool holds_time(const struct filter *filter, uint64_t time)
{
    return holds(&filter->times, time) &&
           !(filter->omits_last_time && time == us_filter_time_bounds(filter).last);
}

struct time_span us_filter_part_of_span(const struct filter *filter, const struct sample *sample)
{
    struct time_span whole = {sample->time, sample->weights[WEIGHT_OWN]}, part = {whole.end, 0};
    uint64_t start = whole.end - MIN(whole.end, whole.length);
    for (size_t i = 0; i < filter->times.ranges.count; i++) {
        struct number_range range = filter->times.ranges.items[i];
        uint64_t first = MAX(start, range.first), last = MIN(whole.end, range.last);
        if (first < last)
            part = (struct time_span){last, part.length + last - first};
    }
    return filter->times.ranges.count ? part : whole;
}

bool us_filter_passes(const struct filter *filter, const struct sample *sample,
                      const struct dict_entry *thread_name)
{
    return holds(&filter->pids, (uint32_t)sample->pid) &&
           holds(&filter->tids, (uint32_t)sample->tid) &&
           holds(&filter->cpus, (uint32_t)sample->cpu) && (filter->states >> sample->state & 1) &&
           (holds_time(filter, sample->time) ||
            (sample->is_span && us_filter_part_of_span(filter, sample).length)) &&
           (!filter->comms.newest ||
            (thread_name && us_dict_find(&filter->comms, bytes_of_string(thread_name->key))));
}

static bool is_program(const char *wanted, const char *executable)
{
    return strcmp(wanted, executable) == 0 || strcmp(wanted, us_path_base_name(executable)) == 0;
}

static bool is_container(const char *wanted, const char *id)
{
    return strncasecmp(wanted, id, strlen(wanted)) == 0;
}

static bool is_unit(const char *wanted, const char *unit)
{
    size_t size = strlen(wanted);
    return strncmp(wanted, unit, size) == 0 &&
           (!unit[size] || strcmp(unit + size, ".service") == 0);
}

static bool lists(const struct dict *wanted, bool (*matches)(const char *, const char *),
                  const char *label)
{
    for (const struct dict_entry *entry = wanted->newest; entry && *label; entry = entry->older) {
        if (entry->key_size && matches(entry->key, label))
            return true;
    }
    return !wanted->newest;
}

bool us_filter_passes_labels(const struct filter *filter, const char *executable,
                             const char *container, const char *unit)
{
    return lists(&filter->programs, is_program, executable) &&
           lists(&filter->containers, is_container, container) &&
           lists(&filter->units, is_unit, unit);
}

void us_filter_free(struct filter *filter)
{
    free(filter->pids.ranges.items);
    free(filter->tids.ranges.items);
    free(filter->cpus.ranges.items);
    free(filter->times.ranges.items);
    us_dict_free(&filter->comms);
    us_dict_free(&filter->programs);
    us_dict_free(&filter->containers);
    us_dict_free(&filter->units);
}
