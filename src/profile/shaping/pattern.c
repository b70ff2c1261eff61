/* From a regular expression to the steps of a nondeterministic automaton. */
#include "profile/shaping/pattern.h"

#include <stdlib.h>

enum {
    DEEPEST_GROUP = 64,
    MOST_REPEATS = 255,
    UNBOUNDED = MOST_REPEATS + 1,
    LONGEST_PATTERN = 4096,
};

struct compiler {
    struct pattern *pattern;
    const char *next;
    const char *problem; /* The first one. It stops the compiler. */
};

static const char no_memory[] = "out of memory";

static void refuse(struct compiler *compiler, const char *problem)
{
    if (!compiler->problem)
        compiler->problem = problem;
    compiler->next = "";
}

static bool take(struct compiler *compiler, const char *expected)
{
    size_t size = strlen(expected);
    bool is_there = strncmp(compiler->next, expected, size) == 0;
    compiler->next += is_there ? size : 0;
    return is_there;
}

static size_t step_count(const struct compiler *compiler)
{
    return compiler->pattern->steps.count;
}

static void insert_step(struct compiler *compiler, size_t index, struct pattern_step step)
{
    struct pattern *pattern = compiler->pattern;
    if (pattern->steps.count == MOST_PATTERN_STEPS)
        refuse(compiler, "it is too large");
    else if (!vec_reserve(&pattern->steps, 1))
        refuse(compiler, no_memory);
    if (compiler->problem)
        return;
    struct pattern_step *place = &pattern->steps.items[index];
    memmove(place + 1, place, (pattern->steps.count++ - index) * sizeof step);
    *place = step;
}

static void add_step(struct compiler *compiler, enum operation operation, int32_t distance)
{
    insert_step(compiler, step_count(compiler),
                (struct pattern_step){operation, .distance = distance});
}

/* ---- Characters ---- */

static void add_range(struct compiler *compiler, character first, character last)
{
    if (!vec_push(&compiler->pattern->ranges, (struct character_range){first, last}))
        refuse(compiler, no_memory);
}

/* Takes one of these classes, if it is next. Each pair of characters is a range. */
static bool take_class(struct compiler *compiler, bool is_in_brackets)
{
    static const struct {
        const char *spelling, *pairs;
    } classes[] = {
        {"\\d", "09"},
        {"\\s", "\t\r  "},
        {"\\w", "09AZ__az"},
        {"[:alnum:]", "09AZaz"},
        {"[:alpha:]", "AZaz"},
        {"[:blank:]", "\t\t  "},
        {"[:cntrl:]", "\1\37\177\177"},
        {"[:digit:]", "09"},
        {"[:graph:]", "!~"},
        {"[:lower:]", "az"},
        {"[:print:]", " ~"},
        {"[:punct:]", "!/:@[`{~"},
        {"[:space:]", "\t\r  "},
        {"[:upper:]", "AZ"},
        {"[:xdigit:]", "09AFaf"},
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if ((is_in_brackets || *classes[i].spelling == '\\') &&
            take(compiler, classes[i].spelling)) {
            for (const char *pair = classes[i].pairs; *pair; pair += 2)
                add_range(compiler, (character)pair[0], (character)pair[1]);
            return true;
        }
    }
    return false;
}

static character take_literal(struct compiler *compiler)
{
    bool is_escaped = take(compiler, "\\");
    if (!*compiler->next) {
        refuse(compiler, is_escaped ? "it ends in a '\\'" : "a '[' is not closed");
        return 0;
    }
    character literal = take_character(&compiler->next);
    if (is_escaped && is_word_character(literal) && literal != '_')
        refuse(compiler, "the only escapes of letters and digits are \\b, \\d, \\s and \\w");
    return literal;
}

/* Takes what follows "[" or "[^". A ']' that comes first stands for itself. */
static void take_brackets(struct compiler *compiler)
{
    do {
        if (take_class(compiler, true))
            continue;
        if (take(compiler, "[:"))
            refuse(compiler, "it names an unknown class of characters");
        character first = take_literal(compiler), last = first;
        if (strncmp(compiler->next, "-]", 2) != 0 && take(compiler, "-"))
            last = take_literal(compiler);
        if (last < first)
            refuse(compiler, "a range runs backwards");
        add_range(compiler, first, last);
    } while (!compiler->problem && !take(compiler, "]"));
}

static void compile_character(struct compiler *compiler)
{
    struct pattern *pattern = compiler->pattern;
    struct pattern_step step = {STEP_IN_RANGES, .first_range = (uint32_t)pattern->ranges.count};
    if (take(compiler, ".")) {
        step.operation = STEP_OUTSIDE_RANGES;
    } else if (take(compiler, "[")) {
        step.operation = take(compiler, "^") ? STEP_OUTSIDE_RANGES : STEP_IN_RANGES;
        take_brackets(compiler);
    } else if (!take_class(compiler, false)) {
        character literal = take_literal(compiler);
        add_range(compiler, literal, literal);
    }
    step.range_count = (uint32_t)pattern->ranges.count - step.first_range;
    insert_step(compiler, step_count(compiler), step);
}

/* ---- Repetition ---- */

struct repeats {
    unsigned least, most;
};

static bool is_digit_next(const struct compiler *compiler)
{
    return *compiler->next >= '0' && *compiler->next <= '9';
}

static unsigned take_count(struct compiler *compiler)
{
    unsigned count = 0;
    while (is_digit_next(compiler)) {
        count = count * 10 + (unsigned)(*compiler->next++ - '0');
        if (count > MOST_REPEATS)
            refuse(compiler, "a count is over 255");
    }
    return count;
}

/* A '{' with no count after it stands for itself, as in "{lambda". */
static bool take_repeats(struct compiler *compiler, struct repeats *repeats)
{
    char sign = *compiler->next;
    if (sign == '*' || sign == '+' || sign == '?') {
        compiler->next++;
        *repeats = (struct repeats){sign == '+', sign == '?' ? 1 : UNBOUNDED};
        return true;
    }
    if (sign != '{' || !strspn(compiler->next + 1, "0123456789,"))
        return false;
    compiler->next++;
    repeats->least = repeats->most = take_count(compiler);
    if (take(compiler, ","))
        repeats->most = is_digit_next(compiler) ? take_count(compiler) : UNBOUNDED;
    if (!take(compiler, "}") || repeats->most < repeats->least)
        refuse(compiler, "a count is not of the form {LEAST,MOST}");
    return true;
}

/* Repeats the steps from `start` on. The first copy is the one that is there. */
static void repeat(struct compiler *compiler, size_t start, struct repeats repeats)
{
    struct pattern *pattern = compiler->pattern;
    int32_t size = (int32_t)(step_count(compiler) - start);
    unsigned copies = repeats.most == UNBOUNDED ? MAX(repeats.least, 1) : repeats.most;
    if (!copies)
        pattern->steps.count = start;
    for (unsigned copy = 1; copy < copies; copy++) {
        if (copy >= repeats.least)
            add_step(compiler, STEP_FORK, size + 1);
        for (size_t i = 0; i < (size_t)size && !compiler->problem; i++)
            insert_step(compiler, step_count(compiler), pattern->steps.items[start + i]);
    }
    if (repeats.most == UNBOUNDED)
        add_step(compiler, STEP_FORK, -size);
    if (copies && !repeats.least)
        insert_step(compiler, start,
                    (struct pattern_step){STEP_FORK,
                                          .distance = (int32_t)(step_count(compiler) - start) + 1});
}

/* ---- Structure ---- */

static void compile_choices(struct compiler *compiler, unsigned depth);

static void compile_item(struct compiler *compiler, unsigned depth)
{
    size_t start = step_count(compiler);
    struct repeats repeats;
    if (take_repeats(compiler, &repeats)) {
        refuse(compiler, "there is nothing to repeat; for any characters, write '.*'");
    } else if (take(compiler, "(?:") || take(compiler, "(")) {
        if (depth == DEEPEST_GROUP)
            refuse(compiler, "its groups are nested too deeply");
        compile_choices(compiler, depth + 1);
        if (!take(compiler, ")"))
            refuse(compiler, "a '(' is not closed");
    } else if (take(compiler, "^")) {
        add_step(compiler, STEP_AT_START, 0);
    } else if (take(compiler, "$")) {
        add_step(compiler, STEP_AT_END, 0);
    } else if (take(compiler, "\\b")) {
        add_step(compiler, STEP_AT_WORD_EDGE, 0);
    } else {
        compile_character(compiler);
    }
    while (take_repeats(compiler, &repeats) && !compiler->problem)
        repeat(compiler, start, repeats);
}

static void compile_sequence(struct compiler *compiler, unsigned depth)
{
    while (*compiler->next && !strchr("|)", *compiler->next))
        compile_item(compiler, depth);
}

static void compile_choices(struct compiler *compiler, unsigned depth)
{
    size_t start = step_count(compiler);
    compile_sequence(compiler, depth);
    while (take(compiler, "|")) {
        int32_t size = (int32_t)(step_count(compiler) - start);
        insert_step(compiler, start, (struct pattern_step){STEP_FORK, .distance = size + 2});
        size_t jump = step_count(compiler);
        add_step(compiler, STEP_JUMP, 0);
        compile_sequence(compiler, depth);
        if (!compiler->problem)
            compiler->pattern->steps.items[jump].distance = (int32_t)(step_count(compiler) - jump);
    }
}

bool us_pattern_compile(struct pattern *pattern, const char *text, unspool_error *error)
{
    struct compiler compiler = {pattern, .next = text};
    if (!*text || strlen(text) > LONGEST_PATTERN)
        refuse(&compiler, *text ? "it is too large" : "it is empty");
    pattern->ignores_case = take(&compiler, "(?i)");
    compile_choices(&compiler, 0);
    if (*compiler.next)
        refuse(&compiler, "a ')' was not opened");
    add_step(&compiler, STEP_ACCEPT, 0);
    if (compiler.problem && compiler.problem != no_memory)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "bad pattern '%.200s': %s", text,
                       compiler.problem);
    return (!compiler.problem && (pattern->text = strdup(text))) || us_fail_memory(error);
}

void us_pattern_free(struct pattern *pattern)
{
    free(pattern->text);
    free(pattern->steps.items);
    free(pattern->ranges.items);
}
