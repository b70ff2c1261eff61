#include "export/source_lines.h"

#include <stdlib.h>

#include "base/guard.h"
#include "base/sort.h"

enum {
    LARGEST_SOURCE_FILE = 16 << 20,
    LONGEST_SOURCE_LINE = 200,
};

struct source_line {
    uint64_t position; /* The id of the file's name, with the line number in the low half. */
    size_t frame;
};

/* Reads the file of these lines, if all who named it may. A page is made to be passed on. */
static void read_source_file(const struct model *model, const struct source_line *lines,
                             size_t count, struct text *contents)
{
    uint64_t name = lines->position >> 32;
    struct guard guard = us_new_guard();
    guard.is_from_file = true;
    bool is_presumed = false;
    for (size_t i = 0; i < count && lines[i].position >> 32 == name; i++) {
        uint32_t id = function_of_frame(model, (uint32_t)lines[i].frame)->binary;
        const struct model_binary *binary = id == NO_ID ? NULL : &model->binaries.items[id];
        guard.user = lesser_user(guard.user, binary ? binary->author : ANY_USER);
        is_presumed |= binary && binary->lacks_file;
    }
    struct guarded_file file;
    const char *path = model->strings.items[name];
    if (!us_guarded_open(&guard, path, 0, &file, NULL))
        return;
    /* A command of ours may have become another user since. */
    if (file.facts.status.size <= LARGEST_SOURCE_FILE && !(is_presumed && file.facts.is_unreadable))
        us_file_read_open(file.descriptor, path, 0, (size_t)file.facts.status.size, contents, NULL);
    us_close_file(file.descriptor);
}

/* `lines` are sorted, so each file is read once. */
static void read_lines(struct model *model, struct source_line *lines, uint32_t *texts)
{
    struct text file = {0};
    struct cursor rest = {0};
    uint64_t position = 0;
    uint32_t text = 0;
    for (size_t i = 0; i < model->frames.count; i++) {
        if (lines[i].position >> 32 != position >> 32) {
            position = lines[i].position >> 32 << 32;
            file.size = text = 0;
            read_source_file(model, lines + i, model->frames.count - i, &file);
            us_text_unify_line_ends(&file);
            rest = cursor_over(text_bytes(&file));
        }
        for (; position + 1 < lines[i].position && cursor_left(&rest); position++)
            cursor_until(&rest, '\n');
        if (position < lines[i].position) {
            struct bytes line = cursor_until(&rest, '\n');
            while (line.size && line.data[line.size - 1] <= ' ')
                line.size--;
            char spaced[LONGEST_SOURCE_LINE];
            size_t size = MIN(line.size, sizeof spaced);
            for (size_t at = 0; at < size; at++)
                spaced[at] = (char)(line.data[at] == '\t' ? ' ' : line.data[at]);
            text = us_model_string(model, (struct bytes){(uint8_t *)spaced, size});
            position = lines[i].position;
        }
        texts[lines[i].frame] = text;
    }
    us_text_free(&file);
}

uint32_t *us_read_source_lines(struct model *model)
{
    size_t count = model->frames.count;
    const struct model_frame *frames = model->frames.items;
    struct source_line *lines = calloc(count + 1, sizeof *lines);
    if (!lines)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t file = model->functions.items[frames[i].function].file;
        lines[i] = (struct source_line){file ? file << 32 | frames[i].line : 0, i};
    }
    uint32_t *texts =
        us_sort_by_key(lines, count, sizeof *lines) ? calloc(count + 1, sizeof *texts) : NULL;
    if (texts)
        read_lines(model, lines, texts);
    free(lines);
    return texts;
}
