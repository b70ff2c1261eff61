/*
 * Uses each call of backtrace.h that allocates, and prints its stack and some generated code. An
 * argument is the uid of a user to give its perf map to.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unspool/backtrace.h>

enum {
    REGISTERED = 0x10000,
    LOGGED = 0x20000,
    SIZE = 0x40,
    MOST_FRAMES = 8,
};

static void warn(__attribute__((unused)) void *context, const char *message)
{
    fprintf(stderr, "%s\n", message);
}

static void print_frame(const unspool_frame *frame)
{
    unspool_source_frame source;
    unspool_source_info info;
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES, &source, 1, &info);
    if (info.miss == UNSPOOL_MISS_NO_MEMORY)
        warn(NULL, "out of memory");
    printf("%s:%u\n", info.symbol ? info.symbol : "", info.frame_count ? info.frames->line : 0);

    /* A lack of memory must not be remembered as the lack of a file. */
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL, &source, 1, &info);
    if (info.miss == UNSPOOL_MISS_NO_FILE)
        abort();
}

static bool print_frames(unspool_error *error)
{
    unspool_code_line line = {.line = 7, .file = "script"};
    unspool_code code = {
        .size = sizeof code, .name = "registered", .lines = &line, .line_count = 1};
    code.start = REGISTERED;
    code.end = REGISTERED + SIZE;
    /* Removing the middle splits the range. */
    if (!unspool_self_add_code(&code, error) || !unspool_self_refresh(error) ||
        !unspool_self_remove_code(REGISTERED + 8, REGISTERED + 16, error))
        return false;
    unspool_frame frames[MOST_FRAMES];
    if (unspool_backtrace(NULL, frames, MOST_FRAMES, NULL))
        print_frame(&frames[0]);
    print_frame(&(unspool_frame){.address = REGISTERED + 32});
    print_frame(&(unspool_frame){.address = LOGGED + 32});
    return true;
}

int main(int argc, char **argv)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    unlink(path); /* An earlier process with this pid may have left one. */
    FILE *map = fopen(path, "wx");
    if (!map || (argc > 1 && fchown(fileno(map), (uid_t)strtoul(argv[1], NULL, 10), 0) != 0)) {
        perror(path);
        return 1;
    }
    fprintf(map, "%x %x logged\n", LOGGED, SIZE);
    fclose(map);

    unspool_error error;
    unspool_self_options options = {.size = sizeof options, .warn = warn};
    bool is_open = unspool_self_open(&options, &error), is_done = is_open && print_frames(&error);
    if (is_open)
        unspool_self_close();
    if (!is_done)
        warn(NULL, error.message);
    unlink(path);
    return !is_done;
}
