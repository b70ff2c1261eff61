/* unspool stack: reads processes or dumps, and prints their threads. */
#include "stack.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_GROUP,
    OPTION_BY_CRASH,
    OPTION_SCAN,
    OPTION_NO_FOLD,
    OPTION_NO_GOROUTINES,
    OPTION_NO_INLINE,
    OPTION_NO_LINES,
    OPTION_RUNTIME_FRAMES,
    OPTION_MAX_STACK,
    OPTION_JOBS,
    MOST_PROCESSES = 4096,
};

struct request {
    struct shared_options shared;
    unspool_threads_options options;
    struct stack_style style;
    char **dumps;
    size_t dump_count;
    int32_t pids[MOST_PROCESSES];
    size_t pid_count;
};

/* ---- The command line ---- */

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

static void add_pid(struct request *request, const char *word)
{
    int32_t pid = (int32_t)number_argument(&stack_command, "-p", word, 1, INT32_MAX);
    for (size_t i = 0; i < request->pid_count; i++) {
        if (request->pids[i] == pid)
            return;
    }
    if (request->pid_count == MOST_PROCESSES)
        exit(usage_error(&stack_command, "-p takes at most %d processes", MOST_PROCESSES));
    request->pids[request->pid_count++] = pid;
}

/* Blanks separate too, as pidof and pgrep print them. */
static void add_pids(struct request *request, char *list)
{
    static const char separators[] = ", \t\r\n";
    char *rest, *word = strtok_r(list, separators, &rest);
    do
        add_pid(request, word ? word : list);
    while ((word = strtok_r(NULL, separators, &rest)));
}

static bool names_any_file(char **words, int count)
{
    while (count && access(path_of_input(words[count - 1]), F_OK) != 0)
        count--;
    return count > 0;
}

static void read_operands(struct request *request, char **words, int count)
{
    for (; request->pid_count && count && is_number(*words); count--)
        add_pid(request, *words++);
    if (request->pid_count ? count != 0 : !count || (count > 2 && !names_any_file(words, count)))
        exit(usage_error(&stack_command,
                         "name either processes, with -p, or cores and minidumps that exist"));
    if (!count && (request->style.is_by_crash || request->options.flags & UNSPOOL_THREADS_SCAN))
        exit(usage_error(&stack_command, "--by-crash and --scan are for cores and minidumps"));
    if (names_program(words, (size_t)count)) {
        request->options.program = *words++;
        count--;
    }
    request->dumps = words;
    request->dump_count = (size_t)count;
}

static void read_request(struct request *request, int argc, char **argv)
{
    static const struct option long_options[] = {
        SHARED_LONG_OPTIONS,
        {"pid", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, OPTION_JSON},
        {"group", no_argument, NULL, OPTION_GROUP},
        {"by-crash", no_argument, NULL, OPTION_BY_CRASH},
        {"scan", no_argument, NULL, OPTION_SCAN},
        {"no-fold", no_argument, NULL, OPTION_NO_FOLD},
        {"no-goroutines", no_argument, NULL, OPTION_NO_GOROUTINES},
        {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
        {"no-lines", no_argument, NULL, OPTION_NO_LINES},
        {"runtime-frames", no_argument, NULL, OPTION_RUNTIME_FRAMES},
        {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
        {"jobs", required_argument, NULL, OPTION_JOBS},
        {0},
    };
    unspool_threads_options *options = &request->options;
    for (int option; (option = next_option(&stack_command, argc, argv, ":hp:", long_options,
                                           &request->shared)) != -1;) {
        request->style.is_json |= option == OPTION_JSON;
        request->style.groups |= option == OPTION_GROUP;
        request->style.is_by_crash |= option == OPTION_BY_CRASH;
        options->flags |= option == OPTION_SCAN ? UNSPOOL_THREADS_SCAN : 0U;
        request->style.folds &= option != OPTION_NO_FOLD;
        options->flags |= option == OPTION_NO_INLINE ? UNSPOOL_THREADS_NO_INLINE : 0U;
        options->flags |= option == OPTION_NO_LINES ? UNSPOOL_THREADS_NO_LINES : 0U;
        options->flags |= option == OPTION_RUNTIME_FRAMES ? UNSPOOL_THREADS_RUNTIME_FRAMES : 0U;
        if (option == OPTION_NO_GOROUTINES)
            options->flags &= ~(uint64_t)UNSPOOL_THREADS_GOROUTINES;
        else if (option == 'p')
            add_pids(request, optarg);
        else if (option == OPTION_MAX_STACK)
            options->max_frames =
                number_argument(&stack_command, "--max-stack", optarg, 1, INT32_MAX);
        else if (option == OPTION_JOBS)
            options->jobs = number_argument(&stack_command, "--jobs", optarg, 1, INT32_MAX);
    }
    if (request->style.is_json && request->style.groups)
        exit(usage_error(&stack_command,
                         "--group is for the threads in text; --by-crash groups dumps"));
    read_operands(request, argv + optind, argc - optind);
}

/* ---- Reading and printing ---- */

static int compare_messages(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* An unspool_warn_fn for several processes, which often run one program and so lack one file. */
static void print_warning_once(void *context, const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *printed; /* A tree of messages, which lasts until the exit. */
    pthread_mutex_lock(&lock);
    if (!tfind(message, &printed, compare_messages)) {
        print_warning(context, message);
        char *copy = strdup(message);
        if (copy && !tsearch(copy, &printed, compare_messages))
            free(copy);
    }
    pthread_mutex_unlock(&lock);
}

/* Gives no threads after printing why. */
static struct subject read_subject(const struct request *request, size_t index)
{
    const char *dump = request->dump_count ? path_of_input(*request->dumps) : NULL;
    unspool_error error;
    struct subject subject = {
        dump ? unspool_threads_from_dump(dump, &request->options, &error)
             : unspool_threads_from_process(request->pids[index], &request->options, &error),
        request->pid_count > 1 ? request->pids[index] : 0,
    };
    if (!subject.threads && dump && error.status == UNSPOOL_ERROR_NO_FILE && is_number(dump))
        fail("%s; for a running process, give -p %s", error.message, dump);
    else if (!subject.threads)
        fail("%s", error.message);
    return subject;
}

/* A process that cannot be read fails the command, but the others are still shown. */
static int show(const struct request *request)
{
    if (request->dump_count &&
        (request->style.is_by_crash || !names_one_dump(request->dumps, request->dump_count)))
        return show_dumps(request->dumps, request->dump_count, &request->options, &request->style);
    static struct subject subjects[MOST_PROCESSES];
    size_t wanted = request->dump_count ? 1 : request->pid_count, count = 0;
    int status = EXIT_DONE;
    for (size_t i = 0; i < wanted && !ferror(stdout); i++) {
        struct subject subject = read_subject(request, i);
        if (!subject.threads) {
            status = EXIT_FAILED;
        } else if (request->style.is_json) {
            subjects[count++] = subject;
        } else {
            if (subject.pid)
                printf("%sProcess %" PRId32 "\n\n", count++ ? "\n" : "", subject.pid);
            if (!print_stacks_as_text(subject.threads, &request->style))
                status = fail("out of memory");
            unspool_threads_free(subject.threads);
        }
    }
    if (request->style.is_json && count)
        print_stacks_as_json(subjects, count);
    while (request->style.is_json && count)
        unspool_threads_free(subjects[--count].threads);
    return finish_stdout() ? EXIT_FAILED : status;
}

static int run(int argc, char **argv)
{
    struct request request = {
        .options = {.size = sizeof request.options,
                    .demangle = demangle_for_profile,
                    .warn = print_warning,
                    .warn_context = &request.shared,
                    .flags = UNSPOOL_THREADS_GOROUTINES},
        .style.folds = true,
    };
    read_request(&request, argc, argv);
    if (request.pid_count > 1)
        request.options.warn = print_warning_once;
    request.options.locator = make_locator(&request.shared);
    int status = request.options.locator ? show(&request) : EXIT_FAILED;
    unspool_locator_free(request.options.locator);
    return status;
}

const struct command stack_command = {
    .name = "stack",
    .summary = "show every thread's stack, of a process, a core or a minidump",
    .help =
        "Usage: unspool stack [OPTION...] -p PID[,PID...]\n"
        "       unspool stack [OPTION...] [PROGRAM] (CORE | MINIDUMP | FOLDER)...\n"
        "Shows every thread's stack, with a crashed thread first. '-' is standard input.\n\n"
        "  -p, --pid PID,...      stop each of these processes for a moment, and read it\n"
        "      --group            show threads that have the same stack together\n"
        "      --by-crash         show dumps that have the same crashed stack together\n"
        "      --scan             where a dump has no rule for a frame, guess from its stack\n"
        "      --no-fold          print every frame of a recursion\n"
        "      --no-goroutines    show only the threads of a Go program\n"
        "      --json             print JSON, which has every thread and frame\n"
        "      --no-inline        leave out inlined calls\n"
        "      --no-lines         take names from symbol tables alone, which is faster\n"
        "      --runtime-frames   show an interpreter's own C frames too, and those of Go's "
        "runtime\n"
        "      --max-stack N      show at most N frames of each thread\n"
        "      --jobs N           use N threads (one a processor, up to 8)\n" SHARED_OPTIONS_HELP,
    .run = run,
};
