/* x86-64 and x86, with register numbers from their System V psABIs. */
#include "unwind/arch/arch.h"
#include "unwind/arch/x86/decode.h"

/* The size of a ModRM byte with the SIB byte and displacement that follow it. */
static size_t operand_size(uint8_t modrm, uint8_t sib)
{
    unsigned mod = modrm >> 6, rm = modrm & 7;
    if (mod == 3)
        return 1;
    bool has_sib = rm == 4;
    bool has_no_base = mod == 0 && (has_sib ? sib & 7 : rm) == 5;
    return 1U + has_sib + (mod == 1 ? 1U : mod == 2 || has_no_base ? 4U : 0U);
}

static bool ends_with_call(struct bytes code)
{
    enum {
        LONGEST_CALL = 7
    };
    for (size_t size = 2; size <= LONGEST_CALL && size <= code.size; size++) {
        struct cursor cursor = cursor_at(code, code.size - size);
        uint8_t opcode = cursor_u8(&cursor), modrm = cursor_u8(&cursor), sib = cursor_u8(&cursor);
        if (opcode == 0xe8 && size == 5)
            return true;
        if (opcode == 0xff && (modrm >> 3 & 7) == 2 && size == 1 + operand_size(modrm, sib))
            return true;
    }
    return false;
}

static bool read_signal_trampoline_64(struct bytes code, size_t done, struct row *row)
{
    /* rt_sigreturn's number into rax or eax, then syscall. */
    static const uint8_t wide[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    static const uint8_t narrow[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};
    /* struct sigcontext, which lies 40 bytes into the ucontext at sp. */
    static const uint8_t saved[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
    size_t size = code_begins_with(code, wide, sizeof wide)       ? sizeof wide
                  : code_begins_with(code, narrow, sizeof narrow) ? sizeof narrow
                                                                  : 0;
    if (!size || (done && done != size - 2))
        return false;
    row->cfa = rule_is_register(UNSPOOL_X86_64_RSP, 0);
    for (size_t i = 0; i < COUNT_OF(saved); i++)
        row->registers[saved[i]] = rule_at_cfa(40 + 8 * (int32_t)i);
    return true;
}

static const char *const register_names_64[ROW_REGISTERS] = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
};

/* syscall, after 56 or 435 into eax, or 56 into al. */
static const struct clone_call clone_calls_64[] = {
    {{0x050f, 2}, .numbers = {{0x38b8, 5}, {0x01b3b8, 5}, {0x38b0, 2}}},
    {.system_call = {0}},
};

const struct arch us_arch_x86_64 = {
    .key = ARCH_KEY(UNSPOOL_ARCH_X86_64),
    .word_size = 8,
    .pc = UNSPOOL_X86_64_RIP,
    .sp = UNSPOOL_X86_64_RSP,
    .fp = UNSPOOL_X86_64_RBP,
    .return_column = UNSPOOL_X86_64_RIP,
    .stub_size = 16,
    .preserved = 0xf048, /* rbx, rbp and r12 to r15 */
    .register_names = register_names_64,
    .clone_calls = clone_calls_64,
    .decode = us_x86_64_decode,
    .ends_with_call = ends_with_call,
    .read_signal_trampoline = read_signal_trampoline_64,
};

static bool read_signal_trampoline_32(struct bytes code, size_t done, struct row *row)
{
    /* The old one pops the signal's number. Each then makes its system call by int $0x80. */
    static const uint8_t old[] = {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80};
    static const uint8_t real_time[] = {0xb8, 173, 0, 0, 0, 0xcd, 0x80};
    /* struct sigcontext, after its four segment registers. We have no use for two of them. */
    static const uint8_t saved[] = {7, 6, 5, 4, 3, 2, 1, 0, 0, 0, 8};
    int32_t context; /* For the other: three arguments, a siginfo, and the start of a ucontext. */
    if (code_begins_with(code, old, sizeof old) && (done <= 1 || done == 6))
        context = done ? 0 : 4;
    else if (code_begins_with(code, real_time, sizeof real_time) && (done == 0 || done == 5))
        context = 12 + 128 + 20;
    else
        return false;
    row->cfa = rule_is_register(UNSPOOL_X86_ESP, 0);
    for (size_t i = COUNT_OF(saved); i--;)
        row->registers[saved[i]] = rule_at_cfa(context + 16 + 4 * (int32_t)i);
    return true;
}

static const char *const register_names_32[ROW_REGISTERS] = {
    "eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip",
};

/* int $0x80, after 120 or 435 into eax, or 120 into al. */
static const struct clone_call clone_calls_32[] = {
    {{0x80cd, 2}, .numbers = {{0x78b8, 5}, {0x01b3b8, 5}, {0x78b0, 2}}},
    {.system_call = {0}},
};

const struct arch us_arch_x86 = {
    .key = ARCH_KEY(UNSPOOL_ARCH_X86),
    .word_size = 4,
    .pc = UNSPOOL_X86_EIP,
    .sp = UNSPOOL_X86_ESP,
    .fp = UNSPOOL_X86_EBP,
    .return_column = UNSPOOL_X86_EIP,
    .stub_size = 16,
    .preserved = 0xe8, /* ebx, ebp, esi and edi */
    .register_names = register_names_32,
    .clone_calls = clone_calls_32,
    .decode = us_x86_decode,
    .ends_with_call = ends_with_call,
    .read_signal_trampoline = read_signal_trampoline_32,
};
