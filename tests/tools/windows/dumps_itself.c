/*
 * dumps_itself FILE TYPE [jit] crashes beside a waiting thread, and writes a minidump of that type.
 * With "jit" it crashes below generated code, whose address it prints and whose page it saves.
 */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#include <dbghelp.h>

#include "jit.h"

#define KEPT static __attribute__((noinline))

static char **arguments;
static HANDLE has_started, never_set;
static int *volatile nowhere;

static LONG WINAPI write_dump(EXCEPTION_POINTERS *exception)
{
    MINIDUMP_EXCEPTION_INFORMATION crash = {GetCurrentThreadId(), exception, FALSE};
    HANDLE file = CreateFileA(arguments[1], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    if (MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file,
                          (MINIDUMP_TYPE)strtol(arguments[2], NULL, 0), &crash, NULL, NULL))
        printf("dumped %lu %p\n", GetCurrentThreadId(), (void *)jit_memory);
    fflush(stdout);
    ExitProcess(0);
}

KEPT DWORD WINAPI waiter(void *unused)
{
    SignalObjectAndWait(has_started, never_set, INFINITE, FALSE);
    return unused != NULL;
}

static inline __attribute__((always_inline)) void write_nowhere(void)
{
    *nowhere = 1;
}

KEPT void crash(void)
{
    write_nowhere();
}

KEPT void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[5000];
    room[depth] = 0;
    if (depth > 1)
        descend(depth - 1);
    else if (jit_memory)
        ((jit_fn *)jit_memory)(crash);
    else
        crash();
    room[0] = room[depth];
}

int main(int count, char **words)
{
    arguments = words;
    if (count > 3) {
        jit_compile(40);
        FILE *page = fopen("page", "wb");
        fwrite(jit_memory, JIT_SIZE, 1, page);
        fclose(page);
    }
    has_started = CreateEventA(NULL, FALSE, FALSE, NULL);
    never_set = CreateEventA(NULL, FALSE, FALSE, NULL);
    CreateThread(NULL, 0, waiter, NULL, 0, NULL);
    WaitForSingleObject(has_started, INFINITE);
    AddVectoredExceptionHandler(1, write_dump);
    descend(3);
    return 1;
}
