// Has its own malloc(), which crashes from some point on, for whoever calls it.
#include <cstddef>

#include <unspool/backtrace.h>

extern "C" void *glibc_malloc(size_t size) __asm__("__libc_malloc");

static int *volatile nowhere;
static volatile bool is_broken;

extern "C" void *malloc(size_t size)
{
    if (is_broken)
        *nowhere = 1;
    return glibc_malloc(size);
}

namespace shop
{
int *order(int count)
{
    return new int[count];
}
} // namespace shop

int main()
{
    unspool_crash_handler_options options = {};
    options.size = sizeof options;
    options.timeout_milliseconds = 200 * 1000;
    is_broken = unspool_crash_handler_install(&options, nullptr);
    return shop::order(3) != nullptr;
}
