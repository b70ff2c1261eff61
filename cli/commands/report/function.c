/* Finding a function by as much of its name as the user has typed. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "report.h"

enum {
    MOST_LISTED = 10,
    MOST_TYPOS = 2,
    LONGEST_GUESSED = 100,
};

/* From the best down. */
enum likeness {
    SAME,
    LAST_WORD,  /* As "push" is to "Stack<int>::push". */
    WHOLE_WORD, /* As it is to "push.part.0". */
    PART,
    MISSPELT,
    UNLIKE,
};

static bool is_in_word(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool has_whole_word(const char *name, const char *typed, bool must_end_it)
{
    for (const char *at = name; (at = strstr(at, typed)); at++) {
        char next = at[strlen(typed)];
        if ((at == name || !is_in_word(at[-1])) && (must_end_it ? !next : !is_in_word(next)))
            return true;
    }
    return false;
}

/* Whether a few edits make `typed` a part of `name`, by Sellers's form of the edit distance. */
static bool is_misspelt(const char *name, const char *typed)
{
    size_t size = strlen(typed), allowed = MIN(size / 3, MOST_TYPOS), edits[LONGEST_GUESSED + 1];
    if (size > LONGEST_GUESSED)
        return false;
    for (size_t i = 0; i <= size; i++)
        edits[i] = i;
    for (; *name && edits[size] > allowed; name++) {
        for (size_t i = 1, diagonal = 0; i <= size; i++) {
            size_t replaced = diagonal + (*name != typed[i - 1]);
            diagonal = edits[i];
            edits[i] = MIN(replaced, MIN(edits[i], edits[i - 1]) + 1);
        }
    }
    return edits[size] <= allowed;
}

static bool is_like(const char *name, const char *typed, enum likeness likeness)
{
    return likeness == SAME         ? strcmp(name, typed) == 0
           : likeness <= WHOLE_WORD ? has_whole_word(name, typed, likeness == LAST_WORD)
           : likeness == PART       ? strcasestr(name, typed) != NULL
                                    : is_misspelt(name, typed);
}

struct candidates {
    const unspool_function *heaviest[MOST_LISTED]; /* By their totals. */
    size_t count;                                  /* Of all, listed or not. */
};

static void add_candidate(struct candidates *found, const unspool_function *function)
{
    size_t at = MIN(found->count, MOST_LISTED);
    found->count++;
    for (; at && found->heaviest[at - 1]->total < function->total; at--) {
        if (at < MOST_LISTED)
            found->heaviest[at] = found->heaviest[at - 1];
    }
    if (at < MOST_LISTED)
        found->heaviest[at] = function;
}

static void list_candidates(const struct candidates *found, const unspool_profile *profile)
{
    struct table table = {0};
    add_column(&table, "Total%", COLUMN_FIGURE);
    add_column(&table, "Module", COLUMN_NAME);
    add_column(&table, "Function", COLUMN_NAME);
    for (size_t i = 0; i < MIN(found->count, MOST_LISTED); i++) {
        const unspool_function *function = found->heaviest[i];
        add_text_cell(&table, format_share(function->total, profile->total).text);
        add_text_cell(&table, function->module ? function->module : "-");
        add_text_cell(&table, function->name);
    }
    print_table(&table, stderr, size_of_terminal(STDERR_FILENO).width);
    if (found->count > MOST_LISTED)
        fprintf(stderr, "and %zu more\n", found->count - MOST_LISTED);
}

const unspool_function *find_function(const unspool_profile *profile, const char *name,
                                      const struct view *view)
{
    struct candidates found = {0};
    enum likeness likeness = SAME;
    for (; likeness < UNLIKE; likeness++) {
        const unspool_function *function;
        for (size_t i = 0; (function = unspool_profile_function_at(profile, i)); i++) {
            if (is_in_modules(function, view) && is_like(function->name, name, likeness))
                add_candidate(&found, function);
        }
        if (found.count)
            break;
    }
    if (found.count == 1 && likeness != MISSPELT)
        return found.heaviest[0];
    if (likeness >= MISSPELT)
        fail("no sample has a function '%s'%s%s; %s", name, view->modules ? " in " : "",
             view->modules ? view->modules : "",
             found.count ? "these are like it:" : "'unspool report --stdio' lists them all");
    else
        fail("'%s' could be %zu functions; give %s:", name, found.count,
             likeness == SAME ? "its module with --dsos" : "more of its name");
    if (found.count)
        list_candidates(&found, profile);
    return NULL;
}
