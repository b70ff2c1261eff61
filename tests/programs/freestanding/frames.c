/* Every awkward kind of frame, with no need of a system. It is meant to be emulated. */
#include <stdarg.h>
#include <stddef.h>

#define FRAME __attribute__((noinline)) static

#if defined(__aarch64__)
#define FEW_REGISTERS "x19", "x20"
#define ALL_REGISTERS \
    FEW_REGISTERS, "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "d8", "d9"
#elif defined(__x86_64__)
#define FEW_REGISTERS "rbx", "r14"
#define ALL_REGISTERS FEW_REGISTERS, "r12", "r13", "r15", "rsi", "rdi", "xmm6"
#else
#define FEW_REGISTERS "esi"
#define ALL_REGISTERS FEW_REGISTERS, "ebx", "edi"
#endif

#if defined(_WIN32) && defined(__i386__)
#define CALLEE_POPS __stdcall
#else
#define CALLEE_POPS
#endif

enum {
    ROUNDS = 12
};

static volatile int sink;

FRAME void touch(volatile char *memory, size_t size)
{
    memory[0] = memory[size - 1] = (char)sink;
}

FRAME int leaf(int x)
{
    return x * 3 + sink;
}

static int (*volatile pointer)(int) = leaf;

FRAME int leaf_with_array(int x)
{
    volatile int array[60];
    array[x] = x;
    return array[x];
}

FRAME int leaf_with_large_array(int x)
{
    volatile char array[70000];
    array[x] = (char)x;
    return array[x];
}

FRAME int leaf_that_saves(int x)
{
    __asm__ volatile("" ::: FEW_REGISTERS);
    return x + sink;
}

FRAME int saves_all(int x)
{
    __asm__ volatile("" ::: ALL_REGISTERS);
    return leaf_that_saves(x) + 1;
}

FRAME int keeps_doubles(int x)
{
    double first = sink * 1.5, second = sink + 2.5;
    return (int)(leaf(x) * first + second);
}

FRAME int tail_call(int x)
{
    return leaf(x + 1);
}

FRAME int tail_call_after_frame(int x)
{
    return leaf(leaf(x) + x);
}

FRAME int indirect_tail_call(int x)
{
    return x & 1 ? pointer(x) : pointer(pointer(x) + x);
}

FRAME int recurse(int depth)
{
    return depth ? recurse(depth - 1) * 2 + sink : tail_call(depth);
}

/* Shrink-wrapped: one way through has no frame. */
FRAME int early_return(int x)
{
    if (x & 1)
        return x;
    int first = leaf(x), second = leaf(first);
    return x & 2 ? first : first * second + leaf(x);
}

/* Some cases have a frame and some have none. */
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

FRAME int switch_in_loop(int rounds)
{
    int sum = 0;
    for (int i = 0; i < rounds; i++) {
        switch ((i + sink) % 6) {
        case 0:
            sum += leaf(i);
            break;
        case 1:
            sum ^= sink;
            break;
        case 2:
            return tail_call(sum);
        case 3:
            sum -= early_return(i);
            break;
        case 4:
            sink = 0;
            break;
        default:
            sum *= 3;
        }
    }
    return sum;
}

FRAME void with_alloca(size_t size)
{
    touch(__builtin_alloca(size), size);
    sink = leaf(1);
}

FRAME void alloca_in_loop(size_t count)
{
    for (size_t i = 1; i <= count; i++) {
        if (i & 1)
            touch(__builtin_alloca(32), 32);
        sink = leaf(1) & 1;
    }
}

FRAME void realigned(void)
{
    _Alignas(64) char aligned[64];
    touch(aligned, sizeof aligned);
}

FRAME void realigned_and_variable(size_t size)
{
    _Alignas(64) char aligned[64];
    char variable[size];
    touch(aligned, sizeof aligned);
    touch(variable, size);
}

FRAME void medium_frame(void)
{
    char buffer[5000];
    touch(buffer, sizeof buffer);
}

FRAME int large_frame(int x)
{
    char buffer[70000];
    touch(buffer, sizeof buffer);
    return x + leaf(x);
}

FRAME void huge_frame(void)
{
    char buffer[600000];
    touch(buffer, sizeof buffer);
}

FRAME int variadic(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    int sum = 0;
    while (count--)
        sum += leaf(va_arg(arguments, int));
    va_end(arguments);
    return sum;
}

/* Its caller pushes some of these in the middle of its body. */
FRAME int CALLEE_POPS many_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i,
                                     int j)
{
    return leaf(a + b + c + d + e) + f + g + h + i + j;
}

static int(CALLEE_POPS *volatile to_many_arguments)(int, int, int, int, int, int, int, int, int,
                                                    int) = many_arguments;

FRAME int pushes_arguments(int x)
{
    return variadic(9, 1, 2, 3, 4, 5, 6, 7, 8, x) + to_many_arguments(x, 1, 2, 3, 4, 5, 6, 7, 8, x);
}

int entry(const void *input, size_t size)
{
    (void)input;
    for (int i = 0; i < ROUNDS; i++) {
        sink =
            (leaf_with_array(i) + leaf_with_large_array(i) + saves_all(i) + keeps_doubles(i)) & 1;
        sink = (tail_call_after_frame(i) + indirect_tail_call(i) + recurse(i % 4)) & 1;
        sink = (early_return(i) + jump_table(i % 6) + pushes_arguments(i) + large_frame(i)) & 1;
        sink = i % 6;
        sink = switch_in_loop(i) & 1;
        with_alloca(size + 100);
        alloca_in_loop(size + 3);
        realigned();
        realigned_and_variable(size + 24);
        medium_frame();
        huge_frame();
    }
    return 0;
}
