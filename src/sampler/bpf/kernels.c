#include "sampler/bpf/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "base/cursor.h"

#define LINUX(major, minor, patch) ((uint64_t)(major) << 40 | (uint64_t)(minor) << 20 | (patch))

/* Numbers that are missing count as 0. */
static uint64_t parse_release(const char *text)
{
    unsigned long numbers[3] = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoul(text, &end, 10);
        if (*end != '.')
            break;
        text = end + 1;
    }
    return LINUX(numbers[0], numbers[1], numbers[2]);
}

/*
 * From 5.19 on, a hardened kernel checks a read of user memory under vmap_area_lock. A sample that
 * interrupts the lock's holder then waits for ever, and soon all processors do. Linux's commit
 * d319f344561d, "mm: Fix copy_from_user_nofault()", is in 6.4, 6.3.10 and 6.1.36.
 */
static bool may_freeze(uint64_t release)
{
    return (release >= LINUX(5, 19, 0) && release < LINUX(6, 1, 36)) ||
           (release >= LINUX(6, 2, 0) && release < LINUX(6, 3, 10));
}

bool us_kernel_suits_bpf(const char *release, const char *version, unspool_error *error)
{
    uint64_t number = parse_release(release);
    /* Debian's release stays at 6.1.0, and its version has the true one, perhaps after an epoch. */
    const char *debian = strstr(version, "Debian ");
    debian = debian ? debian + strlen("Debian ") : "";
    uint64_t upstream = parse_release(debian[0] && debian[1] == ':' ? debian + 2 : debian);
    if (upstream >> 20 == number >> 20)
        number = upstream;

    if (number < LINUX(5, 17, 0)) /* It has no bpf_loop and no bpf_find_vma. */
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "it needs Linux 5.17, and this is %s",
                       release);
    return !may_freeze(number) ||
           us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                   "it can freeze Linux %s; 6.1.36, 6.3.10 and 6.4 have the fix", release);
}
