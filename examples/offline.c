/*
 * Unwinding from saved state, as a profiler or a crash reporter does. The program saves its own
 * registers and a copy of its stack, and unwinds that copy after the frames themselves are gone.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <unspool/locate.h>
#include <unspool/symbolize.h>
#include <unspool/unwind.h>

enum {
    MOST_FRAMES = 64,
};

static unspool_registers registers;
static char stack[16 << 10];
static unspool_snapshot snapshot = {
    .size = sizeof snapshot, .registers = &registers, .stack = stack};

static void set_register(unsigned number, uint64_t value)
{
    registers.value[number] = value;
    registers.known |= UINT64_C(1) << number;
}

/* It copies other functions' frames, which a sanitizer would object to. */
__attribute__((noinline, no_sanitize("address"))) static void save_state(const char *top)
{
    ucontext_t context;
    getcontext(&context);
#if defined(__x86_64__)
    snapshot.arch = UNSPOOL_ARCH_X86_64;
    snapshot.stack_address = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
    set_register(UNSPOOL_X86_64_RSP, snapshot.stack_address);
    set_register(UNSPOOL_X86_64_RBP, (uint64_t)context.uc_mcontext.gregs[REG_RBP]);
    set_register(UNSPOOL_X86_64_RIP, (uint64_t)context.uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
    snapshot.arch = UNSPOOL_ARCH_AARCH64;
    snapshot.stack_address = context.uc_mcontext.sp;
    set_register(UNSPOOL_AARCH64_SP, snapshot.stack_address);
    set_register(UNSPOOL_AARCH64_FP, context.uc_mcontext.regs[29]);
    set_register(UNSPOOL_AARCH64_PC, context.uc_mcontext.pc);
#elif defined(__i386__)
    snapshot.arch = UNSPOOL_ARCH_X86;
    snapshot.stack_address = (uint32_t)context.uc_mcontext.gregs[REG_ESP];
    set_register(UNSPOOL_X86_ESP, snapshot.stack_address);
    set_register(UNSPOOL_X86_EBP, (uint32_t)context.uc_mcontext.gregs[REG_EBP]);
    set_register(UNSPOOL_X86_EIP, (uint32_t)context.uc_mcontext.gregs[REG_EIP]);
#elif defined(__arm__)
    snapshot.arch = UNSPOOL_ARCH_ARM;
    snapshot.stack_address = context.uc_mcontext.arm_sp;
    set_register(UNSPOOL_ARM_SP, snapshot.stack_address);
    set_register(UNSPOOL_ARM_PC, context.uc_mcontext.arm_lr);
#endif
    size_t size = (size_t)((uintptr_t)top - snapshot.stack_address);
    const volatile char *source = top - size;
    for (; snapshot.stack_size < size && snapshot.stack_size < sizeof stack; snapshot.stack_size++)
        stack[snapshot.stack_size] = source[snapshot.stack_size];
}

/* Adds each executable mapping, with the module that lies there. */
static void read_mappings(unspool_space *space, unspool_locator *locator, FILE *maps)
{
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        unspool_mapping mapping = {.size = sizeof mapping, .start = strtoull(line, &rest, 16)};
        mapping.end = strtoull(rest + 1, &rest, 16);
        char *path = strchr(rest, '/');
        if (rest[3] != 'x' || !path)
            continue;
        path[strcspn(path, "\n")] = '\0';
        mapping.file_offset = strtoull(rest + 5, NULL, 16);
        mapping.module = unspool_locate_module(locator, path, NULL, 0, NULL, NULL);
        unspool_space_map(space, &mapping, NULL);
        unspool_module_close(mapping.module); /* The space keeps it. */
    }
}

static void print_frame(const unspool_space *space, const unspool_frame *frame)
{
    uint64_t link_address = 0,
             instruction = frame->address - (frame->kind == UNSPOOL_ADDRESS_RETURN);
    unspool_module *module = unspool_space_find(space, instruction, &link_address);
    /* A real program keeps one symbolizer for each module. */
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    unspool_source_info info = {0};
    if (symbolizer)
        unspool_symbolize(symbolizer, link_address, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    printf("%16" PRIx64 " %s (by %s)\n", frame->address, info.symbol ? info.symbol : "?",
           unspool_method_name(frame->method));
    unspool_symbolizer_free(symbolizer);
}

int main(int argc, char **argv)
{
    save_state((const char *)(argv + argc)); /* The arguments lie above every frame. */

    unspool_error error = {.message = "/proc/self/maps cannot be read"};
    unspool_locator *locator = unspool_locator_new(NULL, &error);
    unspool_space *space = unspool_space_new(&error);
    unspool_walker *walker = unspool_walker_new(NULL, &error);
    FILE *maps = locator && space && walker ? fopen("/proc/self/maps", "r") : NULL;
    unspool_end end = UNSPOOL_END_NONE;
    if (maps) {
        read_mappings(space, locator, maps);
        fclose(maps);

        unspool_frame frames[MOST_FRAMES];
        snapshot.space = space;
        size_t count = unspool_walk(walker, &snapshot, frames, MOST_FRAMES, &end);
        for (size_t i = 0; i < count; i++)
            print_frame(space, &frames[i]);
        printf("end: %s\n", unspool_end_name(end));
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    unspool_walker_free(walker);
    unspool_space_free(space);
    unspool_locator_free(locator);
    return end != UNSPOOL_END_ROOT;
}
