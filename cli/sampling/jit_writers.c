/* What /proc says of a process that writes a runtime's file: whether we are the cause of that. */
#include <stdlib.h>
#include <string.h>

#include "jit_names.h"

/* V8 takes underscores for dashes, and one dash for two. */
static bool has_option(const char *text, const char *start)
{
    for (text = strchr(text, '-'); text; text = strchr(text + 1, '-')) {
        size_t same = 0;
        while (start[same] && (text[same] == '_' ? '-' : text[same]) == start[same])
            same++;
        if (!start[same])
            return true;
    }
    return false;
}

bool has_perf_option(const char *options)
{
    return has_option(options, "-perf-basic-prof") || has_option(options, "-perf-prof");
}

/* Whether one word of node's command line has V8 write its log, such as --prof or --log-ic. */
static bool asks_for_log(const char *word)
{
    static const char *const starts[] = {"prof", "log", "trace-ic", "trace-maps", "ll-prof"};
    for (size_t i = 0; *word == '-' && i < sizeof starts / sizeof *starts; i++) {
        if (strncmp(word + strspn(word, "-"), starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return has_perf_option(word);
}

/* The entries of one of a process's files, in turn. */
struct entries {
    FILE *file;
    char *text;
    size_t capacity;
};

static struct entries entries_of(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return (struct entries){.file = fopen(path, "re")};
}

/* Closes the file once it returns false. */
static bool next_entry(struct entries *entries, char separator)
{
    if (entries->file && getdelim(&entries->text, &entries->capacity, separator, entries->file) > 0)
        return true;
    if (entries->file)
        fclose(entries->file);
    free(entries->text);
    return false;
}

/* Blanks our options out of `variable`. */
static bool has_only_our_options(char *variable, const char *ours)
{
    char *place = *ours ? strstr(variable, ours) : NULL;
    if (!place || strncmp(variable, "NODE_OPTIONS=", strlen("NODE_OPTIONS=")) != 0)
        return false;
    memset(place, ' ', strlen(ours));
    return !has_perf_option(variable);
}

static bool runs_dotnet(pid_t pid)
{
    /* A single-file program has the runtime inside it, but still maps code twice. */
    bool is_found = false;
    for (struct entries maps = entries_of(pid, "maps"); next_entry(&maps, '\n');)
        is_found |= strstr(maps.text, "/libcoreclr.so") || strstr(maps.text, "/memfd:doublemapper");
    return is_found;
}

struct caused_files files_caused_in(pid_t pid, const struct jit_request *request)
{
    bool is_ours = false, has_options = false, has_setting = false;
    for (struct entries variables = entries_of(pid, "environ"); next_entry(&variables, '\0');) {
        is_ours |= strcmp(variables.text, request->recorder) == 0;
        has_options |= has_only_our_options(variables.text, request->node_options);
        has_setting |=
            request->dotnet_setting && strcmp(variables.text, request->dotnet_setting) == 0;
    }
    if (!is_ours)
        return (struct caused_files){0};
    if (runs_dotnet(pid))
        return (struct caused_files){.of_dotnet = has_setting};
    bool has_words = false, wants_map = false, wants_log = false;
    for (struct entries words = entries_of(pid, "cmdline"); next_entry(&words, '\0');) {
        has_words = true;
        wants_map |= has_option(words.text, "-perf-basic-prof");
        wants_log |= asks_for_log(words.text);
    }
    has_options &= has_words;
    return (struct caused_files){.v8_map = has_options && !wants_map,
                                 .v8_logs = has_options && !wants_log};
}
