/* Microsoft's "x64 exception handling". The codes describe prologues; epilogues are decoded. */
#include "unwind/arch/x86/decode.h"
#include "unwind/tables/pdata/undo.h"

#if UNSPOOL_WITH_X86_64

enum operation {
    PUSH_NONVOL,
    ALLOC_LARGE,
    ALLOC_SMALL,
    SET_FPREG,
    SAVE_NONVOL,
    SAVE_NONVOL_FAR,
    EPILOG, /* In version 2. Before, this and the next saved vector registers. */
    SPARE,
    SAVE_XMM128,
    SAVE_XMM128_FAR,
    PUSH_MACHFRAME,
};

enum {
    RSP = 4, /* Codes number the registers as instructions do. */
    REX_W = 8,
    SAVED_RSP = 24,            /* In a machine frame. */
    LONGEST_EPILOGUE = 24,     /* In instructions ahead, or bytes behind. */
    SHORTEST_SURE_RELEASE = 4, /* Fewer bytes may be the end of any instruction. */
};

struct code {
    uint8_t offset; /* Of the end of its instruction. */
    uint8_t operation, detail;
    uint64_t amount; /* In bytes. */
};

static struct code read_code(struct cursor *codes, uint8_t version)
{
    struct code code = {.offset = cursor_u8(codes)};
    uint8_t second = cursor_u8(codes);
    code.operation = second & 0xf;
    code.detail = second >> 4;
    switch (code.operation) {
    case ALLOC_SMALL:
        code.amount = 8 * (code.detail + 1ULL);
        break;
    case ALLOC_LARGE:
        code.amount = code.detail ? cursor_u32(codes) : 8ULL * cursor_u16(codes);
        break;
    case SAVE_NONVOL:
    case SAVE_XMM128:
        code.amount = 8ULL * cursor_u16(codes);
        break;
    case SAVE_NONVOL_FAR:
    case SAVE_XMM128_FAR:
    case SPARE:
        code.amount = cursor_u32(codes);
        break;
    case EPILOG:
        cursor_skip(codes, version == 1 ? 2 : 0);
        break;
    default:
        if (code.operation > PUSH_MACHFRAME)
            cursor_fail(codes);
    }
    return code;
}

static void pop(struct undo *undo, unsigned number)
{
    us_undo_restore(undo, x86_64_dwarf_number(number), undo->sp, 0);
    undo->sp.offset += 8;
}

static struct place frame_of(const struct unwind_info *info)
{
    return (struct place){x86_64_dwarf_number(info->frame_register), -info->frame_offset};
}

/* A fragment's frame register was set by the function that it is chained to. */
static bool has_set_frame_register(const struct unwind_info *info, uint32_t offset)
{
    for (struct cursor codes = cursor_over(info->codes); cursor_left(&codes);) {
        struct code code = read_code(&codes, info->version);
        if (code.operation == SET_FPREG && code.offset > offset)
            return false;
    }
    return info->frame_register != 0;
}

static void undo_prologue(struct undo *undo, const struct unwind_info *info, uint32_t offset)
{
    struct place frame = has_set_frame_register(info, offset) ? frame_of(info) : undo->sp;
    struct cursor codes = cursor_over(info->codes);
    while (cursor_left(&codes)) {
        struct code code = read_code(&codes, info->version);
        if (code.offset > offset)
            continue;
        if (code.operation == PUSH_NONVOL) {
            pop(undo, code.detail);
        } else if (code.operation == ALLOC_SMALL || code.operation == ALLOC_LARGE) {
            undo->sp.offset += (int64_t)code.amount;
        } else if (code.operation == SET_FPREG) {
            undo->sp = frame;
            undo->is_damaged |= !info->frame_register;
        } else if (code.operation == SAVE_NONVOL || code.operation == SAVE_NONVOL_FAR) {
            us_undo_restore(undo, x86_64_dwarf_number(code.detail), frame, (int64_t)code.amount);
        } else if (code.operation == PUSH_MACHFRAME) {
            undo->sp.offset += code.detail ? 8 : 0; /* An error code. */
            us_undo_interrupt(undo, 0, SAVED_RSP);
        }
    }
    undo->is_damaged |= codes.failed;
}

/* In version 2, an epilogue pops what the prologue pushed, and `*done` bytes of it have run. */
static void undo_pushes(struct undo *undo, const struct unwind_info *info, int32_t *done,
                        bool *has_pushed)
{
    struct cursor codes = cursor_over(info->codes);
    while (cursor_left(&codes)) {
        struct code code = read_code(&codes, info->version);
        if (code.operation == PUSH_NONVOL) {
            if (*done <= 0)
                pop(undo, code.detail);
            *done -= code.detail < 8 ? 1 : 2;
            *has_pushed = true;
        } else if (code.operation == ALLOC_SMALL && code.amount == 8 && *has_pushed) {
            undo->sp.offset += (*done)-- <= 0 ? 8 : 0; /* The flags. */
        } else if (code.operation == PUSH_MACHFRAME) {
            us_undo_interrupt(undo, 0, SAVED_RSP);
        }
    }
    undo->is_damaged |= codes.failed;
}

/* `done` is how far into a version 2 epilogue the RVA lies, or else negative. */
static void undo_chain(struct undo *undo, const struct pe_image *image, struct pe_function function,
                       uint32_t rva, int32_t done)
{
    bool is_in_epilogue = done >= 0, has_pushed = false;
    struct unwind_info info;
    for (int depth = 0;
         depth <= LONGEST_UNWIND_CHAIN && us_pe_read_unwind_info(image, function, &info); depth++) {
        if (is_in_epilogue)
            undo_pushes(undo, &info, &done, &has_pushed);
        else
            undo_prologue(undo, &info, rva - function.start);
        if (!info.is_chained)
            return;
        function = info.parent;
    }
    undo->is_damaged = true;
}

/* The first code gives the size of all epilogues, and each later one's distance from the end. */
static int32_t offset_in_listed_epilogue(const struct unwind_info *info, uint32_t bytes_to_end)
{
    struct cursor codes = cursor_over(info->codes);
    struct code code = read_code(&codes, info->version);
    uint32_t size = code.offset, distance = code.detail & 1 ? size : 0;
    while (code.operation == EPILOG) {
        if (distance - bytes_to_end < size)
            return (int32_t)(distance - bytes_to_end);
        code = read_code(&codes, info->version);
        distance = code.offset + 256U * code.detail;
    }
    return -1;
}

/*
 * A jump keeps the stack as it is, so it ends an epilogue only if its target has no frame. Ranges
 * alone cannot tell: GCC's cold parts have entries of their own, and a function may jump to its
 * own start.
 */
static bool is_tail_call(const struct arch *arch, const struct pe_image *image,
                         struct pe_function function, uint32_t target)
{
    struct pe_function callee;
    if (!us_pe_function_at(image, target, &callee)) {
        callee = function;
        if (!us_pe_climb_to(image, target, &callee))
            return true;
    }
    struct undo undo = {.arch = arch};
    us_undo_begin(&undo);
    undo_chain(&undo, image, callee, target, -1);
    return undo.sp.base == arch->sp && !undo.sp.offset;
}

/* Returns false if it is no instruction of an epilogue but the last. */
static bool follow_release(struct undo *undo, const struct x86_fields *fields)
{
    bool is_wide = fields->rex & REX_W;
    if (fields->opcode >> 3 == 0x58 >> 3 && !fields->is_narrow && fields->rm != RSP) {
        pop(undo, fields->rm);
    } else if ((fields->opcode == 0x81 || fields->opcode == 0x83) && is_wide &&
               !fields->is_memory && fields->rm == RSP && !(fields->reg & 7)) {
        undo->sp.offset += fields->immediate;
    } else {
        return false;
    }
    return true;
}

/* Whether the instructions just before an RVA take down exactly the frame that the codes make. */
static bool follows_whole_release(const struct arch *arch, const struct pe_image *image,
                                  struct pe_function function, uint32_t rva)
{
    struct undo frame = {.arch = arch}, release = frame;
    us_undo_begin(&frame);
    undo_chain(&frame, image, function, rva, -1);
    uint32_t most = MIN(LONGEST_EPILOGUE, rva - function.start);
    struct bytes before = bytes_slice(image->bytes_at(image->context, rva - most), 0, most);
    for (uint32_t size = SHORTEST_SURE_RELEASE; size <= before.size; size++) {
        struct cursor code = cursor_at(before, most - size);
        struct x86_fields fields;
        us_undo_begin(&release);
        do {
            us_x86_read_fields(&code, true, &fields);
            if (!follow_release(&release, &fields))
                cursor_fail(&code);
        } while (cursor_left(&code));
        if (!code.failed && release.sp.base == frame.sp.base &&
            release.sp.offset == frame.sp.offset)
            return true;
    }
    return false;
}

/* Follows the instructions from a pc on. Returns false if they are not the rest of an epilogue. */
static bool follow_epilogue(struct undo *undo, const struct pe_image *image,
                            struct pe_function function, uint32_t rva)
{
    static const uint8_t vzeroupper[] = {0xc5, 0xf8, 0x77}; /* LLVM puts it before the return. */
    struct bytes bytes = image->bytes_at(image->context, rva);
    struct cursor code = cursor_over(bytes);
    struct x86_fields last;
    for (int count = 0;; count++) {
        if (code_begins_with(cursor_rest(&code), vzeroupper, sizeof vzeroupper))
            cursor_skip(&code, sizeof vzeroupper);
        us_x86_read_fields(&code, true, &last);
        if (code.failed || count == LONGEST_EPILOGUE)
            return false;
        if (!follow_release(undo, &last))
            break;
    }
    if (last.opcode == 0xcf) /* iret */
        us_undo_interrupt(undo, 0, SAVED_RSP);
    if (last.opcode == 0xe9 || last.opcode == 0xeb)
        return is_tail_call(undo->arch, image, function,
                            rva + (uint32_t)cursor_offset(&code, bytes) + (uint32_t)last.immediate);
    /* Compilers mark an indirect jump that is no switch with a needless REX.W. Linkers do not. */
    if (last.opcode == 0xff && (last.reg & 7) == 4)
        return undo->sp.offset || last.rex & REX_W || (last.is_memory && last.rm == X86_NO_BASE) ||
               follows_whole_release(undo->arch, image, function, rva);
    return last.opcode == 0xc2 || last.opcode == 0xc3 || last.opcode == 0xcf;
}

void us_undo_x86_64(struct undo *undo, const struct pe_image *image, struct pe_function function,
                    uint32_t rva, unspool_address_kind kind)
{
    struct unwind_info info;
    int32_t done = -1;
    if (kind == UNSPOOL_ADDRESS_PC && us_pe_read_unwind_info(image, function, &info)) {
        if (info.version == 2)
            done = offset_in_listed_epilogue(&info, function.end - rva);
        if (done < 0 && follow_epilogue(undo, image, function, rva))
            return;
        us_undo_begin(undo);
        /* Without the code, any instruction past the prologue may belong to an epilogue. */
        if (info.version == 1 && rva - function.start >= info.prologue_size &&
            !image->bytes_at(image->context, rva).size) {
            undo->sp.base = REGISTER_UNKNOWN;
            return;
        }
    }
    undo_chain(undo, image, function, rva, done);
}

#endif
