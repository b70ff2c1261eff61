/* Built under two names, so that the loader puts different code at the same address. */
#include "blocks.h"

#ifndef SIZE
#define SIZE 1
#endif

DEFINE_SITE(NAME, malloc(SIZE)) /* NOLINT(clang-analyzer-unix.Malloc): it is to be live. */

int run(void)
{
    return !NAME();
}
