/* The values that users type: numbers, sizes, lists and addresses. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

unsigned long number_argument(const struct command *command, const char *option, const char *text,
                              unsigned long least, unsigned long most)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || number < least || number > most)
        exit(usage_error(command, "%s takes a number from %lu to %lu, not '%s'", option, least,
                         most, text));
    return number;
}

double percent_argument(const struct command *command, const char *option, const char *text)
{
    char *end;
    double percent = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789.") || end[*end == '%'])
        exit(usage_error(command, "%s takes a percentage, such as 5, not '%s'", option, text));
    return percent;
}

uint64_t size_argument(const struct command *command, const char *option, const char *text)
{
    static const char units[] = "KMGT";
    char *end;
    double size = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        size *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
        end += tolower((unsigned char)end[1]) == 'i' ? 2 : 1;
    }
    if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "B") != 0) || size < 1 ||
        size > (double)INT64_MAX / 2)
        exit(usage_error(command, "%s takes a size, such as 64K, 500M or 2G, not '%s'", option,
                         text));
    return (uint64_t)size;
}

char *extend_list(char *list, const char *more)
{
    char *joined;
    if (asprintf(&joined, "%s,%s", list ? list : "", more) < 0)
        exit(fail("out of memory"));
    free(list);
    return joined;
}

bool spells_word(const char *text, size_t size, const char *word)
{
    return word && strlen(word) == size && strncasecmp(text, word, size) == 0;
}

char *trim_blanks(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
    return text;
}

bool parse_address(const char *text, uint64_t *address)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    char *end;
    errno = 0;
    *address = strtoull(text, &end, 16);
    return isxdigit((unsigned char)text[0]) && errno == 0 && !end[strspn(end, blanks)];
}
