/* Giving up the capabilities that the agent needs only to start, or not at all. */
#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent.h"

#define BIT(capability) (UINT64_C(1) << (capability))

static uint64_t needed_capabilities(void)
{
    uint64_t needed = BIT(CAP_DAC_READ_SEARCH) |    /* Others' binaries and logs. */
                      BIT(CAP_SYS_PTRACE) |         /* Their containers, and runtimes' memory. */
                      BIT(CAP_CHECKPOINT_RESTORE) | /* Deleted binaries. */
                      BIT(CAP_SYSLOG) |             /* The kernel's symbols. */
                      BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_IPC_LOCK);
    /* Before Linux 5.9, CAP_SYS_ADMIN stands for some of them. */
    return prctl(PR_CAPBSET_READ, CAP_CHECKPOINT_RESTORE) < 0 ? needed | BIT(CAP_SYS_ADMIN)
                                                              : needed;
}

/* Capabilities belong to a thread, and only it can change them. Signal-safe. */
static bool drop_for_this_thread(void)
{
    uint64_t needed = needed_capabilities();
    /* This needs CAP_SETPCAP. Without it, no_new_privs keeps the rest out of reach. */
    for (unsigned long capability = 0; capability < 64; capability++) {
        if (!(needed & BIT(capability)))
            prctl(PR_CAPBSET_DROP, capability);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        sets[i].effective &= (uint32_t)(needed >> 32 * i);
        sets[i].permitted &= (uint32_t)(needed >> 32 * i);
        sets[i].inheritable = 0;
    }
    return syscall(SYS_capset, &header, sets) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

/* The library's threads block every signal but those of faults, so SIGSYS carries the order. */
static void on_order(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (info->si_code != SI_TKILL || info->si_pid != getpid() || !drop_for_this_thread()) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved_errno;
}

struct thread_state {
    bool is_privileged, is_running;
};

/* All false for a thread that has ended. */
static struct thread_state state_of(long tid)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/self/task/%ld/status", tid);
    FILE *status = fopen(line, "re");
    struct thread_state state = {0};
    while (status && fgets(line, sizeof line, status)) {
        state.is_running |= strncmp(line, "State:\tR", strlen("State:\tR")) == 0;
        state.is_privileged |=
            strcmp(line, "NoNewPrivs:\t0\n") == 0 ||
            (strncmp(line, "CapPrm:", strlen("CapPrm:")) == 0 &&
             (strtoull(line + strlen("CapPrm:"), NULL, 16) & ~needed_capabilities()));
    }
    if (status)
        fclose(status);
    return state;
}

/*
 * Returns whether to look again, as a thread may have started another meanwhile. One that is stuck
 * in the kernel is not waited for: it takes the signal before it does anything else.
 */
static bool order_threads(DIR *threads)
{
    bool is_unsettled = false;
    rewinddir(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        long tid = strtol(entry->d_name, NULL, 10);
        if (!tid || !state_of(tid).is_privileged || syscall(SYS_tgkill, getpid(), tid, SIGSYS) != 0)
            continue;
        struct thread_state state = state_of(tid);
        is_unsettled |= state.is_running || !state.is_privileged;
    }
    return is_unsettled;
}

int drop_privileges(void)
{
    DIR *threads = drop_for_this_thread() ? opendir("/proc/self/task") : NULL;
    if (!threads)
        return fail("cannot drop capabilities: %s", strerror(errno));
    struct sigaction action = {.sa_sigaction = on_order, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGSYS, &action, NULL);
    while (order_threads(threads))
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    closedir(threads);
    return EXIT_DONE;
}
