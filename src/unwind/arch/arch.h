/* What the walker knows of an architecture. To add one, fill this in and list it in arch.c. */
#ifndef UNSPOOL_UNWIND_ARCH_ARCH_H
#define UNSPOOL_UNWIND_ARCH_ARCH_H

#include "object/module.h"
#include "unwind/arch/instruction.h"
#include "unwind/row.h"

/* Where the saved frame pointer and return address lie, in a function that keeps the chain. */
enum frame_record {
    FRAME_RECORD_AT_TOP,
    FRAME_RECORD_ANYWHERE, /* So the chain does not give the caller's sp. */
    FRAME_RECORD_NONE,     /* Compilers do not agree. */
};

enum instruction_set {
    INSTRUCTION_SET_USUAL,
    INSTRUCTION_SET_THUMB,
    INSTRUCTION_SET_UNKNOWN,
};

/* Up to eight bytes of code, the first of them lowest. */
struct code_pattern {
    uint64_t value;
    uint8_t size;
};

/* How Linux's C libraries call clone and clone3. */
struct clone_call {
    struct code_pattern system_call;
    struct code_pattern numbers[3]; /* Instructions that load either's number. */
    bool is_thumb;
};

/* Added to a stamp, it keeps the architectures apart in a cache. No stamp grows so large. */
#define ARCH_KEY(id) ((uint64_t)(id) << 56)

struct arch {
    uint64_t key; /* ARCH_KEY() of its id. */
    enum frame_record frame_record;
    uint8_t word_size;
    uint8_t pc, sp, fp;    /* DWARF numbers. */
    uint8_t return_column; /* The link register, or the pc where a call pushes its address. */
    bool signs_addresses;  /* Return addresses may hold a signature in their high bits. */
    bool has_thumb;        /* The lowest bit of an address of code is its instruction set. */
    uint8_t stub_size;  /* Of the parts of .plt that are entered apart; 0 if only its start is. */
    uint64_t preserved; /* The registers that a call leaves as they were, sp aside. */
    const char *const *register_names; /* ROW_REGISTERS of them; NULL where there is none. */

    const struct clone_call *clone_calls; /* Ends with an empty one. */

    decode_fn *decode;
    /* Whether this code ends with a call instruction. */
    bool (*ends_with_call)(struct bytes code);
    /* Optional. Whether constants lie at this address in the code, perhaps after padding. */
    bool (*begins_literal_pool)(const struct object *binary, uint64_t link_address);
    /* Only with `has_thumb`. For an address that is a multiple of four. */
    enum instruction_set (*guess_instruction_set)(const struct object *binary,
                                                  uint64_t link_address);
    /*
     * If this code begins with a return from a signal handler, and one of its instructions lies
     * `done` bytes in, says where the context is then.
     */
    bool (*read_signal_trampoline)(struct bytes code, size_t done, struct row *row);
    /* Optional. Mends a table's row where a system library is known to describe itself wrongly. */
    void (*correct_row)(unspool_module *module, struct row *row);
};

/* NULL if this build lacks the architecture. */
const struct arch *us_arch(unspool_arch id);

static inline uint64_t arch_word_mask(const struct arch *arch)
{
    return arch->word_size == 8 ? UINT64_MAX : UINT32_MAX;
}

static inline bool arch_has_link_register(const struct arch *arch)
{
    return arch->return_column != arch->pc;
}

/* The room that a call takes on the stack. */
static inline int32_t arch_call_size(const struct arch *arch)
{
    return arch_has_link_register(arch) ? 0 : arch->word_size;
}

/* Whether its CFA is any other than at a function's first instruction. */
static inline bool row_has_frame(const struct arch *arch, const struct row *row)
{
    return row->cfa.base != arch->sp || row->cfa.offset != arch_call_size(arch);
}

static inline bool arch_preserves(const struct arch *arch, unsigned number)
{
    return arch->preserved >> number & 1;
}

/* A row for one address, in which every register is unchanged. */
static inline void begin_row(const struct arch *arch, uint64_t link_address, unspool_method method,
                             struct row *row)
{
    memset(row, 0, sizeof *row);
    row->start = link_address;
    row->end = link_address + 1;
    row->return_column = arch->return_column;
    row->method = (uint8_t)method;
}

/* The row at a function's first instruction. */
static inline void describe_entry(const struct arch *arch, uint64_t link_address,
                                  unspool_method method, struct row *row)
{
    int32_t pushed = arch_call_size(arch);
    begin_row(arch, link_address, method, row);
    row->cfa = rule_is_register(arch->sp, pushed);
    if (pushed)
        row->registers[arch->return_column] = rule_at_cfa(-pushed);
}

static inline bool code_begins_with(struct bytes code, const void *pattern, size_t size)
{
    return bytes_equal(bytes_slice(code, 0, size), (struct bytes){pattern, size});
}

extern const struct arch us_arch_x86_64, us_arch_aarch64, us_arch_x86, us_arch_arm;

#endif
