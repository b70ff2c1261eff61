/*
 * Thunks, or veneers: what linkers for aarch64 and Arm put between a branch and a target that is
 * out of its reach, or in the other instruction set. They lie anywhere among the code.
 */
#ifndef UNSPOOL_OBJECT_THUNKS_H
#define UNSPOOL_OBJECT_THUNKS_H

#include "object/object.h"

struct thunk {
    uint64_t link_address;
    uint64_t target; /* Without the Thumb bit. */
};

static inline bool has_thunks(const struct object *object)
{
    return object->arch == UNSPOOL_ARCH_AARCH64 || object->arch == UNSPOOL_ARCH_ARM;
}

/* Decodes the thunk that covers an address, if there is one. */
bool us_thunk_at(const struct object *object, uint64_t link_address, struct thunk *thunk);

/* If a linker made this symbol for a thunk, the part of its name that names the target; or none. */
struct bytes us_thunk_target_name(const struct symbol *symbol);

/* ---- Instructions that PLT entries have too ---- */

static inline bool is_adrp_x16(uint32_t word)
{
    return (word & 0x9f00001f) == 0x90000010;
}

static inline uint64_t page_of_adrp(uint32_t word, uint64_t address)
{
    int64_t pages = sign_extend((word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), 21);
    return (address & ~UINT64_C(0xfff)) + ((uint64_t)pages << 12);
}

/* Thumb's "bx pc" and a filler of either kind, or mold's "mov ip, pc; bx ip". */
static inline bool is_switch_to_arm(uint32_t word)
{
    return word == 0x46c04778 || word == 0xe7fd4778 || word == 0x476046fc;
}

#endif
