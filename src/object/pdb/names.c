/*
 * MSVC spells an anonymous namespace in three ways. One spelling makes a function's inlined calls
 * and its own code the same function in a profile.
 */
#include "base/words.h"
#include "object/pdb/records.h"

/* The length of the odd spelling that begins here, or 0. */
static size_t odd_spelling_at(const char *name)
{
    static const char hyphenated[] = "`anonymous-namespace'", numbered[] = "?A0x";
    if (string_begins_with(name, hyphenated))
        return strlen(hyphenated);
    if (!string_begins_with(name, numbered))
        return 0;
    size_t size = strlen(numbered) + strspn(name + strlen(numbered), "0123456789abcdefABCDEF");
    return strncmp(name + size, "::", 2) == 0 ? size : 0; /* In a mangled name, '@' follows. */
}

const char *us_pdb_plain_name(const char *name, struct arena *copies)
{
    struct text plain = {0};
    const char *rest = name;
    for (const char *at = name; (at = strpbrk(at, "?`")); at++) {
        size_t size = odd_spelling_at(at);
        if (size && at >= rest) {
            text_add(&plain, rest, (size_t)(at - rest));
            text_add_string(&plain, "`anonymous namespace'");
            rest = at + size;
        }
    }
    if (rest == name)
        return name;
    text_add_string(&plain, rest);
    const char *copy = plain.failed ? NULL : us_arena_string(copies, plain.data, plain.size);
    us_text_free(&plain);
    return copy;
}
