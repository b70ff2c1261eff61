/* Copying one listing through, with a comment wherever the source location changes. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "annotate.h"
#include "common/lines.h"
#include "common/numbers.h"

/* Begins our comments. No other tool writes it, so annotating again can replace them. */
#define MARK ";;> "
#define FRAME_INDENT "        "

enum {
    INPUT_SIZE = 1 << 16, /* A longer line is copied as it is. */
};

struct listing {
    struct annotator *annotator;
    const char *name;
    FILE *output;
    struct fitter fitter;
    uint64_t line_number;
    bool is_misfit, has_doubted;
    const char *newline;  /* As the listing has it. */
    const char *uncopied; /* Lines are copied in runs. */

    uint64_t last_address;
    size_t shown_count; /* 0 at the start of a function. */
    unspool_source_frame shown[UNSPOOL_MAX_SOURCE_FRAMES];
};

static void copy_up_to(struct listing *listing, const char *end)
{
    if (listing->uncopied == end)
        return;
    fwrite_unlocked(listing->uncopied, 1, (size_t)(end - listing->uncopied), listing->output);
    listing->annotator->is_line_open = end[-1] != '\n' && end[-1] != '\r';
    listing->uncopied = end;
}

static void close_line(struct listing *listing)
{
    if (listing->annotator->is_line_open)
        fputs_unlocked(listing->newline, listing->output);
    listing->annotator->is_line_open = false;
}

static void write_level(const struct listing *listing, const unspool_source_frame *level)
{
    FILE *output = listing->output;
    if (level->file) {
        write_utf8_text(output, listing->annotator->shows_base_names
                                    ? unspool_base_name(level->file)
                                    : level->file);
        write_number(output, ":", level->line, 10, 1);
        write_number(output, ":", level->column, 10, 1);
    } else {
        fputs_unlocked("no line", output);
    }
    if (level->function) {
        fputs_unlocked(" in ", output);
        write_utf8_text(output, level->function);
    }
}

static void write_comment(struct listing *listing, const char *mark)
{
    struct annotator *annotator = listing->annotator;
    const unspool_source_frame *innermost = listing->shown;
    close_line(listing);
    for (size_t i = 0; i < listing->shown_count; i++) {
        fputs_unlocked(i ? ", inlined from " : mark, listing->output);
        write_level(listing, &listing->shown[i]);
    }
    fputs_unlocked(listing->newline, listing->output);

    const char *source = annotator->shows_source && innermost->file && innermost->line
                             ? source_line(&annotator->sources, innermost->file, innermost->line)
                             : NULL;
    if (source) {
        fprintf(listing->output, "%s| ", mark);
        write_utf8_text(listing->output, source);
        fputs_unlocked(listing->newline, listing->output);
    }
}

static bool is_same_level(const unspool_source_frame *one, const unspool_source_frame *other)
{
    return one->line == other->line && one->column == other->column &&
           !compare_texts(one->file, other->file) && !compare_texts(one->function, other->function);
}

/* Returns whether the address has another location than the one that was shown last. */
static bool move_to(struct listing *listing, uint64_t link_address)
{
    struct annotator *annotator = listing->annotator;
    if (listing->shown_count && link_address == listing->last_address)
        return false;
    listing->last_address = link_address;
    unspool_source_frame chain[UNSPOOL_MAX_SOURCE_FRAMES];
    unspool_source_info info;
    unspool_symbol_cursor_seek(annotator->cursor, link_address,
                               UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS, chain,
                               UNSPOOL_MAX_SOURCE_FRAMES, &info);
    if (!info.frame_count)
        chain[0] = (unspool_source_frame){0};
    annotator->place_count++;
    annotator->located_count += chain[0].file != NULL;
    annotator->miss = info.miss > annotator->miss ? info.miss : annotator->miss;

    size_t count = info.frame_count && !annotator->hides_inlines ? info.frame_count : 1, same = 0;
    while (count == listing->shown_count && same < count &&
           is_same_level(&chain[same], &listing->shown[same]))
        same++;
    /* Nothing is written before the first known line, so a module with none changes nothing. */
    if (same == count || (!annotator->located_count && !listing->fitter.follows_frame))
        return false;
    memcpy(listing->shown, chain, count * sizeof *chain);
    listing->shown_count = count;
    return true;
}

static void report_objection(struct listing *listing, enum fit fit)
{
    struct annotator *annotator = listing->annotator;
    const char *module = annotator->module_path, *objection = listing->fitter.objection;
    if (fit == FIT_MISFIT)
        listing->is_misfit = fail("%s:%" PRIu64 ": this listing is not of %s: %s", listing->name,
                                  listing->line_number, module, objection);
    else if (fit == FIT_FOREIGN_FRAME && !annotator->foreign_count++)
        warn_user(&annotator->shared, "%s:%" PRIu64 ": this frame is not in %s: %s", listing->name,
                  listing->line_number, module, objection);
    else if (fit == FIT_DOUBTFUL_FRAME && !listing->has_doubted)
        warn_user(&annotator->shared, "%s:%" PRIu64 ": %s may be another build: %s", listing->name,
                  listing->line_number, module, objection);
    listing->has_doubted |= fit == FIT_DOUBTFUL_FRAME;
}

/* `whole` has its line ending, if there is one. */
static void take_line(struct listing *listing, struct slice whole)
{
    struct slice text = whole;
    if (text.end[-1] == '\n') {
        text.end -= 1 + (slice_size(text) > 1 && text.end[-2] == '\r');
        listing->newline = *text.end == '\r' ? "\r\n" : "\n";
    } else if (text.end[-1] == '\r') {
        text.end--;
        listing->newline = "\r";
    }
    if (slice_size(text) >= strlen(MARK) && memcmp(text.start, MARK, strlen(MARK)) == 0) {
        copy_up_to(listing, whole.start);
        listing->uncopied = whole.end;
        return;
    }
    struct line line;
    uint64_t link_address;
    parse_line(text, &line);
    enum fit fit = fit_line(&listing->fitter, &line, &link_address);
    bool is_frame = line.kind == LINE_FRAME;
    if (fit > FIT_PLACE)
        report_objection(listing, fit);
    if (fit == FIT_NEW_FUNCTION || is_frame)
        listing->shown_count = 0;
    if ((fit == FIT_PLACE || fit == FIT_DOUBTFUL_FRAME) && move_to(listing, link_address)) {
        copy_up_to(listing, is_frame ? whole.end : whole.start);
        write_comment(listing, is_frame ? FRAME_INDENT MARK : MARK);
    }
}

/* Returns where the last line begins, if more of it is to come. */
static const char *take_lines(struct listing *listing, struct slice text, bool is_last)
{
    listing->uncopied = text.start;
    bool begins_midway = listing->annotator->is_line_open;
    /* A CR that comes last may be half of a CRLF. */
    bool ends_in_half = !is_last && slice_size(text) && text.end[-1] == '\r';
    struct line_finder finder = find_lines_in(text.start, slice_size(text) - ends_in_half);
    text.end = finder.end;
    for (size_t most = INPUT_SIZE - ends_in_half; slice_size(text); begins_midway = false) {
        size_t size = size_of_line(&finder, text.start);
        if (!size && !is_last && slice_size(text) < most)
            break;
        struct slice line = {text.start, size ? text.start + size : text.end};
        listing->line_number += !begins_midway;
        if (!begins_midway && (size || is_last) && !listing->is_misfit)
            take_line(listing, line);
        text.start = line.end;
    }
    copy_up_to(listing, text.start);
    return text.start;
}

bool annotate_listing(struct annotator *annotator, const char *name, int input, FILE *output)
{
    static char buffer[INPUT_SIZE];
    struct listing listing = {annotator, name, output, .newline = "\n"};
    start_fitting(&listing.fitter, annotator->module, annotator->counts_from_code);
    close_line(&listing);
    for (size_t kept = 0;;) {
        ssize_t size = read_some(input, buffer + kept, sizeof buffer - kept);
        if (size < 0)
            return !fail("%s: %s", name, strerror(errno));
        unspool_error change;
        if (!unspool_module_is_intact(annotator->module, &change))
            return !fail("%s", change.message);
        struct slice text = {buffer, buffer + kept + size};
        text.start = take_lines(&listing, text, !size);
        memmove(buffer, text.start, kept = slice_size(text));
        /* The input may be the log of a program that is still running. */
        if (fflush(output) != 0 || ferror(output))
            return false;
        if (!size)
            return !listing.is_misfit;
    }
}

static const char *why_there_are_no_lines(const struct annotator *annotator)
{
    switch (annotator->miss) {
    case UNSPOOL_MISS_NOT_CODE:
        return "it has no code at the listing's addresses";
    case UNSPOOL_MISS_NO_FILE:
        return "its debug file was not found; see --debug-dir";
    case UNSPOOL_MISS_WRONG_BUILD_ID:
        return "the debug file that was found belongs to another build";
    case UNSPOOL_MISS_DAMAGED:
        return "its debug info is damaged";
    case UNSPOOL_MISS_NO_MEMORY:
        return "out of memory";
    default:
        return unspool_module_arch(annotator->module) == UNSPOOL_ARCH_WASM
                   ? "it has no line table for this code; build it with -g, and give wasm-opt -g "
                     "too"
                   : "it has no line table for this code; build it with -g, or see --debug-dir";
    }
}

int judge_annotations(struct annotator *annotator)
{
    const struct sources *sources = &annotator->sources;
    const char *module = annotator->module_path;
    if (sources->missing_count)
        warn_user(&annotator->shared, "%zu source files cannot be read, such as %s: %s",
                  sources->missing_count, sources->first_missing,
                  sources->first_cause ? strerror(sources->first_cause)
                                       : "it is empty, too large or no regular file");
    if (annotator->place_count && !annotator->located_count)
        return fail("%s: %s", module, why_there_are_no_lines(annotator));
    if (!annotator->place_count && annotator->foreign_count)
        return fail("%s: none of the wasm frames is in it", module);
    if (!annotator->place_count)
        warn_user(&annotator->shared,
                  "found no CLIF offset, instruction or wasm frame to annotate");
    else if (annotator->foreign_count > 1)
        warn_user(&annotator->shared, "%" PRIu64 " frames are not in %s, and have no comment",
                  annotator->foreign_count, module);
    return EXIT_DONE;
}
