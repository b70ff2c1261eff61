/*
 * Running a pattern. Each set of steps that a name leads to is a state, which remembers where each
 * ASCII character leads next. So most characters cost one lookup, however large the pattern is.
 */
#include <stdlib.h>

#include "profile/shaping/pattern.h"

enum {
    MOST_BYTES_OF_STATES = 8 << 20,
    STEPS_IN_WORD = 64,
};

/* A state's key. It is stored only up to the last word of `waiting` that the pattern needs. */
struct position {
    uint32_t is_at_start, follows_word;
    uint64_t waiting[MOST_PATTERN_STEPS / STEPS_IN_WORD]; /* A bit for each step to be tried. */
};

struct state {
    const struct dict_entry *position;
    struct state *next[ASCII_COUNT]; /* NULL until it is known. 0 stands for the name's end. */
};

struct search_room {
    struct position from, to;
    uint16_t untried[MOST_PATTERN_STEPS];
    size_t untried_count;
    struct state *start; /* NULL until it is known. */
    struct state accepted;
};

static bool has_step(const struct position *position, size_t step)
{
    return position->waiting[step / STEPS_IN_WORD] >> step % STEPS_IN_WORD & 1;
}

static void add_step(struct position *position, size_t step)
{
    position->waiting[step / STEPS_IN_WORD] |= UINT64_C(1) << step % STEPS_IN_WORD;
}

static void reach(struct search_room *room, size_t step)
{
    if (!has_step(&room->from, step)) {
        add_step(&room->from, step);
        room->untried[room->untried_count++] = (uint16_t)step;
    }
}

static bool takes(const struct pattern *pattern, const struct pattern_step *step, character next)
{
    character twin = pattern->ignores_case && is_ascii_letter(next) ? next ^ 0x20 : next;
    for (size_t i = 0; i < step->range_count; i++) {
        struct character_range range = pattern->ranges.items[step->first_range + i];
        if ((range.first <= next && next <= range.last) ||
            (range.first <= twin && twin <= range.last))
            return step->operation == STEP_IN_RANGES;
    }
    return step->operation == STEP_OUTSIDE_RANGES;
}

/* For a step that takes no character. */
static bool goes_on(enum operation operation, const struct position *position, character next)
{
    return operation == STEP_FORK || (operation == STEP_AT_START && position->is_at_start) ||
           (operation == STEP_AT_END && !next) ||
           (operation == STEP_AT_WORD_EDGE && position->follows_word != is_word_character(next));
}

/* Goes from `room->from` over one character to `room->to`. Returns true if a match ends first. */
static bool advance(const struct pattern *pattern, struct search_room *room, character next)
{
    room->to = (struct position){.follows_word = is_word_character(next)};
    room->untried_count = 0;
    for (size_t i = 0; i < pattern->steps.count; i++) {
        if (has_step(&room->from, i))
            room->untried[room->untried_count++] = (uint16_t)i;
    }
    reach(room, 0); /* A match may begin anywhere. */
    while (room->untried_count) {
        size_t index = room->untried[--room->untried_count];
        const struct pattern_step *step = &pattern->steps.items[index];
        if (step->operation == STEP_ACCEPT)
            return true;
        if (step->operation <= STEP_OUTSIDE_RANGES && takes(pattern, step, next))
            add_step(&room->to, index + 1);
        if (step->operation == STEP_FORK || step->operation == STEP_JUMP)
            reach(room, index + (size_t)step->distance);
        if (goes_on(step->operation, &room->from, next))
            reach(room, index + 1);
    }
    return false;
}

/* The state of `room->to`. NULL if memory ran out. */
static struct state *intern_state(struct matcher *matcher)
{
    size_t size =
        offsetof(struct position, waiting) +
        (matcher->pattern->steps.count + STEPS_IN_WORD - 1) / STEPS_IN_WORD * sizeof(uint64_t);
    struct dict_entry *entry =
        us_dict_intern(&matcher->states, (struct bytes){(uint8_t *)&matcher->room->to, size});
    if (entry && !entry->value.pointer)
        entry->value.pointer = us_arena_copy(
            &matcher->states.arena, &(struct state){.position = entry}, sizeof(struct state));
    return entry ? entry->value.pointer : NULL;
}

/* NULL if memory ran out. */
static struct state *find_next_state(struct matcher *matcher, struct state *state, character next)
{
    struct search_room *room = matcher->room;
    memcpy(&room->from, state->position->key, state->position->key_size);
    bool is_accepted = advance(matcher->pattern, room, next);
    bool is_full = dict_size(&matcher->states) > MOST_BYTES_OF_STATES;
    if (is_full) {
        us_dict_free(&matcher->states);
        room->start = NULL;
    }
    struct state *found = is_accepted ? &room->accepted : intern_state(matcher);
    if (!is_full && next < ASCII_COUNT)
        state->next[next] = found;
    return found;
}

/* NULL if memory ran out. */
static struct state *start_state(struct matcher *matcher)
{
    if (!matcher->room && !(matcher->room = calloc(1, sizeof *matcher->room)))
        return NULL;
    if (!matcher->room->start) {
        matcher->room->to = (struct position){.is_at_start = true};
        matcher->room->start = intern_state(matcher);
    }
    return matcher->room->start;
}

bool us_matcher_finds(struct matcher *matcher, const char *name)
{
    if (strcmp(name, matcher->pattern->text) == 0)
        return true;
    struct state *state = start_state(matcher);
    for (bool has_ended = false; state && state != &matcher->room->accepted;) {
        if (has_ended)
            return false;
        has_ended = !*name;
        character next = has_ended ? 0 : take_character(&name);
        struct state *known = next < ASCII_COUNT ? state->next[next] : NULL;
        state = known ? known : find_next_state(matcher, state, next);
    }
    matcher->is_out_of_memory |= !state;
    return state != NULL;
}

void us_matcher_free(struct matcher *matcher)
{
    us_dict_free(&matcher->states);
    free(matcher->room);
}
