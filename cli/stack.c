#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <unspool/threads.h>

#include "cli.h"

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_NO_INLINE,
    OPTION_NO_LINES,
    OPTION_MAX_STACK,
    OPTION_JOBS,
};

/* One line of a stack: a physical frame, or a call that was inlined into it. */
struct level {
    const unspool_thread_frame *frame;
    unspool_source_frame source;
    bool is_inlined;
    size_t number;
};

static void print_levels(const unspool_thread *thread, void (*print)(const struct level *level))
{
    struct level level = {0};
    for (size_t depth = 0;
         (level.frame = unspool_thread_frame_at(thread, depth)) && !ferror_unlocked(stdout);
         depth++) {
        uint32_t count = level.frame->source_count;
        for (uint32_t i = 0; i < count || i == 0; i++, level.number++) {
            level.source = count ? level.frame->sources[i] : (unspool_source_frame){0};
            level.is_inlined = i + 1 < count;
            print(&level);
        }
    }
}

/* ---- Text ---- */

static void print_text_level(const struct level *level)
{
    const unspool_thread_frame *frame = level->frame;
    printf("  #%-3zu 0x%012" PRIx64 " ", level->number, frame->address);
    print_plain_text(level->source.function ? level->source.function : "??");
    if (level->source.file) {
        fputs_unlocked(" at ", stdout);
        print_plain_text(level->source.file);
        if (level->source.line)
            printf(":%" PRIu32, level->source.line);
    }
    fputs_unlocked(" (", stdout);
    if (frame->module_name) {
        print_plain_text(frame->module_name);
        printf("+0x%" PRIx64 ", ", frame->offset);
    }
    printf("%s)\n", level->is_inlined ? "inlined" : unspool_method_name(frame->method));
}

static void print_text(const unspool_threads *threads)
{
    const unspool_thread *thread;
    for (size_t i = 0; (thread = unspool_threads_at(threads, i)); i++) {
        printf("%sThread %" PRIu64, i ? "\n" : "", thread->id);
        if (thread->name) {
            fputs(" \"", stdout);
            print_plain_text(thread->name);
            putchar('"');
        }
        if (thread->crash)
            printf(" crashed: %s", thread->crash);
        putchar('\n');
        print_levels(thread, print_text_level);
        printf("  end: %s\n", unspool_end_name(thread->end));
    }
}

/* ---- JSON ---- */

static void print_string_member(const char *key, const char *value)
{
    printf(", \"%s\": ", key);
    print_json_string(value);
}

static void print_json_level(const struct level *level)
{
    const unspool_thread_frame *frame = level->frame;
    char offset[24], line[16] = "null";
    snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
    if (level->source.line)
        snprintf(line, sizeof line, "%" PRIu32, level->source.line);
    printf("%s\n    {\"address\": \"0x%" PRIx64 "\"", level->number ? "," : "", frame->address);
    print_string_member("module", frame->module_name);
    print_string_member("offset", frame->module_name ? offset : NULL);
    print_string_member("function", level->source.function);
    print_string_member("file", level->source.file);
    printf(", \"line\": %s, \"inlined\": %s, \"method\": \"%s\"}", line,
           level->is_inlined ? "true" : "false", unspool_method_name(frame->method));
}

static void print_json(const unspool_threads *threads)
{
    const unspool_thread *thread;
    fputs("{\"threads\": [", stdout);
    for (size_t i = 0; (thread = unspool_threads_at(threads, i)); i++) {
        printf("%s\n  {\"id\": %" PRIu64, i ? "," : "", thread->id);
        print_string_member("name", thread->name);
        printf(", \"crashed\": %s, \"end\": \"%s\", \"frames\": [",
               thread->crash ? "true" : "false", unspool_end_name(thread->end));
        print_levels(thread, print_json_level);
        fputs("]}", stdout);
    }
    fputs("]}\n", stdout);
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        SHARED_LONG_OPTIONS,
        {"pid", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, OPTION_JSON},
        {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
        {"no-lines", no_argument, NULL, OPTION_NO_LINES},
        {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
        {"jobs", required_argument, NULL, OPTION_JOBS},
        {0},
    };
    struct shared_options shared = {0};
    unspool_threads_options options = {.size = sizeof options,
                                       .demangle = demangle_for_profile,
                                       .warn = print_warning,
                                       .warn_context = &shared};
    unsigned long pid = 0;
    bool is_json = false;
    for (int option;
         (option = next_option(&stack_command, argc, argv, ":hp:", long_options, &shared)) != -1;) {
        is_json |= option == OPTION_JSON;
        options.flags |= option == OPTION_NO_INLINE ? UNSPOOL_THREADS_NO_INLINE : 0U;
        options.flags |= option == OPTION_NO_LINES ? UNSPOOL_THREADS_NO_LINES : 0U;
        if (option == 'p')
            pid = number_argument(&stack_command, "-p", optarg, 1, INT32_MAX);
        else if (option == OPTION_MAX_STACK)
            options.max_frames =
                number_argument(&stack_command, "--max-stack", optarg, 1, INT32_MAX);
        else if (option == OPTION_JOBS)
            options.jobs = number_argument(&stack_command, "--jobs", optarg, 1, INT32_MAX);
    }
    if (argc - optind != (pid ? 0 : 1))
        return usage_error(&stack_command,
                           "name either a process, with -p, or one core or minidump");

    options.locator = make_locator(&shared);
    if (!options.locator)
        return EXIT_FAILED;
    unspool_error error;
    const char *dump = !pid && strcmp(argv[optind], "-") == 0 ? "/dev/stdin" : argv[optind];
    unspool_threads *threads = pid ? unspool_threads_from_process((int32_t)pid, &options, &error)
                                   : unspool_threads_from_dump(dump, &options, &error);
    if (threads)
        (is_json ? print_json : print_text)(threads);
    int status = threads ? finish_stdout() : fail("%s", error.message);
    unspool_threads_free(threads);
    unspool_locator_free(options.locator);
    return status;
}

const struct command stack_command = {
    .name = "stack",
    .summary = "show every thread's stack, of a process, a core or a minidump",
    .help =
        "Usage: unspool stack [OPTION...] (-p PID | CORE | MINIDUMP)\n"
        "Shows every thread's stack, with a crashed thread first. '-' is standard input.\n\n"
        "  -p, --pid PID          stop this process for a moment, and read it\n"
        "      --json             print JSON\n"
        "      --no-inline        leave out inlined calls\n"
        "      --no-lines         take names from symbol tables alone, which is faster\n"
        "      --max-stack N      show at most N frames of each thread\n"
        "      --jobs N           use N threads (one a processor, up to 8)\n" SHARED_OPTIONS_HELP,
    .run = run,
};
