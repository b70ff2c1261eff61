/*
 * Regular expressions for names: POSIX's extended ones, with a few of Perl's escapes. The C
 * library's can take exponential time or memory, so these are compiled to a bounded automaton.
 */
#ifndef UNSPOOL_PROFILE_SHAPING_PATTERN_H
#define UNSPOOL_PROFILE_SHAPING_PATTERN_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

enum {
    MOST_PATTERN_STEPS = 4096,
    ASCII_COUNT = 128,
};

/* A character's bytes of UTF-8, with the first highest. These sort as code points do. */
typedef uint32_t character;

enum operation {
    STEP_IN_RANGES, /* These two take a character. */
    STEP_OUTSIDE_RANGES,
    STEP_FORK, /* Goes on both at the next step and at the distant one. */
    STEP_JUMP,
    STEP_AT_START,
    STEP_AT_END,
    STEP_AT_WORD_EDGE,
    STEP_ACCEPT,
};

struct pattern_step {
    enum operation operation;
    int32_t distance; /* From this step, so that a run of steps can be moved and copied. */
    uint32_t first_range, range_count;
};

struct character_range {
    character first, last;
};

struct pattern {
    char *text;
    bool ignores_case;
    VEC(struct pattern_step) steps;
    VEC(struct character_range) ranges;
};

/* Fills in a zeroed pattern. On failure, free it all the same. */
bool us_pattern_compile(struct pattern *pattern, const char *text, unspool_error *error);
void us_pattern_free(struct pattern *pattern);

/* What one thread has learnt of a pattern. To start one, zero it and set the pattern. */
struct matcher {
    const struct pattern *pattern;
    struct dict states;
    struct search_room *room;
    bool is_out_of_memory;
};

/* Whether the pattern matches a part of the name, or is the very name. Takes linear time. */
bool us_matcher_finds(struct matcher *matcher, const char *name);
void us_matcher_free(struct matcher *matcher);

/* The text must not be at its end. */
static inline character take_character(const char **text)
{
    character taken = (uint8_t) * (*text)++;
    for (int i = 1; i < 4 && taken >= ASCII_COUNT && ((uint8_t) * *text & 0xc0) == 0x80; i++)
        taken = taken << 8 | (uint8_t) * (*text)++;
    return taken;
}

static inline bool is_ascii_letter(character value)
{
    return (value | 0x20) >= 'a' && (value | 0x20) <= 'z';
}

static inline bool is_word_character(character value)
{
    return is_ascii_letter(value) || (value >= '0' && value <= '9') || value == '_';
}

#endif
