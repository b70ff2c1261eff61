/* Distinct frames. Each exists once, so that an output names it once and copies that thereafter. */
#ifndef UNSPOOL_PROFILE_PLACES_H
#define UNSPOOL_PROFILE_PLACES_H

#include "profile/kernel.h"
#include "unwind/cache.h"

enum place_kind {
    PLACE_UNWOUND_PC, /* These two equal the kinds of address. */
    PLACE_UNWOUND_RETURN,
    PLACE_RECORDED_PC, /* From a chain that the kernel made. */
    PLACE_RECORDED_RETURN,
    PLACE_LONE_PC, /* Of a sample with no stack. */
    PLACE_KINDS,
};

struct place {
    struct tag_start tag;
    _Atomic(const void *) label; /* The output's own; NULL until it has made one. */
    struct binary *binary;       /* NULL outside all mappings. */
    const struct generated_code *code;
    /* Anonymous memory has one place for all that has no name. The kernel's are run-time ones. */
    uint64_t file_offset;
    uint64_t link_address;
    uint8_t kind;
    bool is_in_module;
};

static inline bool place_is_return(const struct place *place)
{
    return place->kind == PLACE_UNWOUND_RETURN || place->kind == PLACE_RECORDED_RETURN;
}

static inline bool place_is_in_file(const struct place *place)
{
    return place->binary && place->binary->kind == BINARY_FILE;
}

/* The place of an address in a region, made in `arena` if it is new. Thread-safe. May fail. */
struct place *us_place_in(const struct region *region, uint64_t runtime_address,
                          enum place_kind kind, struct arena *arena);

struct place_names {
    const char *symbol;     /* NULL if it is unknown. */
    uint64_t symbol_offset; /* Of the place's own address. */
    /* At least one, innermost first. The last is the physical function, and has the best name. */
    size_t frame_count;
    unspool_source_frame frames[UNSPOOL_MAX_SOURCE_FRAMES];
};

/* The kernel's symbols must be loaded, if the place lies there. Thread-safe. */
void us_name_place(const struct place *place, struct kernel *kernel, unspool_inlining inlining,
                   bool wants_lines, struct place_names *names);

#endif
