/* Crashes with a corrupt heap, a lock that is held, or no descriptor left. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "crashing.h"

/* Overwrites all of it, with whatever the install or the loader has left there. */
FRAME void corrupt_heap(void)
{
    check(unspool_self_open(NULL, NULL));
    install();
    struct mallinfo2 heap = mallinfo2();
    memset((char *)sbrk(0) - heap.arena, 0x41, heap.arena);
    fault();
}

/* With a second thread, glibc holds its lock while it finds this out. */
FRAME void abort_in_malloc(void)
{
    pthread_join(start(do_nothing), NULL);
    install();
    char *volatile block = malloc(20 * PAGE);
    memset(block + malloc_usable_size(block), 0xff, sizeof(size_t));
    block = malloc(20 * PAGE);
    free(block);
}

static ssize_t stay_in_write(void *cookie, const char *data, size_t size)
{
    (void)cookie, (void)data, (void)size;
    stay();
}

/* malloc_stats() prints with the arena locked, and stderr too. */
static void *hold_malloc_lock(void *unused)
{
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = stay_in_write});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return unused;
}

FRAME void malloc_lock(void)
{
    install();
    start(hold_malloc_lock);
    await_ready();
    fault();
}

static int stay_in_listing(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)library, (void)size, (void)context;
    stay();
}

static void *hold_list_lock(void *unused)
{
    dl_iterate_phdr(stay_in_listing, NULL);
    return unused;
}

/* dlopen() holds the loader's main lock while it waits to read a FIFO. */
static void *hold_load_lock(void *unused)
{
    dlopen(option("fifo="), RTLD_NOW);
    return unused;
}

FRAME void loader_lock(void)
{
    install();
    start(hold_list_lock);
    await_ready();
    start(hold_load_lock);
    check(open(option("fifo="), O_WRONLY) >= 0);
    fault();
}

FRAME void no_descriptors(void)
{
    install();
    check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (dup(STDOUT_FILENO) >= 0)
        continue;
    fault();
}

const struct scene resource_scenes[] = {
    SCENE(corrupt_heap), SCENE(abort_in_malloc), SCENE(malloc_lock),
    SCENE(loader_lock),  SCENE(no_descriptors),  {0},
};
