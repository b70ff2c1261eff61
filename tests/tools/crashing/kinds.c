/* Kinds of crash. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "crashing.h"

FRAME void plain(void)
{
    install();
    check(!option("moves") || chdir("..") == 0);
    fault();
}

FRAME void aborts(void)
{
    install();
    abort();
}

FRAME void traps(void)
{
    install();
    __builtin_trap();
}

FRAME void read_only(void)
{
    install();
    volatile char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
}

FRAME void past_file(void)
{
    install();
    volatile char *page = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
    *page = 1;
}

FRAME void sent(void)
{
    install();
    kill(getpid(), SIGSEGV);
}

/* A thread may send itself any code, so this needs no processor with protection keys. */
FRAME void protection_key(void)
{
    install();
    siginfo_t fault = {.si_signo = SIGSEGV, .si_code = 4}; /* SEGV_PKUERR */
    syscall(SYS_rt_tgsigqueueinfo, getpid(), getpid(), SIGSEGV, &fault);
}

FRAME void ignored(void)
{
    signal(SIGSEGV, SIG_IGN);
    install();
    kill(getpid(), SIGSEGV);
    say("went on\n");
    fault();
}

FRAME void twice_installed(void)
{
    check(unspool_self_open(NULL, NULL) && unspool_crash_handler_install(NULL, NULL));
    install();
    unspool_self_close();
    fault();
}

const struct scene kind_scenes[] = {
    SCENE(plain), SCENE(aborts),  SCENE(traps),           SCENE(read_only),      SCENE(past_file),
    SCENE(sent),  SCENE(ignored), SCENE(twice_installed), SCENE(protection_key), {0},
};
