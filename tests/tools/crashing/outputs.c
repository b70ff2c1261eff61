/* Crashes whose report cannot be written. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "crashing.h"

FRAME void closed_output(void)
{
    install();
    close(STDERR_FILENO);
    fault();
}

FRAME void unread_output(void)
{
    int ends[2];
    install();
    check(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    abort();
}

FRAME void blocked_output(void)
{
    int ends[2];
    install();
    check(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    while (write(STDERR_FILENO, (char[PAGE]){0}, PAGE) > 0)
        continue;
    check(fcntl(STDERR_FILENO, F_SETFL, 0) == 0);
    fault();
}

const struct scene output_scenes[] = {
    SCENE(closed_output),
    SCENE(unread_output),
    SCENE(blocked_output),
    {0},
};
