/* The PLT entries that GNU ld, gold, lld and mold write. Each is decoded to find its GOT slot. */
#ifndef UNSPOOL_OBJECT_ELF_STUB_LAYOUTS_H
#define UNSPOOL_OBJECT_ELF_STUB_LAYOUTS_H

#include "object/object.h"

struct stub {
    /*
     * The slot that it jumps through; 0 for no stub. With IBT, lazy binding is done by a second
     * half of each entry. That gives its own address, which is what the entry's slot holds at
     * first.
     */
    uint64_t slot;
    uint8_t decoded_size; /* No other stub begins within this. */
    uint8_t most_size;    /* Unless another stub begins sooner. */
    bool is_thumb;
};

/* Where 32-bit x86's position-independent stubs may count from. */
struct got_addresses {
    uint64_t got, got_plt;
};

static inline unsigned stub_alignment(unspool_arch arch)
{
    return arch == UNSPOOL_ARCH_X86_64 || arch == UNSPOOL_ARCH_X86 ? 8 : 4;
}

/* `code` lies at `address`. */
struct stub us_decode_stub(unspool_arch arch, struct got_addresses tables, struct bytes code,
                           uint64_t address);

#endif
