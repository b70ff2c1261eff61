/* A frame's lines. Each place's are written once, as its label, and copied from then on. */
#include "base/file.h"
#include "export/script/script.h"

enum {
    ADDRESS_WIDTH = 16,
    PREFETCH_DISTANCE = 8,
};

struct label {
    uint64_t address; /* The one that its text shows. Another process may need another. */
    uint32_t size;
    uint32_t frame_count;
    char text[];
};

/* perf shows an unwound caller at the last byte of its call. */
static uint64_t shown(const struct place *place, uint64_t address)
{
    return address - (place->kind == PLACE_UNWOUND_RETURN);
}

static uint64_t address_of(const struct frame_style *style, const unspool_frame *frame)
{
    const struct place *place = frame->tag;
    bool is_offset =
        style->shows_file_offsets && place->kind != PLACE_LONE_PC && place_is_in_file(place);
    return shown(place, is_offset ? place->file_offset : frame->address);
}

static void add_symbol(unsigned fields, const struct place *place, const struct place_names *names,
                       const char *function, struct text *text)
{
    text_add_char(text, ' ');
    us_text_add_printable(text, function ? function : "[unknown]");
    if (function && names->symbol && (fields & FIELD_SYMOFF)) {
        text_add_string(text, "+0x");
        us_text_add_hex(text, shown(place, names->symbol_offset), 0, ' ');
    }
}

static void add_module(unsigned fields, const struct place *place, struct text *text)
{
    const struct binary *binary = place->binary;
    text_add_string(text, " (");
    text_add_string(text, binary ? binary->name : "[unknown]");
    if ((fields & FIELD_DSOFF) && place_is_in_file(place)) {
        text_add_string(text, "+0x");
        us_text_add_hex(text, shown(place, place->file_offset), 0, ' ');
    }
    text_add_char(text, ')');
}

static void add_source_line(const struct place *place, const unspool_source_frame *source,
                            struct text *text)
{
    if (source->file) {
        text_add_string(text, "\n  ");
        us_text_add_printable(text, us_path_base_name(source->file));
        text_add_char(text, ':');
        us_text_add_decimal(text, source->line, 0, ' ');
    } else if (place->binary && place->binary->kind != BINARY_ANONYMOUS) {
        text_add_string(text, "\n  ");
        text_add_string(text, us_path_base_name(place->binary->name));
        text_add_char(text, '[');
        us_text_add_hex(
            text, shown(place, place->is_in_module ? place->link_address : place->file_offset), 0,
            ' ');
        text_add_char(text, ']');
    }
}

static const struct label *make_label(const struct frame_style *style, const struct place *place,
                                      uint64_t address, struct workspace *workspace)
{
    unspool_recording *recording = style->recording;
    struct place_names *names = &workspace->names;
    us_name_place(place, &recording->kernel, (unspool_inlining)recording->options.inlining,
                  style->fields & FIELD_SRCLINE, names);

    struct text *text = &workspace->scratch;
    struct label label = {.address = address, .frame_count = (uint32_t)names->frame_count};
    text->size = 0;
    text_add(text, &label, sizeof label);
    for (size_t i = 0; i < names->frame_count; i++) {
        bool is_inlined = i + 1 < names->frame_count;
        text_add_char(text, place->kind == PLACE_LONE_PC ? ' ' : '\t');
        us_text_add_hex(text, address, ADDRESS_WIDTH, ' ');
        if (style->fields & FIELD_SYM)
            add_symbol(style->fields, place, names, names->frames[i].function, text);
        if (!is_inlined && (style->fields & (FIELD_DSO | FIELD_DSOFF)))
            add_module(style->fields, place, text);
        if (style->fields & FIELD_SRCLINE)
            add_source_line(place, &names->frames[i], text);
        text_add_string(text, is_inlined ? " (inlined)\n" : "\n");
    }
    label.size = (uint32_t)(text->size - sizeof label);
    if (!text->failed)
        memcpy(text->data, &label, sizeof label);
    return us_keep_label(workspace, place);
}

/* Each frame's line begins with a tab, or is the only one. Source lines begin with spaces. */
static void replace_addresses(char *lines, const struct label *label, uint64_t address)
{
    char digits[ADDRESS_WIDTH];
    for (size_t i = ADDRESS_WIDTH; i--; address >>= 4)
        digits[i] =
            (char)(address || i == ADDRESS_WIDTH - 1 ? "0123456789abcdef"[address & 15] : ' ');
    char *line = lines;
    for (uint32_t left = label->frame_count; line && left--;) {
        memcpy(++line, digits, sizeof digits);
        line = left ? memchr(line, '\t', label->size - (size_t)(line - lines)) : NULL;
    }
}

void us_add_frame_lines(const struct frame_style *style, const unspool_frame *frames, size_t count,
                        struct workspace *workspace, struct text *out)
{
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(frames[i + PREFETCH_DISTANCE].tag);
        const struct place *place = frames[i].tag;
        const struct label *label = place_label(place);
        uint64_t address = address_of(style, &frames[i]);
        if (UNLIKELY(!label) && !(label = make_label(style, place, address, workspace))) {
            out->failed = true;
            return;
        }
        text_add(out, label->text, label->size);
        if (address != label->address && !out->failed)
            replace_addresses(out->data + out->size - label->size, label, address);
    }
}
