/* Each of the C library's ways to allocate, with sizes that tell them apart. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <string.h>

#include "blocks.h"

/* Leaks and empty blocks are what is measured. */
/* NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI) */

static volatile size_t huge = SIZE_MAX / 2;

static void *aligned_by_posix(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : NULL;
}

DEFINE_SITE(by_malloc, malloc(1001))
DEFINE_SITE(by_calloc, calloc(2, 501))
DEFINE_SITE(by_realloc, realloc(used(NULL), 1003))
DEFINE_SITE(by_reallocarray, reallocarray(used(NULL), 4, 251))
DEFINE_SITE(by_memalign, memalign(64, 1005))
DEFINE_SITE(by_posix_memalign, aligned_by_posix(1006))
DEFINE_SITE(by_aligned_alloc, aligned_alloc(16, 1008))
DEFINE_SITE(by_valloc, valloc(1009))
DEFINE_SITE(by_strdup, strdup(used("0123456789")))
DEFINE_SITE(of_no_bytes, malloc(0))
DEFINE_SITE(to_be_grown, malloc(100))
DEFINE_SITE(to_be_kept, malloc(200))
DEFINE_SITE(at_the_peak, malloc(5000000))
DEFINE_SITE(after_the_peak, malloc(300))

SITE void *grown(void *block)
{
    return used(realloc(block, 400000));
}

SITE void refused(void *block)
{
    errno = 0;
    CHECK(!used(malloc(huge)) && errno == ENOMEM);
    CHECK(!used(calloc(huge, huge)) && !used(realloc(block, huge)));
}

int main(void)
{
    void *(*const sites[])(void) = {
        by_malloc,         by_calloc,        by_realloc, by_reallocarray, by_memalign,
        by_posix_memalign, by_aligned_alloc, by_valloc,  by_strdup,       of_no_bytes};
    for (size_t i = 0; i < 3 * sizeof sites / sizeof *sites; i++) {
        void *block = sites[i / 3]();
        CHECK(block);
        if (i % 3)
            free(block);
    }
    grown(to_be_grown());
    refused(to_be_kept());
    free(at_the_peak());
    after_the_peak();
    return 0;
}
/* NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI) */
