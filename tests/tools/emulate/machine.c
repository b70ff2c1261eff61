#include "machine.h"

enum {
    PAGE = 4096,
    LAUNCHER = 0x10000,
    INPUT = 0x60000000,
    STACK_TOP = 0x70000000,
    STACK_SIZE = 4 << 20,
    ROOM_FOR_ARGUMENTS = 64,
};

static const int x86_64_ids[] = {
    UC_X86_REG_RAX, UC_X86_REG_RDX, UC_X86_REG_RCX, UC_X86_REG_RBX, UC_X86_REG_RSI, UC_X86_REG_RDI,
    UC_X86_REG_RBP, UC_X86_REG_RSP, UC_X86_REG_R8,  UC_X86_REG_R9,  UC_X86_REG_R10, UC_X86_REG_R11,
    UC_X86_REG_R12, UC_X86_REG_R13, UC_X86_REG_R14, UC_X86_REG_R15, UC_X86_REG_RIP,
};

static const int x86_ids[] = {
    UC_X86_REG_EAX, UC_X86_REG_ECX, UC_X86_REG_EDX, UC_X86_REG_EBX, UC_X86_REG_ESP,
    UC_X86_REG_EBP, UC_X86_REG_ESI, UC_X86_REG_EDI, UC_X86_REG_EIP,
};

void machine_check(uc_err status)
{
    if (status)
        give_up(uc_strerror(status));
}

uint64_t machine_get(const struct machine *machine, unsigned number)
{
    uint64_t value = 0;
    machine_check(uc_reg_read(machine->engine, machine->register_ids[number], &value));
    return value;
}

void machine_set(struct machine *machine, unsigned number, uint64_t value)
{
    machine_check(uc_reg_write(machine->engine, machine->register_ids[number], &value));
}

void machine_take_registers(struct machine *machine)
{
    unspool_registers *registers = &machine->target.registers;
    registers->known = (UINT64_C(2) << machine->arch->pc) - 1;
    for (unsigned number = 0; number <= machine->arch->pc; number++)
        registers->value[number] = machine_get(machine, number);
    machine->target.sp = registers->value[machine->arch->sp];
}

static size_t read_guest(const struct target *target, uint64_t address, void *out, size_t size)
{
    if (address < STACK_TOP)
        size = MIN(size, STACK_TOP - address);
    return uc_mem_read(((const struct machine *)target)->engine, address, out, size) ? 0 : size;
}

enum transfer machine_classify(const struct machine *machine, uint64_t address, size_t size)
{
    uint8_t code[24] = {0};
    machine_check(uc_mem_read(machine->engine, address, code, MIN(size, 16)));
    if (machine->target.arch == UNSPOOL_ARCH_AARCH64) {
        uint32_t word;
        memcpy(&word, code, sizeof word);
        if (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000)
            return TRANSFER_CALL;
        return word >> 16 == 0xd65f ? TRANSFER_RETURN : TRANSFER_OTHER;
    }
    const uint8_t *at = code;
    while (*at == 0xf2 || *at == 0xf3 || *at == 0x3e ||
           (machine->target.arch == UNSPOOL_ARCH_X86_64 && *at >> 4 == 4))
        at++;
    /* A call to the next instruction only learns its address. */
    if (*at == 0xe8 ? at[1] | at[2] | at[3] | at[4] : *at == 0xff && (at[1] >> 3 & 7) == 2)
        return TRANSFER_CALL;
    return *at == 0xc2 || *at == 0xc3 ? TRANSFER_RETURN : TRANSFER_OTHER;
}

static void map_memory(struct machine *machine, uint64_t start, uint64_t end)
{
    start -= start % PAGE;
    machine_check(
        uc_mem_map(machine->engine, start, (end - start) / PAGE * PAGE + PAGE, UC_PROT_ALL));
}

static void load(struct machine *machine, unspool_module *module, const char *path)
{
    const struct object *binary = module->binary;
    uint64_t start = UINT64_MAX, end = 0;
    for (size_t i = 0; i < binary->segments.count; i++) {
        const struct segment *segment = &binary->segments.items[i];
        start = MIN(start, segment->link_address);
        end = MAX(end, segment->link_address + segment->memory_size);
    }
    map_memory(machine, start, end);
    for (size_t i = 0; i < binary->segments.count; i++) {
        const struct segment *segment = &binary->segments.items[i];
        machine_check(uc_mem_write(machine->engine, segment->link_address, segment->contents.data,
                                   MIN(segment->contents.size, segment->memory_size)));
        unspool_mapping mapping = {sizeof mapping,
                                   segment->link_address,
                                   segment->link_address + segment->memory_size,
                                   segment->file_offset,
                                   module,
                                   path};
        if (segment->executable && !target_map(&machine->target, mapping))
            give_up("a segment cannot be mapped");
    }
}

static void set_system_bits(struct machine *machine, uint32_t op1, uint64_t bits)
{
    uc_arm64_cp_reg control = {.op0 = 3, .op1 = op1, .crn = 1, .crm = 1};
    machine_check(uc_reg_read(machine->engine, UC_ARM64_REG_CP_REG, &control));
    control.val |= bits;
    machine_check(uc_reg_write(machine->engine, UC_ARM64_REG_CP_REG, &control));
}

static struct bytes open_aarch64(struct machine *machine, bool signs)
{
    enum {
        SCR_EL3 = 6,
        HCR_EL2 = 4
    };
    /* Only the guest can enable its keys: it sets bits 30 and 31 of SCTLR_EL1. Then blr x8. */
    static const uint32_t launcher[] = {0xd5381009, 0xb2620529, 0xd5181009,
                                        0xd5033fdf, 0xd63f0100, 0};
    static int ids[UNSPOOL_AARCH64_PC + 1] = {[UNSPOOL_AARCH64_FP] = UC_ARM64_REG_X29,
                                              UC_ARM64_REG_X30,
                                              UC_ARM64_REG_SP,
                                              UC_ARM64_REG_PC};
    for (int number = 0; number < UNSPOOL_AARCH64_FP; number++)
        ids[number] = UC_ARM64_REG_X0 + number;
    machine->register_ids = ids;
    machine_check(uc_open(UC_ARCH_ARM64, UC_MODE_ARM, &machine->engine));
    machine_check(uc_ctl_set_cpu_model(machine->engine, UC_CPU_ARM64_MAX));
    if (signs) {
        set_system_bits(machine, SCR_EL3, 1 | 1 << 10 | 3 << 16);
        set_system_bits(machine, HCR_EL2, UINT64_C(1) << 31 | UINT64_C(3) << 40);
    }
    size_t skipped = signs ? 0 : 4 * sizeof *launcher;
    machine->stop = LAUNCHER + sizeof launcher - skipped - sizeof *launcher;
    return (struct bytes){(const uint8_t *)launcher + skipped, sizeof launcher - skipped};
}

static struct bytes open_x86(struct machine *machine)
{
    static const uint8_t launcher[] = {0xff, 0xd0, 0xf4}; /* call rax; hlt */
    bool is_64 = machine->arch->word_size == 8;
    machine->register_ids = is_64 ? x86_64_ids : x86_ids;
    machine_check(uc_open(UC_ARCH_X86, is_64 ? UC_MODE_64 : UC_MODE_32, &machine->engine));
    machine->stop = LAUNCHER + sizeof launcher - 1;
    return (struct bytes){launcher, sizeof launcher};
}

static void pass_arguments(struct machine *machine, uint64_t entry, struct bytes input)
{
    enum {
        RDX = 1,
        RCX = 2,
        RSI = 4,
        RDI = 5,
        X8 = 8
    };
    uint64_t sp = STACK_TOP - ROOM_FOR_ARGUMENTS;
    map_memory(machine, STACK_TOP - STACK_SIZE, STACK_TOP - 1);
    map_memory(machine, INPUT, INPUT + input.size);
    machine_check(uc_mem_write(machine->engine, INPUT, input.data, input.size));
    machine_set(machine, machine->arch->sp, sp);
    machine_set(machine, machine->target.arch == UNSPOOL_ARCH_AARCH64 ? X8 : 0, entry);
    if (machine->target.arch == UNSPOOL_ARCH_AARCH64) {
        machine_set(machine, 0, INPUT);
        machine_set(machine, 1, input.size);
    } else if (machine->target.arch == UNSPOOL_ARCH_X86_64) {
        machine_set(machine, RDI, INPUT);
        machine_set(machine, RSI, input.size);
        machine_set(machine, RCX, INPUT);
        machine_set(machine, RDX, input.size);
    } else {
        uint32_t arguments[] = {INPUT, (uint32_t)input.size};
        machine_check(uc_mem_write(machine->engine, sp, arguments, sizeof arguments));
    }
}

void machine_init(struct machine *machine, const char *path, struct bytes input, bool signs)
{
    struct target *target = &machine->target;
    *target = (struct target){.read = read_guest};
    target_begin(target);
    unspool_error error;
    unspool_module_options options = {sizeof options, .locator = target->locator};
    unspool_module *program = unspool_module_open(path, &options, &error);
    if (!program)
        give_up(error.message);
    target->arch = unspool_module_arch(program);
    machine->arch = us_arch(target->arch);
    struct bytes code =
        target->arch == UNSPOOL_ARCH_AARCH64 ? open_aarch64(machine, signs) : open_x86(machine);
    load(machine, program, path);
    machine->entry = program->binary->entry_point;
    pass_arguments(machine, machine->entry, input);
    unspool_module_close(program);

    unspool_section text = {".text", LAUNCHER, code.data, code.size};
    unspool_module *launcher =
        unspool_module_from_sections("launcher", target->arch, &text, 1, NULL, NULL);
    machine->start = launcher->binary->entry_point = LAUNCHER;
    load(machine, launcher, "launcher");
    unspool_module_close(launcher);
}

void machine_free(struct machine *machine)
{
    uc_close(machine->engine);
    target_free(&machine->target);
}
