/*
 * runs_bpf (early | late)
 *
 * Loads a socket filter before or after the end of its input, and then has the kernel run it on
 * made-up packets. The filter is attached to nothing. It prints a line when it waits, and at the
 * end what /proc/kallsyms calls the filter's two functions.
 */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

#define NAMES "\0int\0filter_with_a_long_name\0count_down_in_filter"

static uint32_t call_bpf(int command, union bpf_attr *arguments)
{
    long result = syscall(SYS_bpf, command, arguments, sizeof *arguments);
    if (result < 0) {
        perror("bpf");
        exit(1);
    }
    return (uint32_t)result;
}

static uint32_t load_names(void)
{
    static const struct {
        struct btf_header header;
        uint32_t types[13];
        char names[sizeof NAMES];
    } btf = {
        {BTF_MAGIC, BTF_VERSION, 0, sizeof btf.header, 0, sizeof btf.types, sizeof btf.types,
         sizeof NAMES},
        /* clang-format off */
        {1, BTF_KIND_INT << 24, 4, 32,
         0, BTF_KIND_FUNC_PROTO << 24, 1,
         5, BTF_KIND_FUNC << 24, 2,
         29, BTF_KIND_FUNC << 24, 2},
        /* clang-format on */
        NAMES,
    };
    static union bpf_attr arguments;
    arguments.btf = (uintptr_t)&btf;
    arguments.btf_size = sizeof btf.header + sizeof btf.types + sizeof NAMES;
    return call_bpf(BPF_BTF_LOAD, &arguments);
}

static uint32_t load_filter(void)
{
    static const struct bpf_insn code[] = {
        {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1000},
        {BPF_ALU64 | BPF_SUB | BPF_K, BPF_REG_0, 0, 0, 1},
        {BPF_JMP | BPF_JNE | BPF_K, BPF_REG_0, 0, -2, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    static const struct bpf_func_info functions[] = {{0, 3}, {2, 4}};
    static union bpf_attr arguments;
    arguments.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    arguments.insns = (uintptr_t)code;
    arguments.insn_cnt = sizeof code / sizeof *code;
    arguments.license = (uintptr_t) "MIT";
    arguments.prog_btf_fd = load_names();
    arguments.func_info = (uintptr_t)functions;
    arguments.func_info_rec_size = sizeof *functions;
    arguments.func_info_cnt = sizeof functions / sizeof *functions;
    return call_bpf(BPF_PROG_LOAD, &arguments);
}

static void print_kernels_names(void)
{
    FILE *symbols = fopen("/proc/kallsyms", "r");
    for (char line[1024]; symbols && fgets(line, sizeof line, symbols);) {
        if (strstr(line, "_filter_with_a_long_name") || strstr(line, "_count_down_in_filter"))
            printf("%s\n", strtok(strstr(line, "bpf_prog_"), "\t\n"));
    }
}

int main(int argc, char **argv)
{
    static const char packet[64];
    static union bpf_attr run;
    if (argc > 1 && strcmp(argv[1], "early") == 0)
        run.test.prog_fd = load_filter();
    puts("waiting");
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
    if (!run.test.prog_fd)
        run.test.prog_fd = load_filter();
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 1000;
    FOR_SECONDS(0.08)
    call_bpf(BPF_PROG_TEST_RUN, &run);
    print_kernels_names();
    return 0;
}
