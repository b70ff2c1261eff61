/* What the walker knows of an architecture. To add one, fill this in and list it in arch.c. */
#ifndef UNSPOOL_UNWIND_ARCH_ARCH_H
#define UNSPOOL_UNWIND_ARCH_ARCH_H

#include "object/module.h"
#include "unwind/row.h"

struct arch {
    uint8_t word_size;
    uint8_t pc, sp, fp;    /* DWARF numbers. */
    uint8_t return_column; /* The link register, or the pc where a call pushes its address. */
    bool signs_addresses;  /* Return addresses may hold a signature in their high bits. */
    const char *const *register_names; /* ROW_REGISTERS of them; NULL where there is none. */

    /* Whether this code ends with a call instruction. */
    bool (*ends_with_call)(struct bytes code);
    /* If this code begins with a return from a signal handler, says where the context lies. */
    bool (*read_signal_trampoline)(struct bytes code, struct row *row);
};

/* NULL if this build lacks the architecture. */
const struct arch *us_arch(unspool_arch id);

static inline uint64_t arch_word_mask(const struct arch *arch)
{
    return arch->word_size == 8 ? UINT64_MAX : UINT32_MAX;
}

static inline bool code_begins_with(struct bytes code, const void *pattern, size_t size)
{
    return bytes_equal(bytes_slice(code, 0, size), (struct bytes){pattern, size});
}

extern const struct arch us_arch_x86_64;

#endif
