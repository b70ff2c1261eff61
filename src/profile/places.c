#include "profile/places.h"

#include "jit/code.h"

struct place *us_place_in(const struct region *region, uint64_t runtime_address,
                          enum place_kind kind, struct arena *arena)
{
    struct binary *binary = (struct binary *)region->tag;
    struct place wanted = {
        .binary = binary,
        .code = region->code,
        .file_offset = binary->kind == BINARY_FILE || region->code
                           ? runtime_address - region->file_bias
                       : binary->kind == BINARY_ANONYMOUS ? 0
                                                          : runtime_address,
        .link_address = runtime_address - region->load_bias,
        .kind = (uint8_t)kind,
        .is_in_module = region->module != NULL,
    };
    uint64_t key = wanted.file_offset * PLACE_KINDS + kind;

    pthread_mutex_lock(&binary->lock);
    struct place *place = us_map_get(&binary->places, key);
    if (!place) {
        place = us_arena_copy(arena, &wanted, sizeof wanted);
        if (place && !us_map_put(&binary->places, key, place))
            place = NULL;
    }
    pthread_mutex_unlock(&binary->lock);
    return place;
}

static void name_in_module(const struct place *place, unspool_inlining inlining, bool wants_lines,
                           struct place_names *names)
{
    bool wants_inlines = inlining == UNSPOOL_INLINE_UNWOUND
                             ? place->kind <= PLACE_UNWOUND_RETURN
                             : inlining == UNSPOOL_INLINE_ALWAYS && place->kind != PLACE_LONE_PC;
    unsigned want = UNSPOOL_WANT_SYMBOL | (wants_lines ? UNSPOOL_WANT_LINES : 0U) |
                    (wants_inlines ? UNSPOOL_WANT_FUNCTIONS : 0U);
    unspool_source_info info;
    unspool_symbolize(place->binary->symbolizer, place->link_address - place_is_return(place), want,
                      names->frames, COUNT_OF(names->frames), &info);
    names->frame_count = MAX(info.frame_count, 1);
    names->symbol = info.symbol;
    names->symbol_offset = place->link_address - info.symbol_address;
}

void us_name_place(const struct place *place, struct kernel *kernel, unspool_inlining inlining,
                   bool wants_lines, struct place_names *names)
{
    names->symbol = NULL;
    names->frame_count = 1;
    names->frames[0] = (unspool_source_frame){0};
    if (place->is_in_module) {
        name_in_module(place, inlining, wants_lines, names);
    } else if (place->code) {
        unspool_code_line source =
            us_code_source(place->code, place->link_address - place_is_return(place));
        names->frames[0] = (unspool_source_frame){.file = source.file, .line = source.line};
        names->symbol = *source.function ? source.function : NULL;
        names->symbol_offset = place->link_address - place->code->start;
    } else if (place->binary && place->binary->kind >= BINARY_KERNEL) {
        uint64_t start = 0;
        names->symbol = us_kernel_function(kernel, place->binary, place->file_offset,
                                           place_is_return(place), &start);
        names->symbol_offset = place->file_offset - start;
    }
    if (names->symbol)
        names->frames[names->frame_count - 1].function = names->symbol;
}
