/* A goroutine's frames as Go's own tracebacks name them, and which of them those leave out. */
#include <unspool/symbolize.h>

#include "base/text.h"
#include "base/words.h"
#include "runtimes/go/go.h"

struct level {
    struct language_frame frame;
    const char *full_name;
    bool is_internal, is_wrapper, is_panic;
};

/* The calls that are under way at one address, innermost first. */
struct place {
    size_t count;
    struct level levels[];
};

/* ---- Names ---- */

static bool is_capital(char letter)
{
    return letter >= 'A' && letter <= 'Z';
}

/* Of package runtime, only exported functions and the exported methods of exported types show. */
static bool is_internal(const char *name)
{
    static const char *const shown[] = {"runtime.gopanic", "runtime.runFinalizers",
                                        "runtime.runCleanups"};
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        if (strcmp(name, shown[i]) == 0)
            return false;
    }
    if (!string_begins_with(name, "runtime."))
        return !strchr(name, '.');
    const char *first = name + strlen("runtime.");
    first += string_begins_with(first, "(*") ? strlen("(*") : 0;
    return !is_capital(*first) || !is_capital(strrchr(name, '.')[1]);
}

/* A generic function is compiled once for each shape of its types, which means little to users. */
static const char *shown_name(struct go_state *go, const char *name)
{
    const char *open = strchr(name, '['), *close = strrchr(name, ']');
    if (!open || !close || close < open)
        return strcmp(name, "runtime.gopanic") == 0 ? "panic" : name;
    struct text text = {0};
    text_add(&text, name, (size_t)(open - name));
    text_add_string(&text, "[...");
    text_add_string(&text, close);
    const char *kept = text.failed ? NULL : us_arena_string(&go->arena, text.data, text.size);
    us_text_free(&text);
    go->is_out_of_memory |= !kept;
    return kept ? kept : name;
}

/* The numbers change between releases, but this function has always counted as a wrapper. */
void us_go_find_wrapper_id(struct go_state *go)
{
    struct go_function function;
    for (uint64_t i = 0; i < go->table.function_count && !go->wrapper_id; i++) {
        if (us_go_function(&go->table, i, &function) &&
            strcmp(function.name, "runtime.deferreturn") == 0)
            go->wrapper_id = function.id;
    }
}

/* ---- Places ---- */

static struct level level_of(struct go_state *go, struct go_call call)
{
    return (struct level){
        {shown_name(go, call.name), call.file, call.line, .is_inlined = true},
        call.name,
        is_internal(call.name),
        go->wrapper_id && call.id == go->wrapper_id,
        strcmp(call.name, "runtime.gopanic") == 0 || strcmp(call.name, "runtime.sigpanic") == 0 ||
            strcmp(call.name, "runtime.panicwrap") == 0,
    };
}

/* NULL for code that is not in Go's table. */
static const struct place *place_at(struct go_state *go, uint64_t address)
{
    uint64_t link_address = address - go->image.load_bias;
    struct place *place = us_map_get(&go->places, link_address);
    struct go_function function;
    /* Go's linker lists the C functions that it links itself, but has no lines for them. */
    if (place || !us_go_function_at(&go->table, link_address, &function) || !function.line_values)
        return place;
    struct level levels[UNSPOOL_MAX_SOURCE_FRAMES];
    size_t count = 0;
    uint64_t call_site = link_address;
    for (bool is_inlined = true; is_inlined && count < COUNT_OF(levels);) {
        struct go_call call;
        is_inlined = us_go_call_at(go->binary, &go->table, &function, &call_site, &call);
        levels[count++] = level_of(go, call);
    }
    place = us_arena_alloc(&go->arena, sizeof *place + count * sizeof *levels);
    if (!place || !us_map_put(&go->places, link_address, place)) {
        go->is_out_of_memory = true;
        return NULL;
    }
    place->count = count;
    memcpy(place->levels, levels, count * sizeof *levels);
    return place;
}

bool us_go_is_entry(const struct go_state *go, uint64_t address)
{
    struct go_function function;
    uint64_t link_address = address - go->image.load_bias;
    return us_go_function_at(&go->table, link_address, &function) && function.start == link_address;
}

/* Go names the physical function, with the line of the statement itself. */
struct language_frame us_go_creator_at(struct go_state *go, uint64_t address)
{
    const struct place *place = address ? place_at(go, address - 1) : NULL;
    if (!place)
        return (struct language_frame){0};
    struct language_frame creator = place->levels[0].frame;
    creator.function = place->levels[place->count - 1].frame.function;
    return creator;
}

/* ---- Stacks ---- */

void us_go_add_stale_frames(struct go_state *go, struct runtime_stack *stack, uint64_t address)
{
    const struct place *place = place_at(go, address - 1);
    for (size_t i = 0; place && i < place->count; i++) {
        const struct level *level = &place->levels[i];
        add_language_frame(stack, (struct language_frame){level->full_name, level->frame.file,
                                                          level->frame.line, BEYOND_NATIVE_FRAMES,
                                                          .is_inlined = i + 1 < place->count,
                                                          .may_be_stale = true});
    }
}

static void add_frames(struct go_state *go, struct runtime_stack *stack, bool hides_internals)
{
    bool has_panicked = false;
    for (uint32_t index = 0; index < stack->native_count; index++) {
        const unspool_frame *native = &stack->native[index];
        const struct place *place =
            place_at(go, native->address - (native->kind == UNSPOOL_ADDRESS_RETURN));
        if (!place)
            continue;
        size_t first = stack->frames.count;
        for (const struct level *level = place->levels; level < place->levels + place->count;
             level++) {
            struct language_frame frame = level->frame;
            frame.native_index = index;
            frame.may_be_stale = native->method == UNSPOOL_METHOD_FRAME_POINTER;
            /* A wrapper that panics has taken the place of the function that it wraps. */
            if (!hides_internals || !(level->is_internal || (level->is_wrapper && !has_panicked)))
                add_language_frame(stack, frame);
            has_panicked = level->is_panic;
        }
        if (stack->frames.count > first)
            stack->frames.items[stack->frames.count - 1].is_inlined = false;
        us_set_native_role(stack, index, NATIVE_REPLACED);
    }
}

void us_go_name_frames(void *state, struct runtime_stack *stack, bool hides_internals)
{
    struct go_state *go = state;
    add_frames(go, stack, hides_internals);
    /* The runtime's own goroutines have nothing else. */
    if (hides_internals && !stack->frames.count)
        add_frames(go, stack, false);
    stack->is_out_of_memory |= go->is_out_of_memory;
}
