/* The locations of a language's frames. Each language is a binary, such as "[python]". */
#ifndef UNSPOOL_PROFILE_LANGUAGE_LOCATIONS_H
#define UNSPOOL_PROFILE_LANGUAGE_LOCATIONS_H

#include "profile/naming.h"
#include "runtimes/runtime.h"

/* The frame that stands outside each run of frames that may be stale. */
#define STALE_NAME "[may be stale]"

/*
 * Its levels are as in docs/stored-format.md: a function, a file and a line for each inlined call,
 * innermost first, and then for the physical function.
 */
struct language_location {
    struct location location;
    uint64_t id; /* Stands for the language and the levels. */
    size_t size;
    uint8_t levels[];
};

static inline bool location_is_of_language(const struct location *location)
{
    return location->binary && location->binary->kind == BINARY_LANGUAGE;
}

static inline struct bytes levels_of_location(const struct language_location *location)
{
    return (struct bytes){location->levels, location->size};
}

/* Only for the thread that is reading the source. It is never forgotten. NULL if memory ran out. */
struct binary *us_binary_of_language(struct binaries *binaries, const char *language);

/* The rest are thread-safe, and give NULL if memory ran out. */

struct language_location *us_language_location(struct binaries *binaries, struct binary *language,
                                               uint64_t id, struct bytes levels);

/* The location of one physical frame and the calls inlined into it, which are `count` in all. */
struct language_location *us_location_of_language_frames(struct binaries *binaries,
                                                         struct binary *language,
                                                         const struct language_frame *frames,
                                                         size_t count);

struct language_location *us_stale_marker(struct binaries *binaries, struct binary *language);
bool us_is_stale_marker(const struct location *location);

void us_name_language_location(const struct location *location, bool wants_inlines,
                               struct location_names *names);

#endif
