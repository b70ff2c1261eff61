/* Where processes have no counters to hang up, pidfds tell when they have exited. */
#include <poll.h>

#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    /* A listing misses a child with a lower pid than its parent, if the parent exits meanwhile. */
    LISTINGS = 2,
};

int us_open_pidfd(int32_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

bool us_has_exited(int pidfd)
{
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0;
}

int us_open_if_alive(int32_t pid)
{
    int process = us_open_pidfd(pid);
    if (process < 0 || !us_has_exited(process))
        return process;
    close(process);
    return -1;
}

int us_open_survivor(const struct counters *counters)
{
    int survivor = -1;
    for (unsigned listing = 0; survivor < 0 && listing < LISTINGS; listing++) {
        DIR *folder = open_task_list(-1, NULL);
        for (int32_t pid; folder && survivor < 0 && (pid = next_task_id(folder));) {
            if (counters->follows(counters->follower, (uint32_t)pid))
                survivor = us_open_if_alive(pid);
        }
        if (folder)
            closedir(folder);
    }
    return survivor;
}
