/*
 * Spends its time in the stub that leads to labs(). A timer may never interrupt a jump that is only
 * passed through, so this one is made to jump to itself.
 */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static void finish(int number)
{
    (void)number;
    _exit(0);
}

int main(int count, char **arguments)
{
    (void)arguments;
    char *stub;
    __asm__("lea labs@PLT(%%rip), %0" : "=r"(stub));
    char *jump = memchr(stub, 0xff, 16); /* jmp *slot(%rip), after any prefixes */
    int32_t distance;
    memcpy(&distance, jump + 2, sizeof distance);
    memcpy(jump + 6 + distance, &stub, sizeof stub);

    signal(SIGVTALRM, finish);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    return labs(count) != 0;
}
