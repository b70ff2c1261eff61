#include "profile/language_locations.h"

enum {
    STALE_MARKER_ID = 0,
    LONGEST_STRING = 4096,
    LARGEST_LEVELS = 48 << 10, /* With one more level, they still fit in a stored file's note. */
};

struct binary *us_binary_of_language(struct binaries *binaries, const char *language)
{
    return us_binary_of_mapping(binaries, &(struct mapping){BINARY_LANGUAGE, .path = language});
}

struct language_location *us_language_location(struct binaries *binaries, struct binary *language,
                                               uint64_t id, struct bytes levels)
{
    pthread_mutex_lock(&language->location_lock);
    struct language_location *location = us_map_get(&language->locations, id);
    if (!location) {
        size_t size_before = size_of_locations(language);
        location = us_arena_alloc(&language->location_memory, sizeof *location + levels.size);
        if (location) {
            *location = (struct language_location){{.binary = language}, id, levels.size};
            if (levels.size)
                memcpy(location->levels, levels.data, levels.size);
        }
        if (location && !us_map_put(&language->locations, id, location))
            location = NULL;
        language->counted_size += size_of_locations(language) - size_before;
        binaries->size += size_of_locations(language) - size_before;
    }
    pthread_mutex_unlock(&language->location_lock);
    return location;
}

static void add_string(struct text *levels, const char *string)
{
    text_add(levels, string, string ? strnlen(string, LONGEST_STRING) : 0);
    text_add_char(levels, '\0');
}

struct language_location *us_location_of_language_frames(struct binaries *binaries,
                                                         struct binary *language,
                                                         const struct language_frame *frames,
                                                         size_t count)
{
    struct text levels = {0};
    for (size_t i = 0; i < count; i++) {
        bool has_room = levels.size < LARGEST_LEVELS && i + 1 < UNSPOOL_MAX_SOURCE_FRAMES;
        if (!has_room && i + 1 < count)
            continue;
        add_string(&levels, frames[i].function);
        add_string(&levels, frames[i].file);
        us_text_add_uleb(&levels, frames[i].line);
    }
    uint64_t id = hash_mix(us_hash_bytes(language->identity)) ^ us_hash_bytes(text_bytes(&levels));
    struct language_location *location =
        levels.failed ? NULL
                      : us_language_location(binaries, language, id | 1, text_bytes(&levels));
    us_text_free(&levels);
    return location;
}

struct language_location *us_stale_marker(struct binaries *binaries, struct binary *language)
{
    static const uint8_t level[] = STALE_NAME "\0\0";
    return us_language_location(binaries, language, STALE_MARKER_ID,
                                (struct bytes){level, sizeof level});
}

bool us_is_stale_marker(const struct location *location)
{
    return location_is_of_language(location) &&
           ((const struct language_location *)location)->id == STALE_MARKER_ID;
}

void us_name_language_location(const struct location *location, bool wants_inlines,
                               struct location_names *names)
{
    struct cursor levels =
        cursor_over(levels_of_location((const struct language_location *)location));
    for (size_t count = 0; cursor_left(&levels) && count < UNSPOOL_MAX_SOURCE_FRAMES;) {
        unspool_source_frame level = {.function = cursor_string(&levels)};
        level.file = cursor_string(&levels);
        level.line = (uint32_t)cursor_uleb(&levels);
        if (levels.failed || !level.function || !level.file)
            break;
        level.function = *level.function ? level.function : NULL;
        level.file = *level.file ? level.file : NULL;
        count = wants_inlines ? count + 1 : 1;
        names->frames[count - 1] = level;
        names->frame_count = count;
    }
}
