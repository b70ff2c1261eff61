/* Keeping the abbreviations of 1.0.0's options, which later options have made ambiguous. */
#include <string.h>

#include "cli.h"

enum {
    MOST_OPTIONS = 128,
};

static bool is_from_first_release(const char *name)
{
    static const char names[] =
        " addresses all-cpus arch basenames buildid-mmap call-graph comms compression-level"
        " core-module count cpu debug-dir debuginfod demangle event exe fields force format freq"
        " functions guest header help hide-call-graph in-place inline inlines input jobs json"
        " kallsyms max-stack no-buildid no-buildid-cache no-inline no-lines ns offsets output pid"
        " pretty-print quiet sample-cpu section show-lost-events show-mmap-events"
        " show-switch-events show-task-events source stitch symfs tid time version weight ";
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word) != NULL;
}

int get_option(int argc, char **argv, const char *short_options, const struct option *long_options)
{
    int option = getopt_long(argc, argv, short_options, long_options, NULL);
    if (option != '?' || optopt || strncmp(argv[optind - 1], "--", 2) != 0)
        return option;
    struct option older[MOST_OPTIONS] = {0}, *end = older;
    for (; long_options->name && end < older + MOST_OPTIONS - 1; long_options++) {
        if (is_from_first_release(long_options->name))
            *end++ = *long_options;
    }
    optind--;
    return getopt_long(argc, argv, short_options, older, NULL);
}
