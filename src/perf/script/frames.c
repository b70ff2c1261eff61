/* A frame's lines. They are written once for each location, and copied from then on. */
#include "base/file.h"
#include "perf/script/script.h"

enum {
    ADDRESS_WIDTH = 16,
    PREFETCH_DISTANCE = 8,
};

/* A location's rendering. */
struct frame_lines {
    /* The address in `text`. A process that loaded the file elsewhere needs another. */
    uint64_t address;
    uint32_t size;
    uint32_t frame_count;
    char text[];
};

/* perf shows an unwound caller at the last byte of its call. */
static uint64_t shown(const struct location *location, uint64_t address)
{
    return address - (location->kind == LOCATION_UNWOUND_RETURN);
}

static uint64_t address_of(const struct frame_style *style, const unspool_frame *frame)
{
    const struct location *location = frame->tag;
    bool is_offset = style->shows_file_offsets && location->kind != LOCATION_LONE_PC &&
                     location_is_in_file(location);
    return shown(location, is_offset ? location->file_offset : frame->address);
}

static void add_symbol(unsigned fields, const struct location *location,
                       const struct location_names *names, const char *function, struct text *text)
{
    text_add_char(text, ' ');
    us_text_add_printable(text, function ? function : "[unknown]");
    if (function && names->symbol && (fields & FIELD_SYMOFF)) {
        text_add_string(text, "+0x");
        /* A signal handler returns to the first byte of a trampoline, which follows no call. */
        uint64_t offset = names->symbol_offset;
        us_text_add_hex(text, offset ? shown(location, offset) : 0, 0, ' ');
    }
}

static void add_module(unsigned fields, const struct location *location, struct text *text)
{
    const struct binary *binary = location->binary;
    text_add_string(text, " (");
    text_add_string(text, binary ? binary->name : "[unknown]");
    if ((fields & FIELD_DSOFF) && location_is_in_file(location)) {
        text_add_string(text, "+0x");
        us_text_add_hex(text, shown(location, location->file_offset), 0, ' ');
    }
    text_add_char(text, ')');
}

static void add_source_line(const struct location *location, const unspool_source_frame *source,
                            struct text *text)
{
    if (source->file) {
        text_add_string(text, "\n  ");
        us_text_add_printable(text, us_path_base_name(source->file));
        text_add_char(text, ':');
        us_text_add_decimal(text, source->line, 0, ' ');
    } else if (location->binary && location->binary->kind != BINARY_ANONYMOUS &&
               location->binary->kind != BINARY_LANGUAGE) {
        text_add_string(text, "\n  ");
        text_add_string(text, us_path_base_name(location->binary->name));
        text_add_char(text, '[');
        us_text_add_hex(text,
                        shown(location, location->is_in_module ? location->link_address
                                                               : location->file_offset),
                        0, ' ');
        text_add_char(text, ']');
    }
}

static const struct frame_lines *render_location(const struct frame_style *style,
                                                 const struct location *location, uint64_t address,
                                                 struct workspace *workspace)
{
    struct location_names *names = &workspace->names;
    us_name_location(style->profiler, location, style->fields & FIELD_SRCLINE, names);

    struct text *text = &workspace->scratch;
    struct frame_lines lines = {.address = address, .frame_count = (uint32_t)names->frame_count};
    text->size = 0;
    text_add(text, &lines, sizeof lines);
    for (size_t i = 0; i < names->frame_count; i++) {
        bool is_inlined = i + 1 < names->frame_count;
        text_add_char(text, location->kind == LOCATION_LONE_PC ? ' ' : '\t');
        us_text_add_hex(text, address, ADDRESS_WIDTH, ' ');
        if (style->fields & FIELD_SYM)
            add_symbol(style->fields, location, names, names->frames[i].function, text);
        if (!is_inlined && (style->fields & (FIELD_DSO | FIELD_DSOFF)))
            add_module(style->fields, location, text);
        if (style->fields & FIELD_SRCLINE)
            add_source_line(location, &names->frames[i], text);
        text_add_string(text, is_inlined ? " (inlined)\n" : "\n");
    }
    lines.size = (uint32_t)(text->size - sizeof lines);
    if (!text->failed)
        memcpy(text->data, &lines, sizeof lines);
    return us_keep_rendering(&style->profiler->binaries, location, text);
}

/* Each frame's line begins with a tab, or is the only one. Source lines begin with spaces. */
static void replace_addresses(char *text, const struct frame_lines *lines, uint64_t address)
{
    char digits[ADDRESS_WIDTH];
    for (size_t i = ADDRESS_WIDTH; i--; address >>= 4)
        digits[i] =
            (char)(address || i == ADDRESS_WIDTH - 1 ? "0123456789abcdef"[address & 15] : ' ');
    char *line = text;
    for (uint32_t left = lines->frame_count; line && left--;) {
        memcpy(++line, digits, sizeof digits);
        line = left ? memchr(line, '\t', lines->size - (size_t)(line - text)) : NULL;
    }
}

void us_add_frame_lines(const struct frame_style *style, const unspool_frame *frames, size_t count,
                        struct workspace *workspace, struct text *out)
{
    for (size_t i = 0; i < count && out->size <= LARGEST_BATCH_TEXT; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(frames[i + PREFETCH_DISTANCE].tag);
        const struct location *location = frames[i].tag;
        const struct frame_lines *lines = location_rendering(location);
        uint64_t address = address_of(style, &frames[i]);
        if (UNLIKELY(!lines) && !(lines = render_location(style, location, address, workspace))) {
            out->failed = true;
            return;
        }
        text_add(out, lines->text, lines->size);
        if (address != lines->address && !out->failed)
            replace_addresses(out->data + out->size - lines->size, lines, address);
    }
}
