#include "unwind/arch/arch.h"

static const struct arch *const architectures[] = {
    [UNSPOOL_ARCH_UNKNOWN] = NULL,
#if UNSPOOL_WITH_X86_64
    [UNSPOOL_ARCH_X86_64] = &us_arch_x86_64,
#endif
#if UNSPOOL_WITH_AARCH64
    [UNSPOOL_ARCH_AARCH64] = &us_arch_aarch64,
#endif
#if UNSPOOL_WITH_X86
    [UNSPOOL_ARCH_X86] = &us_arch_x86,
#endif
#if UNSPOOL_WITH_ARM
    [UNSPOOL_ARCH_ARM] = &us_arch_arm,
#endif
};

const struct arch *us_arch(unspool_arch id)
{
    return (size_t)id < COUNT_OF(architectures) ? architectures[id] : NULL;
}
