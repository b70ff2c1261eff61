/*
 * A location is one address in one binary. All the frames at that address share it, so an output
 * names it once, keeps the result as the location's rendering, and copies that from then on.
 */
#ifndef UNSPOOL_PROFILE_LOCATIONS_H
#define UNSPOOL_PROFILE_LOCATIONS_H

#include "base/text.h"
#include "profile/binaries.h"

/* How an address was found decides how it is shown, so each of these has locations of its own. */
enum location_kind {
    LOCATION_UNWOUND_PC, /* These two equal the values of unspool_address_kind. */
    LOCATION_UNWOUND_RETURN,
    LOCATION_RECORDED_PC, /* From a chain that the kernel made. */
    LOCATION_RECORDED_RETURN,
    LOCATION_LONE_PC, /* Of a sample with no stack. */
    LOCATION_KINDS,
};

enum naming {
    NAMING_UNCHECKED,
    NAMING_NAMED,
    NAMING_UNNAMED,
};

struct location {
    /* Must be first: a location is the tag of its frames. The model keeps flags in its low bits. */
    _Alignas(8) struct tag_start tag;
    _Atomic(const void *) rendering; /* The output's own; NULL until it has made one. */
    struct binary *binary;           /* NULL outside all mappings. */
    const struct generated_code *code;
    /* In the kernel, the run-time address. In anonymous memory with no name, always 0. */
    uint64_t file_offset;
    uint64_t link_address;
    uint8_t kind;
    bool is_in_module;   /* Or in a debug file alone. */
    atomic_uchar naming; /* An enum naming. */
};

static inline bool location_is_return(const struct location *location)
{
    return location->kind == LOCATION_UNWOUND_RETURN || location->kind == LOCATION_RECORDED_RETURN;
}

static inline bool location_is_unwound(const struct location *location)
{
    return location->kind <= LOCATION_UNWOUND_RETURN;
}

static inline bool location_is_in_file(const struct location *location)
{
    return location->binary && location->binary->kind == BINARY_FILE;
}

static inline const void *location_rendering(const struct location *location)
{
    return atomic_load_explicit(&location->rendering, memory_order_acquire);
}

static inline void set_location_rendering(const struct location *location, const void *rendering)
{
    atomic_store_explicit(&((struct location *)location)->rendering, rendering,
                          memory_order_release);
}

/* For an output whose rendering is a number, which needs no memory. */
static inline const void *number_as_pointer(uintptr_t number)
{
    return (const void *)number; /* NOLINT(performance-no-int-to-ptr) */
}

/* Finds or makes the location of an address in a region. Thread-safe. NULL if memory ran out. */
struct location *us_location_in(struct binaries *binaries, const struct region *region,
                                uint64_t runtime_address, enum location_kind kind);

/*
 * Gives a location a copy of `rendering`, if there is room to keep one, and returns the copy or
 * else the text's own bytes. Returns NULL if the text has failed. Thread-safe.
 */
const void *us_keep_rendering(struct binaries *binaries, const struct location *location,
                              const struct text *rendering);

/* Leaves all of a binary's locations with no rendering. No other thread may use it meanwhile. */
void us_clear_renderings(struct binary *binary);

#endif
