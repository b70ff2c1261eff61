/* The ways in which a process lives and ends. The first argument picks one. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blocks.h"

/* It leaks, starts children in every way and scribbles, all on purpose. */
/* NOLINTBEGIN(clang-analyzer-unix.*,clang-analyzer-security.*,cert-env33-c,performance-*) */

enum {
    THREADS = 4,
    ROUNDS = 5000,
    LARGE = 1000000,
};

DEFINE_SITE(in_parent, malloc(LARGE))
DEFINE_SITE(in_child, malloc(2 * LARGE))
DEFINE_SITE(small, malloc(10))

static void await_child(void)
{
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

/* Each thread frees what the others have allocated. */
SITE void *swap_blocks(void *name)
{
    static void *shared[64];
    pthread_setname_np(pthread_self(), name);
    for (unsigned i = 0; i < ROUNDS; i++)
        free(__atomic_exchange_n(&shared[i % 64], small(), __ATOMIC_ACQ_REL));
    return NULL;
}

SITE void run_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, swap_blocks, "worker");
    for (int i = 0; i < 10; i++) { /* The other threads are often inside the hook now. */
        if (fork() == 0)
            _exit(!in_child());
        await_child();
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static sem_t has_lock, has_allocated;

static int hold_lock(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    sem_post(&has_lock);
    sem_wait(&has_allocated);
    return 1;
}

static void *lock_loader(void *unused)
{
    dl_iterate_phdr(hold_lock, NULL);
    return unused;
}

SITE void allocate_under_lock(void)
{
    pthread_t thread;
    sem_init(&has_lock, 0, 0);
    sem_init(&has_allocated, 0, 0);
    pthread_create(&thread, NULL, lock_loader, NULL);
    sem_wait(&has_lock);
    in_parent();
    sem_post(&has_allocated);
    pthread_join(thread, NULL);
}

SITE void start_children(char *self)
{
    char *words[] = {self, "child", NULL}, *nothing[] = {NULL}, command[4096];
    snprintf(command, sizeof command, "'%s' child", self);
    clearenv();
    for (int way = 0; way < 8; way++) {
        if (way == 0 ? vfork() : fork()) {
            await_child();
            continue;
        }
        if (way == 0)
            execve(self, words, nothing);
        for (int descriptor = 3; descriptor < 1024; descriptor++)
            close(descriptor);
        if (way == 1)
            execv(self, words);
        else if (way == 2)
            execvp(self, words);
        else if (way == 3)
            execl(self, self, "child", NULL);
        else if (way == 4)
            execle(self, self, "child", NULL, nothing);
        else if (way == 5)
            execlp(self, self, "child", NULL);
        else if (way == 6)
            fexecve(open(self, O_RDONLY), words, nothing);
        else if (way == 7)
            execvpe(self, words, nothing);
        _exit(1);
    }
    CHECK(posix_spawn(&(pid_t){0}, self, NULL, NULL, words, nothing) == 0);
    await_child();
    CHECK(posix_spawnp(&(pid_t){0}, self, NULL, NULL, words, nothing) == 0);
    await_child();
    CHECK(system(command) == 0 && pclose(popen(command, "r")) == 0);
}

/* The second child is made behind the C library's back, and neither's free is the parent's. */
SITE void fork_twice(void)
{
    void *block = in_parent();
    for (int i = 0; i < 2; i++) {
        if ((i ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) == 0) {
            free(block);
            _exit(!in_child());
        }
        await_child();
    }
}

SITE void use_plugins(char **paths)
{
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        CHECK(plugin);
        CHECK(((int (*)(int, char **))dlsym(plugin, "run"))(1, paths) == 0);
        dlclose(plugin);
    }
}

SITE void churn(long count)
{
    for (long i = 0; i < count; i++) {
        errno = EDOM;
        free(small());
        CHECK(*(volatile int *)&errno == EDOM);
    }
}

__attribute__((noinline)) static void recurse(int depth)
{
    depth ? recurse(depth - 1) : (void)in_parent();
    used(NULL);
}

static void pause_for_test(void)
{
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &(char){0}, 1) == 0);
}

/* A stray write may land in the shared memory too. */
static void overwrite_ring(void)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, "unspool-alloc (deleted)"))
            memset((void *)strtoul(line, NULL, 16), 0x55, sizeof(int));
    }
}

#define IS(name) (strcmp(argv[1], name) == 0)

int main(int argc, char **argv)
{
    CHECK(argc > 1 && !dlerror());
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (IS("crash") || IS("_exit") || IS("kill") || IS("exec") || IS("wait"))
        in_parent();
    if (IS("crash") || IS("kill"))
        raise(IS("kill") ? SIGKILL : SIGSEGV);
    if (IS("_exit"))
        _exit(3);
    if (IS("exec"))
        execl(argv[0], argv[0], "child", NULL);
    if (IS("child"))
        in_child();
    if (IS("threads"))
        run_threads();
    if (IS("lock"))
        allocate_under_lock();
    if (IS("children"))
        start_children(argv[0]);
    if (IS("fork"))
        fork_twice();
    if (IS("plugins"))
        use_plugins(argv + 2);
    if (IS("deep"))
        recurse((int)strtol(argv[2], NULL, 10));
    if (IS("overwrite"))
        overwrite_ring();
    if (IS("wait"))
        pause_for_test();
    if (IS("wait") || IS("churn"))
        churn(strtol(argv[2], NULL, 10));
    if (IS("wait"))
        puts("done");
    return 0;
}
/* NOLINTEND(clang-analyzer-unix.*,clang-analyzer-security.*,cert-env33-c,performance-*) */
