#include "unwind/arch/arch.h"

static const struct arch *const architectures[] = {
    [UNSPOOL_ARCH_UNKNOWN] = NULL,
#if UNSPOOL_WITH_X86_64
    [UNSPOOL_ARCH_X86_64] = &us_arch_x86_64,
#endif
};

const struct arch *us_arch(unspool_arch id)
{
    return (size_t)id < COUNT_OF(architectures) ? architectures[id] : NULL;
}
