/* Only a 32-bit process has the 32-bit vdso, so a tiny one is run, which writes it to a pipe. */
#include "locate/vdso.h"

#if CAN_READ_32_BIT_VDSO
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LOAD_ADDRESS = 0x8040000, /* A multiple of the largest page. */
    LARGEST_VDSO = 1 << 20,
    READ_AT_ONCE = 16 << 10,
};

/* It runs with one argument and no environment, so the auxiliary vector is four words up. */
/* clang-format off */
#ifdef __x86_64__
enum { MACHINE = EM_386, MACHINE_FLAGS = 0 };
static const uint8_t code[] = {
    0x83, 0xc4, 0x10,       /*       add esp, 16 */
    0x58,                   /* next: pop eax */
    0x59,                   /*       pop ecx */
    0x85, 0xc0,             /*       test eax, eax */
    0x74, 0x17,             /*       jz exit */
    0x83, 0xf8, 0x21,       /*       cmp eax, AT_SYSINFO_EHDR */
    0x75, 0xf5,             /*       jne next */
    0x0f, 0xb7, 0x51, 0x30, /*       movzx edx, word [ecx + e_shnum] */
    0x6b, 0xd2, 0x28,       /*       imul edx, edx, sizeof(Elf32_Shdr) */
    0x03, 0x51, 0x20,       /*       add edx, [ecx + e_shoff] */
    0x6a, 0x01, 0x5b,       /*       ebx = STDOUT_FILENO */
    0x6a, 0x04, 0x58,       /*       eax = SYS_write */
    0xcd, 0x80,             /*       int 0x80 */
    0x31, 0xdb,             /* exit: xor ebx, ebx */
    0x6a, 0x01, 0x58,       /*       eax = SYS_exit */
    0xcd, 0x80,             /*       int 0x80 */
};
#else
enum { MACHINE = EM_ARM, MACHINE_FLAGS = EF_ARM_EABI_VER5 };
static const uint32_t code[] = {
    0xe28d4010, /*       add r4, sp, #16 */
    0xe8b40003, /* next: ldm r4!, {r0, r1} */
    0xe3500000, /*       cmp r0, #0 */
    0x0a000008, /*       beq exit */
    0xe3500021, /*       cmp r0, #AT_SYSINFO_EHDR */
    0x1afffffa, /*       bne next */
    0xe1d123b0, /*       ldrh r2, [r1, #e_shnum] */
    0xe5910020, /*       ldr r0, [r1, #e_shoff] */
    0xe0822102, /*       add r2, r2, r2, lsl #2 */
    0xe0802182, /*       add r2, r0, r2, lsl #3, as an Elf32_Shdr has 40 bytes */
    0xe3a00001, /*       mov r0, #STDOUT_FILENO */
    0xe3a07004, /*       mov r7, #SYS_write */
    0xef000000, /*       svc 0 */
    0xe3a00000, /* exit: mov r0, #0 */
    0xe3a07001, /*       mov r7, #SYS_exit */
    0xef000000, /*       svc 0 */
};
#endif
/* clang-format on */

static bool write_program(int file)
{
    const struct {
        Elf32_Ehdr file;
        Elf32_Phdr segment;
    } headers = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_EXEC,
         .e_machine = MACHINE,
         .e_version = EV_CURRENT,
         .e_entry = LOAD_ADDRESS + sizeof headers,
         .e_phoff = sizeof(Elf32_Ehdr),
         .e_flags = MACHINE_FLAGS,
         .e_ehsize = sizeof(Elf32_Ehdr),
         .e_phentsize = sizeof(Elf32_Phdr),
         .e_phnum = 1},
        {.p_type = PT_LOAD,
         .p_vaddr = LOAD_ADDRESS,
         .p_filesz = sizeof headers + sizeof code,
         .p_memsz = sizeof headers + sizeof code,
         .p_flags = PF_R | PF_X},
    };
    return write(file, &headers, sizeof headers) == sizeof headers &&
           write(file, code, sizeof code) == sizeof code;
}

/* Gives the pid, or 0. */
static pid_t start_program(int file, int output, struct text *image)
{
    char path[32], name[] = "unspool-vdso32";
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", STDIN_FILENO);
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return 0;
    /* `file` was opened first, so `output` is not the descriptor that it is copied to. */
    pid_t pid = 0;
    int failure = posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn(&pid, path, &actions, NULL, (char *[]){name, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    image->failed |= failure == ENOMEM;
    return failure ? 0 : pid;
}

static void read_output(int input, struct text *image)
{
    while (image->size < LARGEST_VDSO && text_reserve(image, READ_AT_ONCE)) {
        ssize_t size = read(input, image->data + image->size, READ_AT_ONCE);
        if (size > 0)
            image->size += (size_t)size;
        else if (size == 0 || errno != EINTR)
            break;
    }
}

void us_read_32_bit_vdso(struct text *image)
{
    int file = memfd_create("unspool-vdso32", MFD_CLOEXEC), ends[2];
    if (file < 0)
        return;
    if (write_program(file) && pipe2(ends, O_CLOEXEC) == 0) {
        pid_t pid = start_program(file, ends[1], image);
        close(ends[1]);
        if (pid)
            read_output(ends[0], image);
        close(ends[0]);
        while (pid && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    close(file);
}
#endif
