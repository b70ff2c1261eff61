/* The calling conventions of 32-bit Windows, in most of which the callee pops its arguments. */
#include <stddef.h>

#pragma clang diagnostic ignored "-Wignored-attributes" /* The linter reads this as x86-64. */

#define FRAME __attribute__((noinline))

typedef struct {
    int parts[4];
} large;

static volatile int sink;

FRAME int __cdecl by_cdecl(int a, int b, int c)
{
    return a + b + c + sink;
}

FRAME int __stdcall by_stdcall(int a, int b, int c)
{
    return a & 1 ? by_cdecl(a, b, c) + 1 : c;
}

FRAME int __fastcall by_fastcall(int a, int b, int c, int d)
{
    return by_stdcall(a, b, c) + by_stdcall(d, c, b);
}

FRAME int __thiscall by_thiscall(const int *self, int a, int b)
{
    return by_fastcall(*self, a, b, sink) + 1;
}

FRAME int __vectorcall by_vectorcall(int a, int b, int c, double d)
{
    return by_cdecl(a, b, c) + (int)d;
}

FRAME large __stdcall by_value(large value, int a)
{
    value.parts[a & 3] = by_stdcall(a, a, a);
    return value;
}

/* It has no return of its own. */
FRAME int __stdcall by_tail_call(int a, int b, int c)
{
    return by_stdcall(a, b, c);
}

FRAME _Noreturn void __stdcall stop(int code)
{
    for (;;)
        sink = code;
}

FRAME int __stdcall checks_first(int a, int b)
{
    if (a < 0)
        stop(b);
    return a + b;
}

static int(__cdecl *volatile to_cdecl)(int, int, int) = by_cdecl;
static int(__stdcall *volatile to_stdcall)(int, int, int) = by_stdcall;
static int(__fastcall *volatile to_fastcall)(int, int, int, int) = by_fastcall;
static int(__thiscall *volatile to_thiscall)(const int *, int, int) = by_thiscall;

FRAME int calls_directly(int x)
{
    large value = by_value((large){{x, 1, 2, 3}}, x);
    return by_cdecl(x, 1, 2) + by_stdcall(x, by_tail_call(x, 2, 3), 4) + by_fastcall(x, 1, 2, 3) +
           by_thiscall(value.parts, x, 2) + by_vectorcall(x, 1, 2, 3.5) + checks_first(x, 2);
}

/* Nothing says what these callees pop. */
FRAME int __stdcall calls_indirectly(int x)
{
    int sum = to_stdcall(x, 1, 2) + to_cdecl(x, 3, 4);
    for (int i = 0; i < x % 3; i++)
        sum += i & 1 ? to_fastcall(x, i, sum, 5) : to_thiscall(&x, to_cdecl(i, 6, 7), 8);
    return (sum & 7) + to_stdcall(to_stdcall(x, 9, 10), by_stdcall(x, 1, 2), 11);
}

FRAME int __fastcall switches_between_calls(int x, int y, int z)
{
    int sum = to_stdcall(x, y, z);
    switch (x % 6) {
    case 0:
        sum += to_stdcall(1, 2, 3);
        break;
    case 1:
        sum -= to_cdecl(y, 2, 3);
        break;
    case 2:
        sum ^= by_stdcall(z, 2, 3);
        break;
    case 3:
        sum |= to_fastcall(1, y, 3, z);
        break;
    case 4:
        sum = sink;
        break;
    default:
        sum = to_thiscall(&y, 1, 2);
    }
    return to_stdcall(sum & 3, y, z) + 1;
}

FRAME int __stdcall realigned(int x, size_t size)
{
    _Alignas(32) int aligned[8] = {x};
    int *variable = __builtin_alloca(size);
    *variable = x;
    return to_thiscall(aligned, 1, 2) + by_thiscall(variable, 3, 4);
}

int entry(const void *input, size_t size)
{
    (void)input;
    for (int i = 0; i < 12; i++) {
        sink = (calls_directly(i) + calls_indirectly(i)) & 1;
        sink = (switches_between_calls(i, 1, 2) + realigned(i, size + 8)) & 1;
    }
    return 0;
}
