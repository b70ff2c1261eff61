#include <stdlib.h>
#include <unistd.h>

#include "diff.h"
#include "tables/table.h"

#define SMALLEST_NOISE_SHOWN 0.5 /* Percent of the old total. */

enum {
    MOST_REGRESSIONS_NAMED = 3,
};

static uint64_t distance(uint64_t before, uint64_t after)
{
    return before < after ? after - before : before - after;
}

static const char *sign_of(uint64_t before, uint64_t after)
{
    return before < after ? "+" : before > after ? "-" : "";
}

static double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Of the old profile's total. */
static struct figure format_percent(const unspool_difference *difference, uint64_t before,
                                    uint64_t after)
{
    struct figure figure = {"new"};
    if (difference->old_total)
        snprintf(figure.text, sizeof figure.text, "%s%.2f%%", sign_of(before, after),
                 percent_of(distance(before, after), difference->old_total));
    return figure;
}

static void add_change_cell(struct table *table, uint64_t before, uint64_t after, const char *unit)
{
    add_cell(table, "%s%s", sign_of(before, after),
             format_weight(distance(before, after), unit).text);
}

static void add_row(struct table *table, const unspool_difference *difference,
                    const unspool_change *change, bool is_regression)
{
    uint64_t before = change->old_total, after = change->new_total;
    add_change_cell(table, before, after, difference->unit);
    add_cell(table, "%s", format_percent(difference, before, after).text);
    add_cell(table, "%+.2f",
             percent_of(after, difference->new_total) - percent_of(before, difference->old_total));
    add_cell(table, "%s", format_weight(before, difference->unit).text);
    add_cell(table, "%s", format_weight(after, difference->unit).text);
    add_cell(table, "%s", format_share(before, difference->old_total).text);
    add_cell(table, "%s", format_share(after, difference->new_total).text);
    add_change_cell(table, change->old_self, change->new_self, difference->unit);
    add_cell(table, "%s",
             is_regression                              ? "FAILED"
             : change->verdict == UNSPOOL_VERDICT_NOISE ? "noise"
             : change->verdict == UNSPOOL_VERDICT_DRIFT ? "drift"
             : before < after                           ? "grew"
                                                        : "shrank");
    add_cell(table, "%s", change->name);
}

static bool is_worth_showing(const unspool_difference *difference, const unspool_change *change)
{
    uint64_t total = change->old_total > change->new_total ? change->old_total : change->new_total;
    uint64_t whole = difference->old_total ? difference->old_total : difference->new_total;
    return change->verdict == UNSPOOL_VERDICT_REAL ||
           percent_of(total, whole) >= SMALLEST_NOISE_SHOWN;
}

int print_changes(const unspool_difference *difference, bool has_gate)
{
    struct table table = {0};
    add_column(&table, "Change", COLUMN_FIGURE);
    add_column(&table, "Percent", COLUMN_FIGURE);
    add_column(&table, "Share", COLUMN_FIGURE);
    add_column(&table, "Old", COLUMN_SPARE_FIGURE);
    add_column(&table, "New", COLUMN_SPARE_FIGURE);
    add_column(&table, "Old%", COLUMN_SPARE_FIGURE);
    add_column(&table, "New%", COLUMN_SPARE_FIGURE);
    add_column(&table, "Self", COLUMN_SPARE_FIGURE);
    add_column(&table, "Verdict", COLUMN_FIGURE);
    add_column(&table, "Function", COLUMN_NAME);

    struct terminal_size terminal = size_of_terminal(STDOUT_FILENO);
    size_t room = terminal.height ? room_for_rows(terminal) : SIZE_MAX;
    size_t left_out = 0;
    const unspool_change *change;
    for (size_t i = 0; (change = unspool_difference_change_at(difference, i)); i++) {
        if (is_worth_showing(difference, change) && count_rows(&table) < room)
            add_row(&table, difference, change, has_gate && i < difference->regression_count);
        else
            left_out += is_worth_showing(difference, change);
    }

    print_line(stdout, terminal.width, "%s: %s to %s (%s)", difference->event,
               format_weight(difference->old_total, difference->unit).text,
               format_weight(difference->new_total, difference->unit).text,
               format_percent(difference, difference->old_total, difference->new_total).text);
    if (!print_table(&table, stdout, terminal.width))
        return EXIT_FAILED;
    if (left_out)
        print_line(stdout, terminal.width, "%zu more; a pipe gets them all", left_out);
    return finish_stdout();
}

/* A gate that lets a larger growth pass says why. */
static void explain_pass(const unspool_difference *difference, double tolerated_percent,
                         const struct shared_options *shared)
{
    const unspool_change *change;
    for (size_t i = 0; (change = unspool_difference_change_at(difference, i)); i++) {
        /* A marker, such as that of a cut stack, passes however it has grown. */
        bool may_be_marker = *change->name == '[' && change->verdict == UNSPOOL_VERDICT_REAL;
        if (may_be_marker || change->new_total <= change->old_total ||
            percent_of(change->new_total - change->old_total, difference->old_total) <=
                tolerated_percent)
            continue;
        warn_user(shared, "%.200s grew by %.1f%% of the old total, but %s", change->name,
                  percent_of(change->new_total - change->old_total, difference->old_total),
                  change->verdict == UNSPOOL_VERDICT_NOISE
                      ? "sampling could explain that; record for longer, or with a higher -F"
                      : "the rest grew too, as it would on a slower machine");
        return;
    }
}

int report_regressions(const unspool_difference *difference, double tolerated_percent,
                       const struct shared_options *shared)
{
    size_t count = difference->regression_count;
    if (!count) {
        explain_pass(difference, tolerated_percent, shared);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < count && i < MOST_REGRESSIONS_NAMED; i++) {
        const unspool_change *change = unspool_difference_change_at(difference, i);
        fail("%s %.500s, from %s to %s (%s of the old total)",
             i ? "so did" : "regressed:", change->name,
             format_weight(change->old_total, difference->unit).text,
             format_weight(change->new_total, difference->unit).text,
             format_percent(difference, change->old_total, change->new_total).text);
    }
    if (count > MOST_REGRESSIONS_NAMED)
        fail("and %zu more, which the table marks", count - MOST_REGRESSIONS_NAMED);
    return EXIT_REGRESSED;
}
