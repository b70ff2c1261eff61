#include "profile/public_profile.h"

#include <stdlib.h>

/* ---- Order. Ties go by name, so that it does not depend on the order of the samples. ---- */

static int compare_falling(uint64_t first, uint64_t second)
{
    return (first < second) - (first > second);
}

static int compare_strings(const char *first, const char *second)
{
    return first == second ? 0 : strcmp(first ? first : "", second ? second : "");
}

static int compare_names(const unspool_function *first, const unspool_function *second)
{
    int order = compare_strings(first->name, second->name);
    order = order ? order : compare_strings(first->module, second->module);
    order = order ? order : compare_strings(first->file, second->file);
    order = order ? order : compare_falling(second->line, first->line);
    order = order ? order : compare_strings(first->program, second->program);
    order = order ? order : compare_strings(first->thread_name, second->thread_name);
    order = order ? order : compare_falling((uint32_t)second->pid, (uint32_t)first->pid);
    return order ? order : compare_falling((uint32_t)second->tid, (uint32_t)first->tid);
}

static int compare_functions(const void *a, const void *b)
{
    const unspool_function *first = &(*(struct function *const *)a)->shown,
                           *second = &(*(struct function *const *)b)->shown;
    int order = compare_falling(first->self, second->self);
    order = order ? order : compare_falling(first->total, second->total);
    return order ? order : compare_names(first, second);
}

static int compare_by_callee(const void *a, const void *b)
{
    const unspool_call *first = a, *second = b;
    int order = compare_falling((uintptr_t)first->callee, (uintptr_t)second->callee);
    order = order ? order : compare_falling(first->weight, second->weight);
    return order ? order : compare_names(first->caller, second->caller);
}

static int compare_by_caller(const void *a, const void *b)
{
    const unspool_call *first = a, *second = b;
    int order = compare_falling((uintptr_t)first->caller, (uintptr_t)second->caller);
    order = order ? order : compare_falling(first->weight, second->weight);
    return order ? order : compare_names(first->callee, second->callee);
}

static void extend(struct calls *calls, const unspool_call *call)
{
    if (!calls->count++)
        calls->first = call;
}

/* Returns false if memory ran out. */
static bool list_calls(struct profile *profile, const struct dict *calls)
{
    size_t count = 0;
    profile->by_callee = calloc(calls->by_hash.count + 1, sizeof(unspool_call));
    profile->by_caller = calloc(calls->by_hash.count + 1, sizeof(unspool_call));
    if (!profile->by_callee || !profile->by_caller)
        return false;
    for (const struct dict_entry *entry = calls->newest; entry; entry = entry->older, count++)
        profile->by_callee[count] = profile->by_caller[count] =
            ((const struct call *)entry->value.pointer)->shown;
    qsort(profile->by_callee, count, sizeof(unspool_call), compare_by_callee);
    qsort(profile->by_caller, count, sizeof(unspool_call), compare_by_caller);
    for (size_t i = 0; i < count; i++) {
        extend(&((struct function *)profile->by_callee[i].callee)->callers, &profile->by_callee[i]);
        extend(&((struct function *)profile->by_caller[i].caller)->callees, &profile->by_caller[i]);
    }
    return true;
}

bool us_put_profile_in_order(struct profile *profile, const struct dict *calls)
{
    if (profile->functions.count)
        qsort(profile->functions.items, profile->functions.count, sizeof(struct function *),
              compare_functions);
    return list_calls(profile, calls);
}

/* ---- The public interface ---- */

const unspool_function *unspool_profile_function_at(const unspool_profile *shown, size_t index)
{
    const struct profile *profile = (const struct profile *)shown;
    return index < profile->functions.count ? &profile->functions.items[index]->shown : NULL;
}

const unspool_call *unspool_function_caller_at(const unspool_function *function, size_t index)
{
    const struct calls *callers = &((const struct function *)function)->callers;
    return index < callers->count ? &callers->first[index] : NULL;
}

const unspool_call *unspool_function_callee_at(const unspool_function *function, size_t index)
{
    const struct calls *callees = &((const struct function *)function)->callees;
    return index < callees->count ? &callees->first[index] : NULL;
}

void unspool_profile_free(unspool_profile *shown)
{
    struct profile *profile = (struct profile *)shown;
    if (!profile)
        return;
    free(profile->functions.items);
    free(profile->by_callee);
    free(profile->by_caller);
    us_arena_free(&profile->arena);
    free(profile);
}
