/* Keeping the command of `top` off the screen and the keyboard. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "top.h"

enum {
    MOST_READS_AT_END = 64, /* What the command has started may go on writing. */
};

/* In the child. Its context is the pipe's descriptor, or -1. What the user has redirected stays. */
static void detach(void *context)
{
    int pipe = *(int *)context;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (pipe < 0)
        return;
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (isatty(descriptor))
            dup2(pipe, descriptor);
    }
}

bool fork_command(struct child *child, char **words, bool has_screen, struct kept_output *output)
{
    int ends[2] = {-1, -1};
    if (has_screen && (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)) {
        fail("%s: %s", words[0], strerror(errno));
        return false;
    }
    child->prepare = detach;
    child->context = &ends[1];
    bool is_forked = fork_child(child, words, !has_screen);
    child->context = NULL;
    output->descriptor = ends[0];
    if (has_screen)
        close(ends[1]);
    return is_forked;
}

bool read_output(struct kept_output *output)
{
    if (output->descriptor < 0)
        return false;
    if (output->size == sizeof output->text) {
        output->size /= 2;
        memcpy(output->text, output->text + output->size, output->size);
        output->is_cut = true;
    }
    ssize_t size =
        read(output->descriptor, output->text + output->size, sizeof output->text - output->size);
    if (size > 0) {
        output->size += (size_t)size;
    } else if (!size || (errno != EAGAIN && errno != EINTR)) {
        close(output->descriptor);
        output->descriptor = -1;
    }
    return size > 0;
}

static bool ends_line(char character)
{
    return character == '\n' || character == '\r';
}

void copy_last_line(const struct kept_output *output, char line[LONGEST_MESSAGE])
{
    size_t end = output->size, start;
    while (end && ends_line(output->text[end - 1]))
        end--;
    for (start = end; start && !ends_line(output->text[start - 1]);)
        start--;
    snprintf(line, LONGEST_MESSAGE, "%.*s", (int)(end - start), output->text + start);
}

void replay_output(struct kept_output *output)
{
    for (size_t i = 0; i < MOST_READS_AT_END && read_output(output); i++)
        continue;
    const char *start = output->text, *end = start + output->size;
    if (output->is_cut) {
        const char *newline = memchr(start, '\n', output->size);
        start = newline ? newline + 1 : start;
        fputs("unspool: only the end of the command's output was kept:\n", stderr);
    }
    fwrite(start, 1, (size_t)(end - start), stderr);
    if (start < end && end[-1] != '\n')
        fputc('\n', stderr);
}
