/*
 * A crash handler that prints a stack with names and lines.
 *
 * Reading debug info needs the heap, which the crash may have left broken or locked. So the handler
 * only walks the stack, and a helper that was forked while all was well does the rest.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <unspool/backtrace.h>
#include <unspool/locate.h>

enum {
    MOST_FRAMES = 64,
    MOST_INLINED = 16,
};

static int to_helper;
static pid_t helper;

static void print_location(unspool_locator *locator, const unspool_location *location)
{
    unspool_source_frame frames[MOST_INLINED] = {
        {location->function, location->file, (uint32_t)location->line, 0, 0, 0}};
    unspool_source_info info = {0};
    unspool_module *module =
        *location->module ? unspool_locate_module(locator, location->module, location->build_id,
                                                  (size_t)location->build_id_size, NULL, NULL)
                          : NULL;
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    if (symbolizer)
        unspool_symbolize(symbolizer, location->link_address,
                          UNSPOOL_WANT_FUNCTIONS | UNSPOOL_WANT_LINES, frames, MOST_INLINED, &info);
    for (size_t i = 0; i == 0 || i < info.frame_count; i++) {
        const unspool_source_frame *frame = &frames[i];
        fprintf(stderr, "  %s", frame->function && *frame->function ? frame->function : "?");
        if (frame->line)
            fprintf(stderr, " at %s:%" PRIu32 "\n", frame->file, frame->line);
        else
            fprintf(stderr, " in %s+%#" PRIx64 "\n", location->module, location->link_address);
    }
    unspool_symbolizer_free(symbolizer);
    unspool_module_close(module);
}

static void serve(FILE *from_handler)
{
    unspool_locator *locator = unspool_locator_new(NULL, NULL);
    for (unspool_location location;
         locator && fread(&location, sizeof location, 1, from_handler) == 1 && location.size;)
        print_location(locator, &location);
    unspool_locator_free(locator);
}

static void handle_crash(int number, __attribute__((unused)) siginfo_t *details, void *context)
{
    static unspool_frame frames[MOST_FRAMES];
    static unspool_location location = {.size = sizeof location};
    unspool_end end;
    size_t count = unspool_backtrace(context, frames, MOST_FRAMES, &end);
    for (size_t i = 0; i < count; i++) {
        unspool_self_locate(&frames[i], &location);
        if (write(to_helper, &location, sizeof location) < 0)
            break;
    }
    /* Children may hold the pipe open, so closing it would not tell the helper to finish. */
    location.size = 0;
    if (write(to_helper, &location, sizeof location) > 0)
        waitpid(helper, NULL, 0);
    const char *lines[] = {"end: ", unspool_end_name(end), "\n"};
    for (size_t i = 0; i < 3 && write(STDERR_FILENO, lines[i], strlen(lines[i])) > 0;)
        i++;
    raise(number); /* The default action is back. */
}

static bool install_handler(void)
{
    int ends[2];
    if (pipe(ends) != 0 || (helper = fork()) < 0)
        return false;
    if (helper == 0) {
        close(ends[1]);
        serve(fdopen(ends[0], "r"));
        _exit(0);
    }
    close(ends[0]);
    to_helper = ends[1];

    /* A stack of its own lets the handler report an overflow of the thread's. */
    static char stack[64 << 10];
    struct sigaction action = {.sa_sigaction = handle_crash,
                               .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)};
    return unspool_self_open(NULL, NULL) &&
           sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0 &&
           sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGABRT, &action, NULL) == 0;
}

/* ---- A program with a fault ---- */

static int *volatile nowhere = (int *)16; /* NOLINT(performance-no-int-to-ptr) */

static inline __attribute__((always_inline)) int look_up(void)
{
    return *nowhere;
}

static __attribute__((noinline)) int add_up(int levels)
{
    volatile int sum = levels ? add_up(levels - 1) : look_up();
    return sum;
}

/* With any argument, it overflows its stack. */
int main(int argc, __attribute__((unused)) char **argv)
{
    if (!install_handler())
        return EXIT_FAILURE;
    volatile int sum = add_up(argc > 1 ? INT32_MAX : 1);
    return sum;
}
