/* As much of a system as parsers.c needs under an emulator, and its entry point. */
#if !__STDC_HOSTED__
#include "libc.h"

#include <unspool/symbolize.h>
#include <unspool/unwind.h>

#include "base/file.h"
#include "base/jobs.h"
#include "base/once.h"

int errno;
static struct bytes only_file;

int run_parsers(const char *path);

static bool ignore_rule(void *context, const unspool_rule *rule)
{
    return true;
}

/* Later visits to an address are not checked, so they cost little, and they reach more code. */
static int ask_about_everything(unspool_module *module)
{
    unspool_section text;
    if (!module || !unspool_module_section(module, ".text", &text))
        return 1;
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    for (size_t offset = 0; offset < text.data_size; offset += 23) {
        unspool_source_frame frames[4];
        unspool_source_info info;
        unspool_symbolize(symbolizer, text.link_address + offset, ~0U, frames, 4, &info);
        unspool_rule_at(module, text.link_address + offset, ignore_rule, NULL);
    }
    return 0;
}

int entry(const void *input, size_t size)
{
    only_file = (struct bytes){input, size};
    return run_parsers("input") || ask_about_everything(unspool_module_open("input", NULL, NULL));
}

bool us_file_map(const char *path, struct bytes *contents, unspool_error *error)
{
    *contents = only_file;
    return true;
}

void us_file_unmap(struct bytes contents)
{
}

/* The file counts as a copy, so nothing watches it for changes. */
size_t us_file_heap_size(struct bytes contents)
{
    return contents.size;
}

size_t us_count_jobs(size_t wanted)
{
    return 1;
}

bool us_once_claim(struct once *once)
{
    return true;
}

void us_once_end(struct once *once)
{
    atomic_store(&once->state, ONCE_DONE);
}

/* Nothing is used twice, so all is zero at first. */
void *malloc(size_t size)
{
    static _Alignas(16) char heap[8 << 20];
    static size_t used;
    size = (size + 15) / 16 * 16;
    return size > sizeof heap - used ? NULL : heap + (used += size) - size;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *memory, size_t size)
{
    void *moved = malloc(size);
    return moved && memory ? memmove(moved, memory, size) : moved;
}

void free(void *memory)
{
}

void *memchr(const void *memory, int byte, size_t size)
{
    for (const char *at = memory; size--; at++) {
        if (*at == (char)byte)
            return (void *)at;
    }
    return NULL;
}

int memcmp(const void *a, const void *b, size_t size)
{
    for (const unsigned char *left = a, *right = b; size--; left++, right++) {
        if (*left != *right)
            return *left - *right;
    }
    return 0;
}

void *memcpy(void *out, const void *in, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)out)[i] = ((const char *)in)[i];
    return out;
}

void *memmove(void *out, const void *in, size_t size)
{
    if (out < in)
        return memcpy(out, in, size);
    while (size--)
        ((char *)out)[size] = ((const char *)in)[size];
    return out;
}

void *memset(void *out, int byte, size_t size)
{
    while (size--)
        ((char *)out)[size] = (char)byte;
    return out;
}

void bzero(void *out, size_t size)
{
    memset(out, 0, size);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): as macOS names it. */
void __bzero(void *out, size_t size)
{
    memset(out, 0, size);
}

size_t strnlen(const char *string, size_t size)
{
    const char *end = memchr(string, 0, size);
    return end ? (size_t)(end - string) : size;
}

size_t strlen(const char *string)
{
    return strnlen(string, SIZE_MAX);
}

char *strdup(const char *string)
{
    return memcpy(malloc(strlen(string) + 1), string, strlen(string));
}

char *strchr(const char *string, int byte)
{
    return memchr(string, byte, strlen(string) + 1);
}

int strncmp(const char *a, const char *b, size_t size)
{
    return memcmp(a, b, MIN(strnlen(a, size) + 1, size));
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, SIZE_MAX);
}

size_t strspn(const char *string, const char *set)
{
    size_t size = 0;
    while (string[size] && strchr(set, string[size]))
        size++;
    return size;
}

char *strstr(const char *string, const char *part)
{
    while (*string && strncmp(string, part, strlen(part)))
        string++;
    return *string ? (char *)string : NULL;
}

/* Only strings matter to anyone, so the text ends at any other conversion. */
int vsnprintf(char *out, size_t capacity, const char *format, va_list arguments)
{
    size_t size = 0;
    for (; *format && (*format != '%' || format[1] == 's'); format += 1 + (*format == '%')) {
        const char *part = *format == '%' ? va_arg(arguments, const char *) : (char[]){*format, 0};
        for (; *part; part++) {
            if (++size < capacity)
                out[size - 1] = *part;
        }
    }
    if (capacity)
        out[MIN(size, capacity - 1)] = '\0';
    return (int)size;
}

int snprintf(char *out, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(out, capacity, format, arguments);
    va_end(arguments);
    return size;
}

#if defined(__i386__) /* Windows has these in place of 64-bit division. */
__stdcall uint64_t divide(uint64_t dividend, uint64_t divisor) __asm__("__aulldiv");
__stdcall uint64_t modulo(uint64_t dividend, uint64_t divisor) __asm__("__aullrem");
__stdcall int64_t divide_signed(int64_t dividend, int64_t divisor) __asm__("__alldiv");

__stdcall uint64_t divide(uint64_t dividend, uint64_t divisor)
{
    uint64_t quotient = 0;
    for (int bit = 63; bit >= 0; bit--) {
        if (dividend >> bit >= divisor) {
            dividend -= divisor << bit;
            quotient |= UINT64_C(1) << bit;
        }
    }
    return quotient;
}

__stdcall uint64_t modulo(uint64_t dividend, uint64_t divisor)
{
    return dividend - divide(dividend, divisor) * divisor;
}

__stdcall int64_t divide_signed(int64_t dividend, int64_t divisor)
{
    int64_t quotient = divide(MAX(dividend, -dividend), MAX(divisor, -divisor));
    return (dividend < 0) == (divisor < 0) ? quotient : -quotient;
}
#endif
#endif
