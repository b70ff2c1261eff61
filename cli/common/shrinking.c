/* Survives a mapped file that is cut short, as `cp` does to its target: what was cut reads as 0. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli.h"

static void (*on_other_bus_error)(int);

/* Puts zeros in place of the rest of the file, and says so. */
static bool blank_rest_of_mapping(char *page, char *maps_line)
{
    char *rest;
    uintmax_t start = strtoumax(maps_line, &rest, 16), end = strtoumax(rest + 1, &rest, 16);
    char *path = strchr(rest, '/');
    if ((uintptr_t)page < start || (uintptr_t)page >= end || !path ||
        strncmp(rest, " r--p", 5) != 0)
        return false;
    path[strcspn(path, "\n")] = '\0';
    warn_user(&(struct shared_options){0},
              "%s: the file shrank while it was read, so some answers from it may be missing",
              path);
    return mmap(page, (size_t)(end - (uintptr_t)page), PROT_READ,
                MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

/* The signal comes from a read of input, and never from inside malloc(), so stdio can be used. */
static void on_bus_error(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    static _Thread_local char *last_page;
    char *page = NULL;
    if (info->si_code == BUS_ADRERR) /* A signal that was sent has a pid in place of the address. */
        page = (char *)info->si_addr - (uintptr_t)info->si_addr % (size_t)getpagesize();
    FILE *maps = page && page != last_page ? fopen("/proc/self/maps", "re") : NULL;
    if (!maps) {
        signal(signal_number, on_other_bus_error);
        raise(signal_number);
        return;
    }
    last_page = page; /* Another thread may have mended it, so the read gets one more try. */
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps) && !blank_rest_of_mapping(page, line))
        continue;
    fclose(maps);
}

void survive_shrinking_files(void (*otherwise)(int))
{
    on_other_bus_error = otherwise;
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}
