#include <malloc.h>
#include <string.h>

#include "cli.h"

enum {
    HEAP_STEP = 16 << 20,
};

static const struct command *const commands[] = {
#if UNSPOOL_WITH_SAMPLER
    &record_command,    &top_command,      &agent_command,
#endif
#if UNSPOOL_WITH_THREADS
    &stack_command,
#endif
    &report_command,    &diff_command,     &script_command, &export_command,
    &addr2line_command, &annotate_command, &rules_command,  NULL,
};

static void print_help(FILE *stream)
{
    fputs("Usage: unspool COMMAND [OPTION...]\n"
          "Exact call stacks, with names and lines.\n\n",
          stream);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(stream, "  %-10s %s\n", (*command)->name, (*command)->summary);
    fputs(
        "\n'unspool COMMAND --help' describes a command; 'unspool --version' gives the version.\n",
        stream);
}

int main(int argc, char **argv)
{
    set_up_process();
#ifdef M_TOP_PAD
    /* Memory that is given back must be faulted in again, and each change stalls all threads. */
    mallopt(M_TOP_PAD, HEAP_STEP);
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP);
#endif
    make_standard_streams_wait();
    /* Through a link named "addr2line", or such as "aarch64-linux-gnu-addr2line". */
    const char *last_word = argc ? strrchr(basename(argv[0]), '-') : NULL;
    if (argc && strcmp(last_word ? last_word + 1 : basename(argv[0]), "addr2line") == 0)
        return addr2line_command.run(argc, argv);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(argv[1], (*command)->name) == 0)
            return (*command)->run(argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return finish_stdout();
    }
    if (strcmp(argv[1], "--version") == 0)
        return print_version();
    fail("'%s' is not a command; see 'unspool --help'", argv[1]);
    return EXIT_USAGE;
}
