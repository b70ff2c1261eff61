/* Recognising the lines of CLIF, disassemblies and stack traces. Each line speaks for itself. */
#include <ctype.h>
#include <string.h>

#include "annotate.h"

static inline bool take(struct slice *text, const char *prefix)
{
    size_t size = strlen(prefix);
    bool is_there = slice_size(*text) >= size && memcmp(text->start, prefix, size) == 0;
    text->start += is_there ? size : 0;
    return is_there;
}

/* On lines this short, memmem() spends longer on its table than on the search. */
static inline bool take_up_to_and(struct slice *text, const char *word)
{
    for (struct slice rest = *text; (rest.start = memchr(rest.start, *word, slice_size(rest)));
         rest.start++) {
        if (take(&rest, word)) {
            *text = rest;
            return true;
        }
    }
    return false;
}

static inline bool take_blanks(struct slice *text)
{
    struct slice rest = *text;
    while (take(&rest, "        "))
        continue;
    while (rest.start < rest.end && (*rest.start == ' ' || *rest.start == '\t'))
        rest.start++;
    bool has_blanks = rest.start != text->start;
    *text = rest;
    return has_blanks;
}

/* Returns how many digits there were, or 0 if there are too many. */
static size_t take_number(struct slice *text, unsigned base, uint64_t *number)
{
    const char *at = text->start;
    uint64_t value = 0;
    for (; at < text->end; at++) {
        unsigned decimal = (unsigned char)*at - (unsigned)'0';
        unsigned letter = ((unsigned char)*at | 0x20U) - 'a';
        if (decimal >= 10 && letter >= base - 10)
            break;
        value = value * base + (decimal < 10 ? decimal : letter + 10);
    }
    size_t count = (size_t)(at - text->start);
    if (!count || count > 16)
        return 0;
    text->start = at;
    *number = value;
    return count;
}

/* ---- CLIF ---- */

/* "@001f    v2 = iconst.i32 0" */
static enum line_kind parse_clif_instruction(struct slice text, struct line *line)
{
    if (take_number(&text, 16, &line->address) < 4 || !take_blanks(&text))
        return LINE_OTHER;
    bool returns = take(&text, "return") && (!slice_size(text) || take_blanks(&text));
    return returns ? LINE_CLIF_RETURN : LINE_CLIF_INSTRUCTION;
}

/* "wasm[0]::function[10]::inner>:", or the name of a trampoline. */
static enum line_kind parse_clif_heading(struct slice text, struct line *line)
{
    if (take(&text, "wasm[") && take_number(&text, 10, &line->core_module) &&
        take(&text, "]::function["))
        take_number(&text, 10, &line->function);
    return LINE_CLIF_HEADING;
}

/* ---- Disassemblies ---- */

/* "48 89 e5", or for Arm little-endian words, as in "f8df 1234". Returns false for other text. */
static bool parse_bytes(struct slice text, struct line *line)
{
    size_t count = 0;
    for (take_blanks(&text); slice_size(text); take_blanks(&text)) {
        uint64_t word;
        size_t digits = take_number(&text, 16, &word);
        if (!digits || digits % 2)
            return false;
        for (; digits && count < MOST_LISTED_BYTES; digits -= 2, word >>= 8)
            line->bytes[count++] = (uint8_t)word;
    }
    line->byte_count = count;
    return true;
}

/*
 * What follows the address: GNU's "\t55  \tpush", LLVM's " 55  \tpush" or wabt's " 0b  | end". The
 * first two may lack the bytes. A long instruction goes on in lines that have nothing else.
 */
static enum line_kind parse_instruction(struct slice text, struct line *line)
{
    bool is_gnu = take(&text, "\t");
    struct slice field = {text.start, text.start};
    while (field.end < text.end && *field.end != '\t' && *field.end != '|')
        field.end++;
    /* Only its padding tells GNU's bytes from a mnemonic such as "fadd". */
    bool may_be_bytes = !is_gnu || (slice_size(field) && field.end[-1] == ' ');
    if (!may_be_bytes || !parse_bytes(field, line))
        return is_gnu && slice_size(text) ? LINE_INSTRUCTION : LINE_OTHER;
    text.start = field.end + (field.end < text.end);
    take_blanks(&text);
    return slice_size(text) ? LINE_INSTRUCTION : LINE_OTHER;
}

/* ---- Stack traces ---- */

static bool holds(struct slice text, const char *word)
{
    return take_up_to_and(&text, word);
}

/*
 * What follows the frame's number: "0x1b2 - module!name" or "0x1b2 - module!<wasm function 3>". If
 * Wasmtime reads DWARF, it gives only the name of the innermost inlined function.
 */
static enum line_kind parse_wasmtime_frame(struct slice text, struct line *line)
{
    if (!take_blanks(&text) || !take(&text, "0x") || !take_number(&text, 16, &line->address) ||
        !take(&text, " - "))
        return LINE_OTHER;
    struct slice module = text;
    if (take_up_to_and(&text, "!<wasm function ")) {
        take_number(&text, 10, &line->function);
    } else if (take_up_to_and(&text, "!")) {
        module.end = text.start;
        if (!holds(module, "operator!") && !holds(module, "::") && !holds(module, "<!"))
            line->name = text;
    }
    return LINE_FRAME;
}

static bool take_v8_prefix(struct slice *text)
{
    return take(text, "at ") || take_up_to_and(text, " at ");
}

/* What stands before the URL: V8's "at name (" or Firefox's "name@". It is empty for no name. */
static struct slice name_before_url(struct slice text)
{
    bool is_v8 = take_v8_prefix(&text);
    if (!is_v8 && (*text.start == '@' || holds(text, " @")))
        return (struct slice){0};
    /* The name may hold these marks too. */
    const char *mark = is_v8 ? " (" : "@";
    struct slice name = {text.start, text.start};
    while (take_up_to_and(&text, mark))
        name.end = text.start - strlen(mark);
    return holds(name, "<anonymous>") || holds(name, "$func") ? (struct slice){0} : name;
}

/* "URL:wasm-function[3]:0x1b2". Chrome's console shortens that to "at name (a.wasm:0x1b2)". */
static enum line_kind parse_web_frame(struct slice text, struct line *line)
{
    struct slice rest = text;
    if (take_up_to_and(&rest, "wasm-function[")) {
        line->name = name_before_url((struct slice){text.start, rest.start});
        /* Old engines also give this as the name, so the last one counts. */
        while (take_up_to_and(&rest, "wasm-function["))
            line->name = (struct slice){0};
        return take_number(&rest, 10, &line->function) && take(&rest, "]:0x") &&
                       take_number(&rest, 16, &line->address)
                   ? LINE_FRAME
                   : LINE_OTHER;
    }
    bool is_frame = (take_v8_prefix(&rest) || take_up_to_and(&rest, " @ ")) &&
                    take_up_to_and(&rest, ":0x") && take_number(&rest, 16, &line->address);
    return is_frame && (take(&rest, ")") || !slice_size(rest)) ? LINE_FRAME : LINE_OTHER;
}

/* A log may put a time or a name before each line. */
static enum line_kind parse_frame(struct slice text, struct line *line)
{
    for (struct slice rest = text; take_up_to_and(&rest, ":");) {
        if (take(&rest, "0x"))
            return parse_web_frame(text, line);
        bool follows_number = rest.start - text.start > 1 && isdigit((unsigned char)rest.start[-2]);
        if (follows_number && parse_wasmtime_frame(rest, line))
            return LINE_FRAME;
    }
    return LINE_OTHER;
}

/* ---- Any line ---- */

static enum line_kind parse_numbered_line(struct slice text, struct line *line)
{
    if (!take_number(&text, 16, &line->address))
        return LINE_OTHER;
    if (take(&text, " <") || take(&text, " func["))
        return text.end[-1] == ':' ? LINE_LABEL : LINE_OTHER;
    return take(&text, ":") ? parse_instruction(text, line) : LINE_OTHER;
}

static enum line_kind parse_heading(struct slice text, struct line *line)
{
    if (take_up_to_and(&text, ";; Intermediate Representation of function <"))
        return parse_clif_heading(text, line);
    if (take(&text, "function u"))
        return LINE_CLIF_SIGNATURE;
    if (take(&text, "Disassembly of section ") && slice_size(text)) {
        line->name = (struct slice){text.start, text.end - strlen(":")};
        return LINE_SECTION;
    }
    if (take_up_to_and(&text, ":") && take_blanks(&text) && take(&text, "file format ")) {
        line->name = text;
        return LINE_FILE_FORMAT;
    }
    return LINE_OTHER;
}

void parse_line(struct slice text, struct line *line)
{
    *line = (struct line){.core_module = NO_INDEX, .function = NO_INDEX};
    bool is_indented = take_blanks(&text);
    struct slice clif = text;
    line->kind =
        take(&clif, "@") ? parse_clif_instruction(clif, line) : parse_numbered_line(text, line);
    if (!line->kind && !is_indented)
        line->kind = parse_heading(text, line);
    if (!line->kind)
        line->kind = parse_frame(text, line);
}
