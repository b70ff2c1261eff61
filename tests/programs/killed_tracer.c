/* Preloaded, this kills its process after $PTRACE_CALLS calls of ptrace(). */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long ptrace(int request, int thread, void *address, void *data)
{
    static long count;
    const char *limit = getenv("PTRACE_CALLS");
    long result = syscall(SYS_ptrace, request, thread, address, data);
    if (limit && ++count == strtol(limit, NULL, 10))
        kill(getpid(), SIGKILL);
    return result;
}
