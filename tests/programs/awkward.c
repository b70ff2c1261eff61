/* Every awkward kind of frame, once each, and then a tour of libc. It is meant to be stepped. */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <alloca.h>
#include <fnmatch.h>
#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, unused)) static

enum {
    ROUNDS = 40
};

/* In parsers.c, for the builds that have it. */
__attribute__((weak)) int run_parsers(const char *path);

static volatile int sink;

FRAME void touch(volatile char *memory, size_t size)
{
    memory[0] = memory[size - 1] = (char)sink;
}

FRAME int leaf(int x)
{
    return x * 3 + sink;
}

FRAME int tail_call(int x)
{
    return leaf(x + 1);
}

FRAME int recurse(int depth)
{
    return depth ? recurse(depth - 1) * 2 + sink : tail_call(depth);
}

FRAME int early_return(int x)
{
    if (x & 1)
        return x;
    int first = leaf(x), second = leaf(first);
    return x & 2 ? first : first * second + leaf(x);
}

FRAME int jump_table(int x)
{
    switch (x) {
    case 0:
        return leaf(x) + 1;
    case 1:
        return leaf(7) * 2;
    case 2:
        return tail_call(x);
    case 3:
        return sink;
    case 4:
        return leaf(sink) - leaf(x);
    default:
        return 9;
    }
}

FRAME void with_alloca(size_t size)
{
    touch(alloca(size), size);
    sink = leaf(1);
}

FRAME void realigned(size_t size)
{
    _Alignas(64) char aligned[64];
    char variable[size];
    touch(aligned, sizeof aligned);
    touch(variable, size);
}

FRAME void large_frame(void)
{
    char buffer[70000];
    touch(buffer, sizeof buffer);
}

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>

/* The size of its frame depends on the length of the vectors, so its table reads VG. */
FRAME void scalable_frame(void)
{
    svint8_t vector = svdup_s8(1);
    touch((volatile char *)&vector, 16);
    sink = (int)svaddv(svptrue_b8(), vector) & 1;
}
#else
#define scalable_frame() (void)0
#endif

FRAME int many_arguments(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    int sum = 0;
    while (count--)
        sum += leaf(va_arg(arguments, int));
    va_end(arguments);
    return sum;
}

FRAME int compare(const void *a, const void *b)
{
    return leaf(*(const int *)a) - leaf(*(const int *)b);
}

static void on_interrupt(int signal_number)
{
    sink = leaf(signal_number) & 1;
}

static void on_outer_signal(int signal_number)
{
    raise(SIGALRM);
    sink = recurse(signal_number & 1) & 1;
}

FRAME void signals(void)
{
    static char other_stack[1 << 16];
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_outer_signal}, NULL);
    raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_outer_signal, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
}

FRAME void with_vfork(void)
{
    pid_t child =
        vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it is the subject. */
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

FRAME void tour_of_libc(void)
{
    int numbers[] = {5, 3, 9, 1, 7};
    qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare);

    char text[200];
    struct timespec now;
    struct tm date;
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(text, sizeof text, "%g %5d %-8s %#lx %.3e", 2.5 + sink, 42, "word", 255UL, 1e100);
    sink =
        (int)strtod(text, NULL) + (int)strtol(text + 4, NULL, 0) + fnmatch("*[0-9] w?rd*", text, 0);
    strftime(text, sizeof text, "%c %j %U", gmtime_r(&now.tv_sec, &date));

    regex_t pattern;
    regmatch_t matches[3];
    if (regcomp(&pattern, "(a|b+)c([0-9])$", REG_EXTENDED) == 0) {
        sink = regexec(&pattern, "xbbc7", 3, matches, 0);
        regfree(&pattern);
    }
}

/* The return address of its last call lies in whatever follows it. */
FRAME _Noreturn void never_returns(int status)
{
    sink = leaf(status);
    exit(status);
}

int main(int argc, char **argv)
{
#ifndef EMULATED /* There a child would share the stepper's connection. */
    with_vfork();
#endif
    signals();
    for (int i = 0; i < ROUNDS; i++) {
        sink = (recurse(i % 4) + early_return(i) + jump_table(i % 6)) & 1;
        with_alloca((size_t)argc * 100);
        realigned((size_t)argc * 24);
        large_frame();
        scalable_frame();
        sink = many_arguments(9, 1, 2, 3, 4, 5, 6, 7, 8, i) & 1;
    }
    sigaction(SIGUSR2, NULL, &(struct sigaction){0}); /* Tells the stepper to stop interrupting. */
    tour_of_libc();
    never_returns(run_parsers ? run_parsers(argv[1]) : 0);
}
