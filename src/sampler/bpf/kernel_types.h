/*
 * The few of the kernel's types that the BPF program reads. libbpf would otherwise copy, parse and
 * search all of them, which costs as much as two seconds of sampling.
 */
#ifndef UNSPOOL_SAMPLER_BPF_KERNEL_TYPES_H
#define UNSPOOL_SAMPLER_BPF_KERNEL_TYPES_H

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

/* Gives the descriptor of a file of BTF that has only those types, or -1. */
int us_extract_kernel_types(void);

#endif
