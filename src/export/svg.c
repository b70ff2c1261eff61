/* A flame graph as a picture. It has no script and no style sheet, as trackers remove those. */
#include <inttypes.h>

#include "export/flame_layout.h"
#include "export/formats.h"
#include "profile/shaping/short_names.h"

/* In pixels. */
enum {
    MARGIN = 10,
    GRAPH_WIDTH = 1180,
    ROW_HEIGHT = 17,
    HEADING_HEIGHT = 72,
    BASELINE = 12,
    LABEL_INDENT = 3,
};

enum {
    TENTHS = 10, /* Places across are in tenths of a pixel, as "%f" would follow the locale. */
    CHARACTER_TENTHS = 67,
    SHORTEST_LABEL = 3,
    LONGEST_TITLE = 300,      /* In columns. */
    FULL_COLOUR_PERCENT = 10, /* Of the old total: so large a change has the strongest colour. */
};

#define ELLIPSIS "\xe2\x80\xa6"
#define GREW_COLOUR 0xf0614fU
#define SHRANK_COLOUR 0x5b9bf0U
#define UNCHANGED_COLOUR 0xe8e8e8U

static const uint32_t state_colours[STATE_COUNT] = {
    [UNSPOOL_THREAD_RUNNING] = 0xf7b060,
    [UNSPOOL_THREAD_RUNNABLE] = 0xc9a6e8,
    [UNSPOOL_THREAD_BLOCKED] = 0x8fbcec,
};

struct painter {
    const struct model *model;
    struct flame_layout layout;
    const char *unit;
    bool has_waits;
    struct text *out;
    struct text short_name;
};

/* ---- Text. A model's strings are UTF-8 with no control characters. ---- */

/* For the first byte of a character. Those of three bytes or more may be twice as wide. */
static size_t columns_of_byte(char byte)
{
    return (uint8_t)byte >= 0xe0 ? 2 : ((uint8_t)byte & 0xc0) != 0x80;
}

static size_t columns_of(const char *text)
{
    size_t columns = 0;
    for (; *text; text++)
        columns += columns_of_byte(*text);
    return columns;
}

/* Adds as much of the text as fits. */
static void add_escaped(struct text *out, const char *text, size_t columns)
{
    for (; *text && columns_of_byte(*text) <= columns; text++) {
        columns -= columns_of_byte(*text);
        if (*text == '<' || *text == '>' || *text == '&') {
            text_add_string(out, *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;");
        } else if (strncmp(text, "\xef\xbf", 2) == 0 && (uint8_t)text[2] >= 0xbe) {
            text_add_char(out, '?'); /* XML has no U+FFFE or U+FFFF. */
            text += 2;
        } else {
            text_add_char(out, *text);
        }
    }
}

/* A name that is too long loses its middle, as its end tells it apart. */
static void add_fitted(struct text *out, const char *name, size_t columns, size_t start_columns)
{
    size_t left = columns_of(name);
    if (left > columns) {
        add_escaped(out, name, start_columns);
        text_add_string(out, ELLIPSIS);
        while (*name && (left > columns - start_columns - 1 || !columns_of_byte(*name)))
            left -= columns_of_byte(*name++);
    }
    add_escaped(out, name, SIZE_MAX);
}

static void add_label(struct painter *painter, const char *name, size_t columns)
{
    if (columns_of(name) > columns) {
        painter->short_name.size = 0;
        us_add_short_name(&painter->short_name, name);
        name = us_text_string(&painter->short_name);
    }
    bool has_path = strstr(name, "::") || strstr(name, "+0x");
    add_fitted(painter->out, name, columns, has_path ? 0 : columns - 1);
}

static void add_weight(const struct painter *painter, uint64_t weight)
{
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    bool is_time = strcmp(painter->unit, UNIT_NANOSECONDS) == 0;
    if (!is_time && strcmp(painter->unit, UNIT_BYTES) != 0) {
        us_text_format(painter->out, "%" PRIu64 " ", weight);
        add_escaped(painter->out, painter->unit, LONGEST_TITLE);
        return;
    }
    const char *const *name = is_time ? times : sizes;
    double value = (double)weight;
    for (; value >= 1000 && name[1]; name++)
        value /= is_time ? 1000 : 1024;
    us_text_format(painter->out, "%.*f %s", weight < 1000 || value >= 100 ? 0 : 2, value, *name);
}

static double percent(double part, uint64_t whole)
{
    return whole ? 100 * part / (double)whole : 0;
}

static double change_of(const struct flame_box *box)
{
    return (double)weight_of_box(box) - (double)box->old_weight;
}

static void add_figures(const struct painter *painter, const struct flame_box *box)
{
    const struct flame_box *all = &painter->layout.all;
    if (painter->model->is_difference) {
        add_weight(painter, box->old_weight);
        text_add_string(painter->out, " to ");
        add_weight(painter, weight_of_box(box));
        if (all->old_weight)
            us_text_format(painter->out, ", %+.2f%% of the old total",
                           percent(change_of(box), all->old_weight));
        return;
    }
    add_weight(painter, box->width);
    if (box != all)
        us_text_format(painter->out, ", %.2f%%", percent((double)box->width, all->width));
    for (unsigned state = 0; painter->has_waits && state < STATE_COUNT; state++) {
        if (box->weights[state]) {
            us_text_format(painter->out, "; %s ", name_of_state(state));
            add_weight(painter, box->weights[state]);
        }
    }
}

/* ---- Colours ---- */

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
    uint32_t colour = 0;
    for (unsigned shift = 0; shift < 24; shift += 8)
        colour |= (uint32_t)((from >> shift & 255) * (1 - part) + (to >> shift & 255) * part + 0.5)
                  << shift;
    return colour;
}

static uint32_t colour_of_change(const struct painter *painter, const struct flame_box *box)
{
    double change = change_of(box);
    double size = percent(change < 0 ? -change : change, MAX(painter->layout.all.old_weight, 1));
    return blend(UNCHANGED_COLOUR, change < 0 ? SHRANK_COLOUR : GREW_COLOUR,
                 MIN(size / (double)FULL_COLOUR_PERCENT, 1));
}

/* A function has the same shade wherever it is. */
static uint32_t colour_of_code(const struct flame_box *box)
{
    double shade = (double)(us_hash_bytes(bytes_of_string(box->name)) % 256) / 255;
    switch (box->category) {
    case CATEGORY_USER:
        return blend(0xf59a62, 0xf7d872, shade);
    case CATEGORY_KERNEL:
        return blend(0xe89aa8, 0xf2c0c4, shade);
    case CATEGORY_MARKER:
        return 0xd4d4d4;
    default:
        return blend(0x8ccf8a, 0xc4e08a, shade);
    }
}

/* ---- Shapes ---- */

static void add_tenths(struct text *out, const char *attribute, unsigned tenths)
{
    us_text_format(out, " %s=\"%u.%u\"", attribute, tenths / TENTHS, tenths % TENTHS);
}

static void add_rectangle(struct text *out, unsigned left, unsigned width, unsigned top,
                          uint32_t colour)
{
    text_add_string(out, "<rect");
    add_tenths(out, "x", left);
    add_tenths(out, "width", width);
    us_text_format(out, " y=\"%u\" height=\"%d\" fill=\"#%06" PRIx32 "\"/>", top, ROW_HEIGHT - 1,
                   colour);
}

static void begin_text(struct text *out, unsigned left, unsigned top)
{
    text_add_string(out, "<text");
    add_tenths(out, "x", left);
    us_text_format(out, " y=\"%u\">", top + BASELINE);
}

static unsigned tenths_of(const struct painter *painter, uint64_t weight)
{
    double share = MIN(percent((double)weight, painter->layout.all.width) / 100, 1);
    return (unsigned)(share * (double)GRAPH_WIDTH * (double)TENTHS + 0.5);
}

/* Where threads wait, a box is split by their states, from left to right. */
static void fill_box(const struct painter *painter, const struct flame_box *box, unsigned left,
                     unsigned width, unsigned top)
{
    if (painter->model->is_difference) {
        add_rectangle(painter->out, left, width, top, colour_of_change(painter, box));
        return;
    }
    if (!painter->has_waits) {
        add_rectangle(painter->out, left, width, top, colour_of_code(box));
        return;
    }
    uint64_t done = 0;
    for (unsigned state = 0, start = 0; state < STATE_COUNT; state++) {
        done += box->weights[state];
        unsigned end = (unsigned)(MIN(percent((double)done, box->width) / 100, 1) * width + 0.5);
        if (end > start)
            add_rectangle(painter->out, left + start, end - start, top, state_colours[state]);
        start = end;
    }
}

static void add_box(struct painter *painter, const struct flame_box *box, unsigned rows_from_top)
{
    struct text *out = painter->out;
    unsigned left = MARGIN * TENTHS + tenths_of(painter, box->start);
    unsigned width = tenths_of(painter, box->width);
    unsigned top = HEADING_HEIGHT + rows_from_top * ROW_HEIGHT;
    text_add_string(out, "<g><title>");
    add_fitted(out, box->name, LONGEST_TITLE, LONGEST_TITLE / 2);
    text_add_string(out, " (");
    add_figures(painter, box);
    text_add_string(out, ")</title>");
    fill_box(painter, box, left, width - MIN(width / 4, TENTHS), top); /* With a gap after it. */
    size_t columns = (width - MIN(width, 2 * LABEL_INDENT * TENTHS)) / CHARACTER_TENTHS;
    if (columns >= SHORTEST_LABEL) {
        begin_text(out, left + LABEL_INDENT * TENTHS, top);
        add_label(painter, box->name, columns);
        text_add_string(out, "</text>");
    }
    text_add_string(out, "</g>\n");
}

/* ---- The page ---- */

/* Returns where the next one goes. */
static unsigned add_key(struct text *out, unsigned left, uint32_t colour, const char *meaning)
{
    unsigned top = HEADING_HEIGHT - ROW_HEIGHT - MARGIN, size = ROW_HEIGHT * TENTHS;
    add_rectangle(out, left, size - TENTHS, top, colour);
    begin_text(out, left + size + LABEL_INDENT * TENTHS, top);
    us_text_format(out, "%s</text>\n", meaning);
    return left + 2 * size + (unsigned)strlen(meaning) * CHARACTER_TENTHS;
}

static void add_legend(const struct painter *painter)
{
    unsigned left = MARGIN * TENTHS;
    if (painter->model->is_difference) {
        left = add_key(painter->out, left, GREW_COLOUR, "grew by 10% of the old total, or more");
        left = add_key(painter->out, left, SHRANK_COLOUR, "shrank by as much");
        add_key(painter->out, left, UNCHANGED_COLOUR,
                "unchanged. A stack is as wide as the larger of its two weights");
        return;
    }
    for (unsigned state = 0; painter->has_waits && state < STATE_COUNT; state++)
        left = add_key(painter->out, left, state_colours[state], name_of_state(state));
    static const struct flame_box kinds[] = {{"program", .category = CATEGORY_USER},
                                             {"kernel", .category = CATEGORY_KERNEL},
                                             {"JIT or script", .category = CATEGORY_JIT}};
    for (size_t i = 0; !painter->has_waits && i < COUNT_OF(kinds); i++)
        left = add_key(painter->out, left, colour_of_code(&kinds[i]), kinds[i].name);
}

static void add_remarks(const struct painter *painter)
{
    const struct model *model = painter->model;
    const struct flame_layout *layout = &painter->layout;
    struct text *out = painter->out;
    begin_text(out, MARGIN * TENTHS, MARGIN + ROW_HEIGHT);
    text_add_string(out, layout->all.width ? "Callers are below." : "There are no samples.");
    if (model->lost_count)
        us_text_format(out, " %" PRIu64 " samples were lost.", model->lost_count);
    if (layout->omits_narrow)
        us_text_format(out, " Frames under %.2f%% are left out.",
                       percent((double)layout->least_width, layout->all.width));
    if (layout->omits_deep)
        us_text_format(out, " Stacks are drawn to a depth of %d.", MOST_FLAME_ROWS);
    text_add_string(out, "</text>\n");
}

static void add_heading(const struct painter *painter, const char *event)
{
    struct text *out = painter->out;
    unsigned width = GRAPH_WIDTH + 2 * MARGIN;
    unsigned height = HEADING_HEIGHT + (painter->layout.row_count + 1) * ROW_HEIGHT + MARGIN;
    us_text_format(out,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" "
                   "viewBox=\"0 0 %u %u\" font-family=\"monospace\" font-size=\"11\">\n"
                   "<rect width=\"100%%\" height=\"100%%\" fill=\"#ffffff\"/>\n"
                   "<text x=\"%d\" y=\"%d\" font-size=\"14\" font-weight=\"bold\">",
                   width, height, width, height, MARGIN, MARGIN + BASELINE);
    add_escaped(out, event, LONGEST_TITLE);
    text_add_string(out, ": ");
    add_figures(painter, &painter->layout.all);
    text_add_string(out, "</text>\n");
    add_remarks(painter);
    add_legend(painter);
}

static void write_picture(struct model *model, struct text *out)
{
    uint32_t event_id = us_model_string(model, bytes_of_string(model->event->name));
    struct painter painter = {model, .unit = model_unit(model, model->weight), .out = out};
    const struct flame_layout *layout = &painter.layout;
    out->failed |= !us_lay_out_flames(model, &painter.layout) || model->is_out_of_memory;
    if (!out->failed) {
        const char *event = model->strings.items[event_id];
        if (strcmp(painter.unit, UNIT_COUNT) == 0)
            painter.unit = model->weight == WEIGHT_COUNT ? "samples" : event;
        painter.has_waits =
            layout->all.weights[UNSPOOL_THREAD_RUNNING] < weight_of_box(&layout->all);
        add_heading(&painter, event);
        add_box(&painter, &layout->all, layout->row_count);
        for (size_t i = 0; i < layout->boxes.count; i++)
            add_box(&painter, &layout->boxes.items[i],
                    layout->row_count - 1 - layout->boxes.items[i].row);
        text_add_string(out, "</svg>\n");
    }
    out->failed |= painter.short_name.failed;
    us_text_free(&painter.short_name);
    us_flame_layout_free(&painter.layout);
}

bool us_write_svg(const struct export_request *request, unspool_error *error)
{
    return us_write_model(request, (struct model_format){write_picture, .needs_only_names = true},
                          error);
}
