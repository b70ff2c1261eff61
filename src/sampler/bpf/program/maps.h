/* The maps that all parts of the program share. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_MAPS_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_MAPS_H

#include "sampler/bpf/program/kernel.h"

/* The loader sets the size of each map that has none here. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct bpf_control));
} controls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct bpf_piece));
} pieces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} messages SEC(".maps");

/* Wakes the reader of a ring buffer, with no message. */
static __always_inline void wake_reader(void *buffer)
{
    void *record = bpf_ringbuf_reserve(buffer, sizeof(__u64), 0);
    if (record)
        bpf_ringbuf_discard(record, BPF_RB_FORCE_WAKEUP);
}

#endif
