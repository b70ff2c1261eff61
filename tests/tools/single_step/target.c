#include "target.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "locate/binaries.h"
#include "unwind/arch/arch.h"
#include "unwind/space.h"

enum {
    LARGEST_COPY = 8 << 10,
    LARGEST_CODE = 16 << 10,
    WINDOW = 2 << 10,
    RED_ZONE = 128,
    PADDING = 16,
    COMPATIBILITY_SEGMENT = 0x23,
};

void give_up(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

int target_open(const struct target *target, const char *name, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", target->pid, name);
    int descriptor = open(path, flags);
    if (descriptor < 0)
        give_up(path);
    return descriptor;
}

void target_attach(struct target *target, pid_t pid)
{
    target->pid = pid;
    target->memory = target_open(target, "mem", O_RDWR);
    target_begin(target);
}

void target_begin(struct target *target)
{
    const char *store = getenv("SYMBOL_STORE"), *reach = getenv("CODE_AROUND_PC");
    unspool_locator_options options = {sizeof options, .debug_dirs = &store,
                                       .debug_dir_count = store != NULL};
    target->space = unspool_space_new(NULL);
    target->locator = unspool_locator_new(&options, NULL);
    target->has_store = store != NULL;
    target->code_around_pc = reach ? strtoull(reach, NULL, 10) : 0;
}

bool target_map(struct target *target, unspool_mapping mapping)
{
    const struct object *binary = mapping.module->binary;
    bool is_linux = !binary->link_base;
    struct wanted_binary wanted = {
        .path = "/gone",
        .evidence.build_id = binary->build_id,
        .system = is_linux           ? SYSTEM_LINUX
                  : binary->is_apple ? SYSTEM_APPLE
                                     : SYSTEM_WINDOWS,
        .mapping = {mapping.start, mapping.end, mapping.file_offset},
        .base = binary->link_base,
    };
    struct found_binary found = {0};
    if (target->has_store)
        us_find_binary(target->locator, &wanted, &found);
    if (found.module && found.module->binary->breakpad) {
        mapping.module = found.module;
        mapping.file_offset = mapping.start - found.placement.load_bias;
    }
    bool is_mapped = unspool_space_map(target->space, &mapping, NULL);
    unspool_module_close(module_for_names(&found));
    return is_mapped;
}

size_t target_read(const struct target *target, uint64_t address, void *out, size_t size)
{
    if (target->read)
        return target->read(target, address, out, size);
    ssize_t got = pread(target->memory, out, size, (off_t)(target->base + address));
    return got < 0 ? 0 : (size_t)got;
}

void target_map_code(struct target *target, uint64_t start, size_t size, const char *name)
{
    static uint8_t padded[PADDING + LARGEST_CODE];
    uint8_t *code = padded + PADDING;
    size = target_read(target, start, code, MIN(size, LARGEST_CODE));
    unspool_mapping mapping = {sizeof mapping, start, start + size, .tag = name};
    mapping.module = unspool_module_from_image(name, code, size, NULL, NULL);
    if (!mapping.module) {
        /* qemu's signal trampoline starts its page. The kernel's has code before it. */
        unspool_section text = {".text", 0, padded, PADDING + size};
        mapping.module = unspool_module_from_sections(name, target->arch, &text, 1, NULL, NULL);
        mapping.start -= PADDING;
    }
    unspool_space_map(target->space, &mapping, NULL);
    unspool_module_close(mapping.module);
}

static void map_file(struct target *target, unspool_mapping *mapping, const char *path)
{
    if (target->library && strcmp(path, target->library) == 0) {
        path = target->archive;
        mapping->file_offset += target->library_offset;
    }
    struct dict_entry *entry = us_dict_intern(&target->modules, bytes_of_string(path));
    unspool_module_options options = {sizeof options, .offset_in_archive = mapping->file_offset};
    if (!entry->value.pointer)
        entry->value.pointer =
            unspool_locate_module(target->locator, path, NULL, 0, &options, NULL);
    mapping->module = entry->value.pointer;
    mapping->tag = entry->key;
    if (mapping->module && unspool_module_arch(mapping->module) == target->arch)
        target_map(target, *mapping);
}

void target_read_mappings(struct target *target)
{
    FILE *maps = fdopen(target_open(target, "maps", O_RDONLY), "r");
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        unspool_mapping mapping = {.size = sizeof mapping,
                                   .start = strtoull(line, &rest, 16) - target->base};
        mapping.end = strtoull(rest + 1, &rest, 16) - target->base;
        char *path = strpbrk(rest, "/[");
        /* An emulator only reads its guest's code. */
        if (!path || (target->base ? rest[2] == 'w' : rest[3] != 'x'))
            continue;
        path[strcspn(path, "\n")] = '\0';
        mapping.file_offset = strtoull(rest + 5, NULL, 16);
        if (target->arch == UNSPOOL_ARCH_X86 && strcmp(path, "[vdso]") == 0)
            target_map_code(target, mapping.start, (size_t)(mapping.end - mapping.start),
                            "[vdso32]");
        else
            map_file(target, &mapping, path);
    }
    fclose(maps);
}

/* As in a recording, what lies just below sp is not to be had. */
static bool read_beyond_copy(void *context, uint64_t address, void *out, size_t size)
{
    struct target *target = context;
    if (target->sp - 1 - address < RED_ZONE)
        return false;
    if (target->has_store && us_space_region(target->space, address)) {
        uint64_t pc = target->registers.value[us_arch(target->arch)->pc];
        if (address < pc - target->code_around_pc || address + size > pc + target->code_around_pc)
            return false;
    }
    struct cursor held = cursor_at(target->window, address - target->window_address);
    if (cursor_left(&held) < size) {
        static uint8_t room[WINDOW];
        target->window = (struct bytes){room, target_read(target, address, room, sizeof room)};
        target->window_address = address;
        if (target->window.size < size)
            return target_read(target, address, out, size) == size;
    }
    memcpy(out, target->window.data + (address - target->window_address), size);
    return true;
}

unspool_snapshot target_snapshot(struct target *target)
{
    static uint8_t stack[LARGEST_COPY];
    target->window.size = 0;
    return (unspool_snapshot){
        .size = sizeof(unspool_snapshot),
        .arch = target->arch,
        .space = target->space,
        .registers = &target->registers,
        .stack = stack,
        .stack_size = target_read(target, target->sp, stack, sizeof stack),
        .stack_address = target->sp,
        .read = read_beyond_copy,
        .read_context = target,
    };
}

#ifdef __x86_64__
void target_take_registers(struct target *target, const struct user_regs_struct *r)
{
    target->sp = r->rsp;
    target->arch = r->cs == COMPATIBILITY_SEGMENT ? UNSPOOL_ARCH_X86 : UNSPOOL_ARCH_X86_64;
    if (target->arch == UNSPOOL_ARCH_X86)
        target->registers = (unspool_registers){
            (1 << 9) - 1, {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->rip}};
    else
        target->registers = (unspool_registers){(1 << 17) - 1,
                                                {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                                 r->rbp, r->rsp, r->r8, r->r9, r->r10, r->r11,
                                                 r->r12, r->r13, r->r14, r->r15, r->rip}};
}
#endif

void target_free(struct target *target)
{
    for (struct dict_entry *entry = target->modules.newest; entry; entry = entry->older)
        unspool_module_close(entry->value.pointer);
    us_dict_free(&target->modules);
    unspool_space_free(target->space);
    unspool_locator_free(target->locator);
}
