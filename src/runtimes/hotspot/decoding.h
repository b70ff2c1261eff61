/* Reading a blob's instructions. All offsets are in its code. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_DECODING_H
#define UNSPOOL_RUNTIMES_HOTSPOT_DECODING_H

#include "runtimes/hotspot/code_cache.h"
#include "unwind/arch/arch.h"

/* Opcodes. */
enum {
    POP_RDX = 0x5a,
    POP_RBP = 0x5d,
    LEAVE = 0xc9,
    TRAP = 0xcc,
    JUMP = 0xe9,
};

static inline const struct arch *x86_64(void)
{
    return us_arch(UNSPOOL_ARCH_X86_64);
}

static inline bool has_bytes(const struct blob *blob, uint64_t offset, const char *bytes)
{
    return bytes_equal(bytes_slice(blob->code, offset, strlen(bytes)), bytes_of_string(bytes));
}

static inline uint8_t byte_at(const struct blob *blob, uint64_t offset)
{
    struct cursor cursor = cursor_at(blob->code, offset);
    return cursor_u8(&cursor);
}

/* Moves `*offset` past the instruction there, whose target is an offset too. */
static inline bool decode_next(const struct blob *blob, uint64_t *offset,
                               struct instruction *instruction)
{
    struct cursor cursor = cursor_at(blob->code, *offset);
    *instruction = (struct instruction){0};
    x86_64()->decode(&cursor, *offset, instruction);
    *offset = blob->code.size - cursor_left(&cursor);
    return !cursor.failed;
}

#endif
