#include "profile/shaping/verdicts.h"

#include <stdlib.h>

#include "profile/shaping/short_names.h"

struct trial {
    struct matcher matcher;
    bool has_matched;
};

static size_t trial_count(const struct judge *judge)
{
    return judge->trials ? judge->shape->focus.count + judge->shape->hide.count : 0;
}

bool us_judge_init(struct judge *judge, const unspool_shape *shape, const struct model *model)
{
    size_t focus_count = shape->focus.count;
    *judge = (struct judge){
        .shape = shape,
        .model = model,
        .verdicts = calloc(model->strings.count + 1, sizeof(struct verdict)),
        .trials = calloc(focus_count + shape->hide.count + 1, sizeof(struct trial)),
    };
    for (size_t i = 0; i < trial_count(judge); i++)
        judge->trials[i].matcher.pattern =
            i < focus_count ? &shape->focus.items[i] : &shape->hide.items[i - focus_count];
    return judge->verdicts && judge->trials;
}

void us_judge_free(struct judge *judge)
{
    for (size_t i = 0; i < trial_count(judge); i++)
        us_matcher_free(&judge->trials[i].matcher);
    free(judge->trials);
    free(judge->verdicts);
    us_dict_free(&judge->identities);
    us_text_free(&judge->shown);
}

const char *us_shown_name(struct judge *judge, uint32_t name)
{
    if (!(judge->shape->flags & UNSPOOL_SHAPE_SHORT_NAMES))
        return judge->model->strings.items[name];
    judge->shown.size = 0;
    us_add_short_name(&judge->shown, judge->model->strings.items[name]);
    const char *shown = us_text_string(&judge->shown);
    judge->is_out_of_memory |= judge->shown.failed;
    return shown;
}

struct verdict us_verdict_on(struct judge *judge, uint32_t name)
{
    struct verdict *verdict = &judge->verdicts[name];
    if (verdict->identity)
        return *verdict;
    const char *whole = judge->model->strings.items[name], *shown = us_shown_name(judge, name);
    bool is_shortened = strcmp(whole, shown) != 0;
    for (size_t i = 0; i < trial_count(judge); i++) {
        struct trial *trial = &judge->trials[i];
        if (us_matcher_finds(&trial->matcher, whole) ||
            (is_shortened && us_matcher_finds(&trial->matcher, shown))) {
            trial->has_matched = true;
            *(i < judge->shape->focus.count ? &verdict->is_focused : &verdict->is_hidden) = true;
        }
        judge->is_out_of_memory |= trial->matcher.is_out_of_memory;
    }
    verdict->identity = name + 1;
    if (judge->shape->flags & UNSPOOL_SHAPE_SHORT_NAMES) {
        struct dict_entry *first = us_dict_intern(&judge->identities, bytes_of_string(shown));
        judge->is_out_of_memory |= !first;
        if (first && !first->value.number)
            first->value.number = verdict->identity;
        if (first)
            verdict->identity = (uint32_t)first->value.number;
    }
    return *verdict;
}

void us_warn_of_idle_patterns(const struct judge *judge, const struct warner *warner,
                              const char *source_name)
{
    for (size_t i = 0; i < trial_count(judge); i++) {
        if (!judge->trials[i].has_matched)
            us_warn(warner, "%s: no frame matches --%s '%.200s'", source_name,
                    i < judge->shape->focus.count ? "focus" : "hide",
                    judge->trials[i].matcher.pattern->text);
    }
}
