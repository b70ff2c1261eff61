#include "jit/perf_map.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/sort.h"
#include "base/words.h"

static bool read_line(struct jit_file *file, struct bytes text, struct jit_changes *changes)
{
    while (text.size && text.data[text.size - 1] <= ' ')
        text.size--;
    if (!text.size)
        return true;
    struct cursor line = cursor_over(text);
    struct jit_change change = {.start = cursor_hex(&line)};
    change.size = cursor_hex(&line);
    cursor_skip_blanks(&line);
    if (line.failed) {
        us_warn_of_jit_file(file, "lines that are not START SIZE NAME are left out");
        return true;
    }
    struct jit_name_room room;
    change.code = us_code_named(change.start, us_readable_jit_name(cursor_rest(&line), &room));
    return us_add_jit_change(changes, change);
}

/* A name may hold a CR, so in a file with LFs a CR ends a line only if an entry follows it. */
static void unify_line_ends(struct text *text)
{
    struct cursor rest = cursor_over(text_bytes(text));
    if (cursor_until(&rest, '\n').size == text->size) {
        us_text_unify_line_ends(text);
        return;
    }
    for (rest = cursor_over(text_bytes(text)); cursor_until(&rest, '\r'), cursor_left(&rest);) {
        size_t at = text->size - cursor_left(&rest) - 1;
        cursor_skip_blanks(&rest);
        struct cursor entry = rest;
        cursor_hex(&entry); /* START */
        cursor_hex(&entry); /* SIZE */
        if (!entry.failed)
            text->data[at] = '\n';
    }
}

bool us_read_perf_map(struct jit_file *file, bool is_finished, struct jit_changes *changes)
{
    struct text text = {0};
    bool is_whole = us_read_jit_file(file, is_finished, &text);
    const char *obstacle = file->done_size ? NULL : us_why_not_text(text_bytes(&text));
    if (obstacle) {
        us_warn_of_jit_file(file, obstacle);
        text.size = 0;
    }
    unify_line_ends(&text);
    struct cursor lines = cursor_over(text_bytes(&text));
    cursor_skip_byte_order_mark(&lines);
    if (!file->done_size)
        file->has_hex_prefixes = bytes_begin_with(cursor_rest(&lines), "0x");
    size_t done = text.size - cursor_left(&lines);
    while (is_whole && cursor_left(&lines) && us_has_room_for_entry(file, changes)) {
        size_t left = cursor_left(&lines);
        struct bytes line = cursor_until(&lines, '\n');
        if (line.size == left && !is_finished)
            break;
        is_whole = read_line(file, line, changes);
        done = text.size - cursor_left(&lines);
    }
    file->done_size += done;
    us_text_free(&text);
    return is_whole;
}

struct turn {
    uint64_t address;
    size_t index;
};

/*
 * Entries go in by rising address, which keeps the space's tree in the processor's cache. Those
 * that overlap take their turn together, in the file's order, so that the later one still wins.
 */
static bool order_turns(const struct jit_change *entries, size_t count, struct turn *turns)
{
    struct turn *rising = turns + count;
    for (size_t i = 0; i < count; i++)
        rising[i] = (struct turn){entries[i].start, i};
    if (!us_sort_by_key(rising, count, sizeof *rising))
        return false;
    uint64_t group_start = 0, group_end = 0;
    for (size_t i = 0; i < count; i++) {
        const struct jit_change *entry = &entries[rising[i].index];
        group_start = entry->start < group_end ? group_start : entry->start;
        group_end = MAX(group_end, entry->start + MIN(entry->size, UINT64_MAX - entry->start));
        turns[rising[i].index] = (struct turn){group_start, rising[i].index};
    }
    return us_sort_by_key(turns, count, sizeof *turns);
}

bool us_apply_perf_map(unspool_space *space, const struct jit_changes *changes, size_t first,
                       const void *tag, uint64_t *used_size)
{
    size_t count = changes->list.count - first;
    if (!count)
        return true;
    const struct jit_change *entries = changes->list.items + first;
    struct turn *turns = calloc(2 * count, sizeof *turns);
    bool is_whole = turns && order_turns(entries, count, turns);
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = us_apply_jit_change(space, &entries[turns[i].index], tag, used_size);
    free(turns);
    return is_whole;
}

bool us_settle_perf_map_times(struct jit_changes *changes)
{
    size_t count = changes->list.count;
    struct jit_change *entries = changes->list.items;
    struct turn *turns = calloc(2 * count + 1, sizeof *turns);
    bool has_memory = turns && order_turns(entries, count, turns);
    uint64_t first_time = 0;
    for (size_t i = 0; has_memory && i < count; i++) {
        uint64_t *time = &entries[turns[i].index].time;
        if (!i || turns[i].address != turns[i - 1].address)
            first_time = *time;
        if (*time == first_time)
            *time = 0;
    }
    free(turns);
    return has_memory;
}

bool us_add_perf_map(unspool_space *space, struct jit_file file)
{
    struct jit_changes changes = {0};
    bool is_whole = us_read_perf_map(&file, true, &changes) &&
                    us_apply_perf_map(space, &changes, 0, NULL, &(uint64_t){0});
    us_free_jit_changes(&changes);
    return is_whole;
}

/* In a container, a runtime names its map after the last of the process's pids. */
void us_add_perf_map_path(struct text *path, struct bytes status)
{
    struct bytes inner = {0};
    for (struct cursor lines = cursor_over(status); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        struct bytes key = cursor_word(&line);
        bool has_pids = bytes_equal(key, bytes_of_string("Tgid:")) ||
                        bytes_equal(key, bytes_of_string("NStgid:"));
        while (has_pids && cursor_left(&line))
            inner = cursor_word(&line);
    }
    text_add_string(path, "/tmp/perf-");
    for (size_t i = 0; i < inner.size && inner.data[i] >= '0' && inner.data[i] <= '9'; i++)
        text_add_char(path, (char)inner.data[i]);
    text_add_string(path, ".map");
}
