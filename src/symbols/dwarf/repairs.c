/*
 * wasm-opt moves the two ends of each range one by one, and writes 0 for an end that it has lost.
 * Ranges then wrap, overlap or cover other code. The bodies of functions are known for certain, so
 * only what agrees with them is kept.
 */
#include <stdlib.h>

#include "object/wasm/wasm.h"
#include "symbols/dwarf/dwarf.h"

enum {
    LONGEST_SIZE_FIELD = 5,
};

struct change {
    uint64_t address;
    uint32_t scope;
    int32_t step; /* 1 where one of its ranges begins, and -1 where it ends. */
};

struct cover {
    int32_t open_ranges;
    uint32_t open_children, sum_of_children;
};

uint64_t us_end_of_body(const struct dwarf *dwarf, uint64_t link_address)
{
    const struct wasm_function *body = wasm_function_at(wasm_core_of(dwarf), link_address);
    return body ? body->end : 0;
}

void us_fit_spans_to_bodies(const struct dwarf *dwarf, struct span_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->spans.count; i++) {
        struct span span = list->spans.items[i];
        const struct wasm_function *body = wasm_function_at(wasm_core_of(dwarf), span.start);
        if (!body || body->start != span.start) {
            /* Other compilers begin a function at its size, or after its locals. */
            body = span.start ? wasm_function_at(wasm_core_of(dwarf), span.end - 1) : NULL;
            if (!body || body->end != span.end || span.start + LONGEST_SIZE_FIELD < body->start)
                continue;
        }
        list->spans.items[kept++] = (struct span){body->start, body->end, span.value};
    }
    list->spans.count = kept;
}

/* Goes down for as long as just one call claims the address. */
static uint32_t innermost_sound_scope(const struct cover *covers)
{
    uint32_t scope = 0;
    while (covers[scope].open_children == 1)
        scope = covers[scope].sum_of_children;
    return scope;
}

static void apply_change(struct cover *covers, struct change change, uint32_t parent)
{
    bool was_open = covers[change.scope].open_ranges;
    covers[change.scope].open_ranges += change.step;
    if (was_open == (covers[change.scope].open_ranges != 0))
        return;
    covers[parent].open_children += (uint32_t)change.step;
    covers[parent].sum_of_children += (uint32_t)change.step * change.scope;
}

bool us_keep_sound_scopes(const struct dwarf *dwarf, uint64_t link_address, const uint32_t *parents,
                          size_t scope_count, struct span_list *list)
{
    const struct wasm_function *body = wasm_function_at(wasm_core_of(dwarf), link_address);
    struct change *changes = calloc(2 * list->spans.count + 1, sizeof *changes);
    struct cover *covers = calloc(scope_count + 1, sizeof *covers);
    size_t count = 0;
    for (size_t i = 0; body && changes && i < list->spans.count; i++) {
        struct span span = list->spans.items[i];
        if (span.start < body->start || span.end > body->end)
            continue;
        changes[count++] = (struct change){span.start, span.value, 1};
        changes[count++] = (struct change){span.end, span.value, -1};
    }
    list->spans.count = 0;
    bool has_memory = changes && covers && us_sort_by_key(changes, count, sizeof *changes);
    for (size_t i = 0; has_memory && i + 1 < count; i++) {
        apply_change(covers, changes[i], parents[changes[i].scope]);
        if (changes[i].address < changes[i + 1].address)
            has_memory =
                vec_push(&list->spans, (struct span){changes[i].address, changes[i + 1].address,
                                                     innermost_sound_scope(covers)});
    }
    free(changes);
    free(covers);
    return has_memory;
}
