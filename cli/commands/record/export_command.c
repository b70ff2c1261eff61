/* The `unspool export` command that finishes what a failed `record` began, fit for a shell. */
#include <string.h>

#include "record.h"

static void print_quoted(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:_";
    if (!word[strspn(word, plain)]) {
        fputs(word, stderr);
        return;
    }
    fputc('\'', stderr);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", stderr);
        else
            fputc((unsigned char)*word < ' ' ? '?' : *word, stderr);
    }
    fputc('\'', stderr);
}

/* Prints nothing if the value is NULL. */
static void print_option(const char *option, const char *value)
{
    if (value) {
        fprintf(stderr, " %s ", option);
        print_quoted(value);
    }
}

static void print_shaping_option(const char *option, const char *value)
{
    if (value)
        print_option(option, value);
    else
        fprintf(stderr, " %s", option);
}

void print_export_command(const struct plan *plan, const char *path)
{
    const unspool_recording_options *reading = &plan->reading.options;
    const struct shared_options *shared = &plan->reading.shared;
    const struct profile_choice *choice = &plan->choice;
    fputs("  unspool export", stderr);
    print_option("-i", path);
    print_option("-o", choice->output);
    print_option("--format", choice->options.format);
    print_option("--event", choice->options.event);
    print_option("--weight", choice->options.flags & UNSPOOL_PROFILE_BY_COUNT ? "count" : NULL);
    for (size_t i = 0; i < choice->options.guest_count; i++)
        print_option("--guest", choice->guest_paths[i]);
    list_shaping_options(&plan->reading.shaping, print_shaping_option);
    print_option("--kallsyms", reading->kallsyms);
    print_option("--symfs", shared->symfs);
    for (size_t i = 0; i < shared->debug_dir_count; i++)
        print_option("--debug-dir", shared->debug_dirs[i]);
    if (shared->debuginfod_seconds)
        fprintf(stderr, " --debuginfod=%lu", shared->debuginfod_seconds);
    print_option("--state", plan->reading.states);
    if (reading->flags & UNSPOOL_RECORDING_WAKERS)
        fputs(" --wakers", stderr);
    if (reading->flags & UNSPOOL_RECORDING_RUNTIME_FRAMES)
        fputs(" --runtime-frames", stderr);
    fprintf(stderr, "%s%s\n", reading->flags & UNSPOOL_RECORDING_STITCH ? " --stitch" : "",
            reading->inlining == UNSPOOL_INLINE_ALWAYS  ? " --inline"
            : reading->inlining == UNSPOOL_INLINE_NEVER ? " --no-inline"
                                                        : "");
}
