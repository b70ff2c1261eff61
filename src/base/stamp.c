#include "base/stamp.h"

#include <stdatomic.h>

uint64_t us_new_stamp(void)
{
    /* Any walker serves any space, so the whole process must share one count. */
    static atomic_uint_fast64_t issued;
    return 2 * (atomic_fetch_add_explicit(&issued, 1, memory_order_relaxed) + 1);
}
