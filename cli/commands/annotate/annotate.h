/* The parts of `unspool annotate`. */
#ifndef UNSPOOL_CLI_ANNOTATE_ANNOTATE_H
#define UNSPOOL_CLI_ANNOTATE_ANNOTATE_H

#include <unspool/symbolize.h>
#include <unspool/wasm.h>

#include "cli.h"
#include "common/sources.h"

/* Part of a line. It has no final NUL. */
struct slice {
    const char *start, *end;
};

static inline size_t slice_size(struct slice text)
{
    return (size_t)(text.end - text.start);
}

/* ---- syntax.c ---- */

#define NO_INDEX UINT64_MAX

enum {
    MOST_LISTED_BYTES = 32,
};

enum line_kind {
    LINE_OTHER,
    LINE_FILE_FORMAT, /* The first of a disassembly. */
    LINE_SECTION,
    LINE_LABEL,
    LINE_INSTRUCTION,
    LINE_CLIF_HEADING,
    LINE_CLIF_SIGNATURE,
    LINE_CLIF_INSTRUCTION,
    LINE_CLIF_RETURN,
    LINE_FRAME,
};

/* What a line says, as far as its kind has it. */
struct line {
    enum line_kind kind;
    uint64_t address;
    uint64_t core_module, function; /* Or NO_INDEX. */
    struct slice name;              /* Of a format or a section; or it ends in a function's. */
    size_t byte_count;
    uint8_t bytes[MOST_LISTED_BYTES];
};

/* `text` is without its line ending. */
void parse_line(struct slice text, struct line *line);

/* ---- fit.c ---- */

/* Follows one listing, and checks what it says of the module. */
struct fitter {
    const unspool_module *module;
    bool counts_from_code; /* The user says so. */

    unspool_section section;
    bool is_section_certain, is_section_begun, is_section_data;
    uint64_t bias;                  /* From the listing's addresses to link-time ones. */
    uint64_t core_module, function; /* As the last heading has them. */
    unspool_wasm_function found;    /* At the last offset. */
    bool follows_frame;
    const char *objection; /* Why the last line was doubtful, foreign or a misfit. */
};

enum fit {
    FIT_NO_PLACE,
    FIT_NEW_FUNCTION,
    FIT_PLACE,
    FIT_DOUBTFUL_FRAME,
    FIT_FOREIGN_FRAME, /* A stack may run through several modules. */
    FIT_MISFIT,        /* The listing is of another module. */
};

void start_fitting(struct fitter *fitter, const unspool_module *module, bool counts_from_code);
enum fit fit_line(struct fitter *fitter, const struct line *line, uint64_t *link_address);

/* ---- listing.c ---- */

struct annotator {
    struct shared_options shared;
    const char *module_path;
    unspool_module *module;
    unspool_symbol_cursor *cursor;
    bool counts_from_code, hides_inlines, shows_source, shows_base_names;
    struct sources sources;

    /* Of all listings so far. */
    uint64_t place_count, located_count, foreign_count;
    unspool_miss miss;
    bool is_line_open; /* The output does not end in a newline. */
};

/* Returns false after printing why; or in silence, if `output` has failed. */
bool annotate_listing(struct annotator *annotator, const char *name, int input, FILE *output);

/* Whether the listings so far gave anything. Returns the exit status, after printing why not. */
int judge_annotations(struct annotator *annotator);

#endif
