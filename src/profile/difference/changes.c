/* Each function's weights in both profiles, the verdict on them, and who is to blame. */
#include <stdlib.h>

#include "profile/difference/noise.h"

/* Of the highest squared score: a function this close to it explains the growth as well. */
#define NEARLY_AS_SURE 0.9

struct tally {
    struct amounts self, total;
    double depth;     /* The sum of its outermost nodes' depths, each times its new weight. */
    size_t recursion; /* While the tree is walked: how many times it is on the path. */
};

struct branch {
    struct amounts amounts; /* With its descendants'. */
    uint32_t first_child, next_sibling;
};

static void link_branches(const struct difference *difference, struct branch *branches)
{
    const struct model *model = &difference->model;
    for (size_t i = 0; i < model->nodes.count; i++)
        branches[i] = (struct branch){difference->stacks[i], NO_ID, NO_ID};
    for (uint32_t i = (uint32_t)model->nodes.count; i--;) {
        uint32_t parent = model->nodes.items[i].parent;
        if (parent != NO_ID) {
            add_amounts(&branches[parent].amounts, &branches[i].amounts);
            branches[i].next_sibling = branches[parent].first_child;
            branches[parent].first_child = i;
        }
    }
}

/* In a recursion only the outermost node counts. A stack may be too deep to recurse over. */
static void tally_tree(const struct difference *difference, const struct branch *branches,
                       uint32_t root, struct tally *tallies)
{
    const struct model_node *nodes = difference->model.nodes.items;
    for (uint32_t node = root, depth = 0; node != NO_ID;) {
        struct tally *tally = &tallies[nodes[node].frame];
        add_amounts(&tally->self, &difference->stacks[node]);
        if (!tally->recursion++) {
            add_amounts(&tally->total, &branches[node].amounts);
            tally->depth += depth * (double)branches[node].amounts.weights[SIDE_NEW];
        }
        uint32_t next = branches[node].first_child;
        for (depth++; next == NO_ID && node != NO_ID; node = nodes[node].parent, depth--) {
            tallies[nodes[node].frame].recursion--;
            next = branches[node].next_sibling;
        }
        node = next;
    }
}

/* By function. NULL if memory ran out. */
static struct tally *tally_functions(const struct difference *difference)
{
    const struct model *model = &difference->model;
    struct branch *branches = calloc(model->nodes.count + 1, sizeof *branches);
    struct tally *tallies = branches ? calloc(model->functions.count + 1, sizeof *tallies) : NULL;
    if (tallies)
        link_branches(difference, branches);
    for (uint32_t i = 0; tallies && i < model->nodes.count; i++) {
        if (model->nodes.items[i].parent == NO_ID)
            tally_tree(difference, branches, i, tallies);
    }
    free(branches);
    return tallies;
}

/* ---- Verdicts ---- */

struct finding {
    unspool_change shown;
    double size, score, depth;
    bool is_regression, is_nearly_all;
};

static struct finding judge(const struct noise *noise, struct change_rules rules,
                            const struct tally *tally)
{
    const struct amounts *total = &tally->total;
    double change = change_in(total);
    double own_change = us_change_beyond_drift(noise, total);
    unspool_verdict verdict = us_verdict_on_total(noise, total);
    return (struct finding){
        .shown = {.old_self = tally->self.weights[SIDE_OLD],
                  .new_self = tally->self.weights[SIDE_NEW],
                  .old_total = total->weights[SIDE_OLD],
                  .new_total = total->weights[SIDE_NEW],
                  .verdict = verdict},
        .size = change < 0 ? -change : change,
        .score = us_squared_score(noise, total, change),
        .depth = tally->depth / (double)MAX(total->weights[SIDE_NEW], 1),
        .is_regression =
            verdict == UNSPOOL_VERDICT_REAL &&
            100 * own_change > rules.tolerated_percent * (double)noise->whole.weights[SIDE_OLD],
        .is_nearly_all = us_is_nearly_all(noise, total),
    };
}

/* If one function holds most stacks, its own change sets the pace, which is then no excuse. */
static void overrule_drift(struct finding *findings, size_t count)
{
    double most_real = 0;
    for (size_t i = 0; i < count; i++) {
        if (findings[i].shown.verdict == UNSPOOL_VERDICT_REAL)
            most_real = MAX(most_real, findings[i].size);
    }
    for (size_t i = 0; i < count; i++) {
        if (findings[i].is_nearly_all && findings[i].shown.verdict == UNSPOOL_VERDICT_DRIFT &&
            findings[i].size < 2 * most_real)
            findings[i].shown.verdict = UNSPOOL_VERDICT_REAL;
    }
}

/* ---- Order ---- */

static int compare_falling(double first, double second)
{
    return (first < second) - (first > second);
}

/* A score is highest where the growth is most concentrated: not in `main`, nor a shared helper. */
static int compare_findings(const void *a, const void *b)
{
    const struct finding *first = a, *second = b;
    int order = second->is_regression - first->is_regression;
    if (!order && first->is_regression)
        order = compare_falling(first->score, second->score);
    order = order ? order : compare_falling(first->size, second->size);
    order = order ? order : compare_falling(first->depth, second->depth);
    return order ? order : strcmp(first->shown.name, second->shown.name);
}

/* By chance, a function may score a little less than a thin wrapper around it. */
static void put_culprit_first(struct finding *regressions, size_t count)
{
    size_t culprit = 0;
    for (size_t i = 1; i < count && regressions[i].score >= NEARLY_AS_SURE * regressions->score;
         i++) {
        if (regressions[i].depth > regressions[culprit].depth)
            culprit = i;
    }
    struct finding found = regressions[culprit];
    memmove(regressions + 1, regressions, culprit * sizeof found);
    *regressions = found;
}

/* Returns how many there are. A marker, such as that of a cut stack, is no function to blame. */
static size_t list_findings(const struct model *model, const struct tally *tallies,
                            const struct noise *noise, struct change_rules rules,
                            struct finding *findings)
{
    size_t count = 0;
    for (size_t i = 0; i < model->functions.count; i++) {
        if (!tallies[i].total.weights[SIDE_NEW] && !tallies[i].total.weights[SIDE_OLD])
            continue;
        struct finding *finding = &findings[count++];
        *finding = judge(noise, rules, &tallies[i]);
        finding->shown.name = model->strings.items[model->functions.items[i].name];
        finding->is_regression &= model->functions.items[i].category != CATEGORY_MARKER;
    }
    overrule_drift(findings, count);
    qsort(findings, count, sizeof *findings, compare_findings);
    return count;
}

bool us_list_changes(struct difference *difference, struct change_rules rules)
{
    const struct model *model = &difference->model;
    struct noise noise = {.allows_drift = rules.allows_drift};
    struct tally *tallies = tally_functions(difference);
    struct finding *findings = calloc(model->functions.count + 1, sizeof *findings);
    bool is_done = tallies && findings &&
                   vec_reserve(&difference->changes, model->functions.count) &&
                   us_measure_noise(&noise, difference->stacks, model->nodes.count);
    if (is_done) {
        for (size_t i = 0; i < model->functions.count; i++)
            noise.sum_of_totals += sum_of_sides(&tallies[i].total);
        size_t count = list_findings(model, tallies, &noise, rules, findings);
        unspool_difference *shown = &difference->shown;
        shown->old_total = noise.whole.weights[SIDE_OLD];
        shown->new_total = noise.whole.weights[SIDE_NEW];
        while (findings[shown->regression_count].is_regression)
            shown->regression_count++;
        put_culprit_first(findings, shown->regression_count);
        for (size_t i = 0; i < count; i++)
            difference->changes.items[difference->changes.count++] = findings[i].shown;
    }
    free(findings);
    free(tallies);
    return is_done;
}
