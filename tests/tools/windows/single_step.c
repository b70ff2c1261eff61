/* Steps through generated code, and compares the whole backtrace with a shadow stack each time. */
#include <stdio.h>
#include <stdlib.h>
#include <unspool/backtrace.h>
#include <windows.h>

#include "jit.h"

enum {
    MOST_FRAMES = 64,
    TRAP_FLAG = 0x100,
    LONGEST_CALL = 8,
};

static struct call {
    uint64_t return_address, slot;
} shadow[MOST_FRAMES];
static size_t depth;
static uint64_t last_pc, last_sp;
static volatile BOOL is_done;
static int steps, in_jit, faults;

static void follow_calls(uint64_t pc, uint64_t sp)
{
    uint64_t top = *(const uint64_t *)sp; /* NOLINT(performance-no-int-to-ptr) */
    while (shadow[depth - 1].slot < sp)
        depth--;
    if (sp == last_sp - sizeof top && top - last_pc - 1 < LONGEST_CALL && top != pc)
        shadow[depth++] = (struct call){top, sp};
    last_pc = pc;
    last_sp = sp;
}

static BOOL is_exact(const CONTEXT *context)
{
    unspool_frame frames[MOST_FRAMES];
    unspool_end end;
    size_t count = unspool_backtrace(context, frames, MOST_FRAMES, &end);
    BOOL is_same =
        end == UNSPOOL_END_ROOT && count == depth + 1 && frames[0].address == context->Rip;
    for (size_t i = 1; is_same && i < count; i++)
        is_same = frames[i].address == shadow[depth - i].return_address;
    for (size_t i = 0; !is_same && !faults && i <= depth; i++)
        fprintf(stderr, "%#llx, found %#llx\n", i ? shadow[depth - i].return_address : context->Rip,
                i < count ? frames[i].address : 0);
    return is_same;
}

static LONG CALLBACK on_step(EXCEPTION_POINTERS *exception)
{
    CONTEXT *context = exception->ContextRecord;
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP)
        return EXCEPTION_CONTINUE_SEARCH;
    follow_calls(context->Rip, context->Rsp);
    steps++;
    in_jit += context->Rip - (uintptr_t)jit_memory < JIT_SIZE;
    faults += !is_exact(context);
    context->EFlags = is_done ? context->EFlags & ~(DWORD)TRAP_FLAG : context->EFlags | TRAP_FLAG;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static int compare(const void *first, const void *second)
{
    return *(const char *)first - *(const char *)second;
}

/* Its frame has a size that varies, and it is called back from a DLL. */
static void sort_letters(void)
{
    static volatile size_t count = 12;
    char *letters = __builtin_alloca(count);
    for (size_t i = 0; i < count; i++)
        letters[i] = (char)(i * 7 % 5);
    qsort(letters, count, 1, compare);
}

static __attribute__((noinline)) void step_through(jit_fn *function)
{
    /* Wine goes on past the zero that ends the stack. */
    void *callers[MOST_FRAMES] = {0};
    size_t count = 0;
    RtlCaptureStackBackTrace(1, MOST_FRAMES - 1, callers, NULL);
    while (callers[count])
        count++;
    while (count)
        shadow[depth++] = (struct call){(uintptr_t)callers[--count], UINT64_MAX};
    /* The first trap comes after the instruction that follows. */
    __asm__ volatile("pushfq; orq %0, (%%rsp); popfq; nop" : : "i"(TRAP_FLAG) : "memory");
    for (int i = 0; i < 3; i++)
        function(sort_letters);
    is_done = TRUE;
}

int main(int argc, char **argv)
{
    if (argc != 2 || !unspool_self_open(NULL, NULL))
        return 1;
    jit_fn *function = jit_compile(40);
    jit_add_table(argv[1]);
    AddVectoredExceptionHandler(1, on_step);
    step_through(function);
    printf("%d steps, %d in generated code, %d faults\n", steps, in_jit, faults);
    return 0;
}
