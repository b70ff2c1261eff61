// Each of C++'s operators, and whichever allocator's own functions are there.
#include <dlfcn.h>

#include <new>

#include "blocks.h"

static constexpr std::align_val_t wide{128};
static volatile size_t huge = size_t(1) << (8 * sizeof(size_t) - 2);

extern "C" {
DEFINE_SITE(by_new, operator new(2001))
DEFINE_SITE(by_new_array, operator new[](2002))
DEFINE_SITE(by_nothrow_new, operator new(2003, std::nothrow))
DEFINE_SITE(by_aligned_new, operator new(2048, wide))
DEFINE_SITE(by_aligned_nothrow_new_array, operator new[](4096, wide, std::nothrow))

SITE void by_own_function(const char *allocate, const char *release)
{
    auto make = reinterpret_cast<void *(*)(size_t, int)>(dlsym(RTLD_DEFAULT, allocate));
    auto drop = reinterpret_cast<void (*)(void *, int)>(dlsym(RTLD_DEFAULT, release));
    used(make(3000, 0));
    drop(used(make(3000, 0)), 0);
}

SITE int run(int argc, char **argv)
{
    try {
        if (argc == 1) // mimalloc aborts instead.
            used(operator new(huge));
        CHECK(argc > 1);
    } catch (const std::bad_alloc &) {
    }
    by_new(), operator delete(by_new()), operator delete(by_new(), 2001);
    by_new_array(), operator delete[](by_new_array()), operator delete[](by_new_array(), 2002);
    for (int i = 0; i < 3; i++) {
        void *blocks[] = {by_nothrow_new(), by_aligned_new(), by_aligned_nothrow_new_array()};
        if (i) {
            operator delete(blocks[0], std::nothrow);
            operator delete(blocks[1], wide);
            operator delete[](blocks[2], 4096, wide);
        }
    }
    if (argc > 2)
        by_own_function(argv[1], argv[2]);
    return 0;
}
}

int main(int argc, char **argv)
{
    CHECK(run(argc, argv) == 0);
}
