#include "profile/folded_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/posix/clock.h"
#include "base/sort.h"
#include "base/words.h"
#include "profile/folded_threads.h"

enum {
    LONGEST_LINE = 256 << 20,
    /* What tells periods, such as nanoseconds, from counts of samples. */
    SHORTEST_PERIOD = 10000,
    LONGEST_PERIOD = 100000000,
    MOST_LIKELY_SAMPLES = 10000000,
    ROUND_COUNT = 100000,
    USUAL_PERIOD = 1000000,
    FEWEST_STACKS_TO_GUESS_FROM = 20,
    FEWEST_ROUND_PERIODS = 100,
};

static const unspool_weight_type count_types[] = {{"samples", UNIT_COUNT}, {"samples", UNIT_COUNT}};
static const unspool_weight_type period_types[] = {{"weight", UNIT_COUNT}, {"samples", UNIT_COUNT}};
static const unspool_event counts = {"samples", count_types, COUNT_OF(count_types)};
static const unspool_event periods = {"weight", period_types, COUNT_OF(period_types)};

/* ---- Lines ---- */

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static struct bytes without_last_blanks(struct bytes bytes)
{
    while (bytes.size && is_blank(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

static bool refuse(const struct folded_file *file, const char *problem, unspool_error *error)
{
    if (file->seems_folded)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: line %" PRIu64 " %s", file->name,
                       file->line_number + 1, problem);
    return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: not a perf recording", file->name);
}

/* Splits off the line's last word, which must follow a blank. Returns false if it is no number. */
static bool take_weight(struct bytes *line, uint64_t *weight)
{
    size_t start = line->size;
    while (start && !is_blank(line->data[start - 1]))
        start--;
    struct cursor fraction = cursor_at(*line, start);
    struct cursor digits = cursor_over(cursor_until(&fraction, '.'));
    bool is_whole = start && cursor_left(&digits);
    for (*weight = 0; is_whole && cursor_left(&digits);) {
        unsigned digit = cursor_u8(&digits) - (unsigned)'0';
        is_whole = digit <= 9 && !__builtin_mul_overflow(*weight, 10, weight) &&
                   !__builtin_add_overflow(*weight, digit, weight);
    }
    while (is_whole && cursor_left(&fraction))
        is_whole = cursor_u8(&fraction) == '0';
    *line = without_last_blanks(bytes_slice(*line, 0, start));
    return is_whole;
}

static uint32_t frame_of(struct folded_file *file, struct bytes name)
{
    static const char kernel_mark[] = "_[k]"; /* Of stackcollapse-perf.pl --kernel. */
    bool is_marker = bytes_begin_with(name, "[cut: ") ||
                     bytes_begin_with(name, "[no user stack]") ||
                     bytes_begin_with(name, "[joined]") || bytes_begin_with(name, "[woken by ");
    bool is_kernel =
        bytes_equal(bytes_slice(name, name.size - strlen(kernel_mark), strlen(kernel_mark)),
                    bytes_of_string(kernel_mark));
    return us_name_tree_frame(&file->tree, name.size ? name : bytes_of_string("[unknown]"),
                              is_marker   ? CATEGORY_MARKER
                              : is_kernel ? CATEGORY_KERNEL
                                          : CATEGORY_USER);
}

static void add_stack(struct folded_file *file, struct bytes stack, uint64_t weight)
{
    struct model *model = &file->model;
    struct cursor names = cursor_over(stack);
    uint32_t node = NO_ID;
    do
        node = us_name_tree_child(&file->tree, node, frame_of(file, cursor_until(&names, ';')));
    while (cursor_left(&names) && !model->is_out_of_memory);
    uint32_t same = id_in_map(&file->samples_by_node, node);
    if (same != NO_ID)
        model->samples.items[same].weights[WEIGHT_OWN] += weight;
    else
        model->is_out_of_memory |=
            !put_id_in_map(&file->samples_by_node, node, model->samples.count) ||
            !vec_push(&model->samples, (struct model_sample){.weights = {weight}, .node = node});
}

static bool add_line(struct folded_file *file, struct bytes line, unspool_error *error)
{
    struct cursor text = cursor_over(line);
    cursor_skip_byte_order_mark(&text);
    line = without_last_blanks(cursor_rest(&text));
    uint64_t weight;
    if (line.size && !bytes_begin_with(line, "# ") && !bytes_equal(line, bytes_of_string("#"))) {
        file->seems_folded |= memchr(line.data, ';', line.size) != NULL;
        if (!take_weight(&line, &weight))
            return refuse(file, "does not end in a whole number, as a folded stack must", error);
        if (weight > (uint64_t)INT64_MAX - file->total)
            return refuse(file, "makes the total weight too large", error);
        file->total += weight;
        file->seems_folded = true;
        if (weight)
            add_stack(file, line, weight);
    }
    file->line_number++;
    return !file->model.is_out_of_memory || us_fail_memory(error);
}

/* Adds the lines that have ended, or at the end all of them, and keeps the rest. */
static bool add_lines(struct folded_file *file, bool is_at_end, unspool_error *error)
{
    struct text *pending = &file->line;
    /* A CR at the very end may be the first half of a CRLF. */
    size_t held = !is_at_end && pending->size && pending->data[pending->size - 1] == '\r';
    pending->size -= held;
    us_text_unify_line_ends(pending);
    pending->size += held;
    struct cursor rest = cursor_over(text_bytes(pending));
    while (cursor_left(&rest) && (is_at_end || memchr(rest.at, '\n', cursor_left(&rest)))) {
        if (!add_line(file, cursor_until(&rest, '\n'), error))
            return false;
    }
    if ((pending->size = cursor_left(&rest)))
        memmove(pending->data, rest.at, pending->size);
    return true;
}

bool us_folded_file_add(struct folded_file *file, struct bytes bytes, unspool_error *error)
{
    const char *why_not_text = file->tree.model ? NULL : us_why_not_text(bytes);
    if (why_not_text)
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s: not a perf recording, nor folded stacks: %s", file->name, why_not_text);
    file->tree.model = &file->model;
    struct cursor rest = cursor_over(bytes);
    struct bytes text = cursor_until(&rest, '\0');
    text_add(&file->line, text.data, text.size);
    if (file->line.failed)
        return us_fail_memory(error);
    bool ends_line =
        text.size && (memchr(text.data, '\n', text.size) || memchr(text.data, '\r', text.size));
    if (ends_line && !add_lines(file, false, error))
        return false;
    if (text.size < bytes.size)
        return refuse(file, "is not text", error);
    return file->line.size <= LONGEST_LINE || refuse(file, "is longer than 256 MB", error);
}

/* ---- What a sample weighs ---- */

static uint64_t common_factor(const struct model *model)
{
    uint64_t factor = 0;
    for (size_t i = 0; i < model->samples.count; i++) {
        for (uint64_t other = model->samples.items[i].weights[WEIGHT_OWN], rest; other;
             factor = other, other = rest)
            rest = factor % other;
    }
    return factor;
}

/* Many stacks are sampled just once, so a light one is taken. Returns 0 if memory ran out. */
static uint64_t guess_period(const struct model *model)
{
    size_t count = model->samples.count;
    if (count < FEWEST_STACKS_TO_GUESS_FROM)
        return USUAL_PERIOD;
    uint64_t *weights = calloc(count, sizeof *weights);
    for (size_t i = 0; weights && i < count; i++)
        weights[i] = model->samples.items[i].weights[WEIGHT_OWN];
    uint64_t period =
        weights && us_sort_by_key(weights, count, sizeof *weights) ? weights[count / 4] : 0;
    free(weights);
    return period;
}

/* Such as 1,001,001 ns, for 999 Hz. A rounder number could as well be a count. */
static bool is_timers_period(uint64_t weight)
{
    return weight > ROUND_COUNT && weight % ROUND_COUNT && weight < SECOND &&
           SECOND / (SECOND / weight) == weight;
}

/* The counts of a few stacks may share a factor of their own, so the usual rates are tried. */
static uint64_t without_chance_factor(const struct model *model, uint64_t factor)
{
    static const uint64_t usual_periods[] = {SECOND / 999, SECOND / 997, SECOND / 99};
    if (model->samples.count >= FEWEST_STACKS_TO_GUESS_FROM)
        return factor;
    for (size_t i = 0; i < COUNT_OF(usual_periods); i++) {
        if (factor % usual_periods[i] == 0)
            return usual_periods[i];
    }
    return factor;
}

/* Typed numbers, such as 6000000 and 4000000, share a large factor that is no period. */
static bool are_round_counts(const struct folded_file *file, uint64_t factor)
{
    return !file->has_threads && factor && factor % ROUND_COUNT == 0 &&
           file->total / factor < FEWEST_ROUND_PERIODS;
}

/* Returns false if memory ran out. */
static bool count_samples(struct folded_file *file)
{
    struct model *model = &file->model;
    uint64_t factor = without_chance_factor(model, common_factor(model));
    bool may_be_counts = (file->total < MOST_LIKELY_SAMPLES && !is_timers_period(factor)) ||
                         are_round_counts(file, factor);
    bool is_period = factor >= SHORTEST_PERIOD && factor < LONGEST_PERIOD;
    file->period = may_be_counts ? 1 : is_period ? factor : guess_period(model);
    if (!file->period)
        return false;
    file->is_period_guessed = !may_be_counts && !is_period;
    model->event = may_be_counts ? &counts : &periods;
    for (size_t i = 0; i < model->samples.count; i++) {
        uint64_t *weights = model->samples.items[i].weights;
        weights[WEIGHT_COUNT] = MAX(weights[WEIGHT_OWN] / file->period, 1);
        model->sample_count += weights[WEIGHT_COUNT];
    }
    return true;
}

/* ---- The end ---- */

static void end_reading(struct folded_file *file)
{
    us_name_tree_free(&file->tree);
    us_map_free(&file->samples_by_node);
    us_text_free(&file->line);
}

bool us_folded_file_finish(struct folded_file *file, unspool_error *error)
{
    struct model *model = &file->model;
    if (!add_lines(file, true, error))
        return false;
    if (!model->samples.count)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", file->name,
                       file->seems_folded ? "its stacks have no weight" : "not a perf recording");
    us_name_tree_add_thread(&file->tree);
    end_reading(file);
    file->has_threads = us_roots_are_threads(model);
    return (!model->is_out_of_memory && count_samples(file) &&
            (!file->has_threads || us_take_roots_as_threads(model))) ||
           us_fail_memory(error);
}

void us_folded_file_free(struct folded_file *file)
{
    end_reading(file);
    us_model_clear(&file->model);
}
