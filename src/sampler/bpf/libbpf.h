/* libbpf, loaded at run time, so that only a program that samples through BPF needs it. */
#ifndef UNSPOOL_SAMPLER_BPF_LIBBPF_H
#define UNSPOOL_SAMPLER_BPF_LIBBPF_H

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/error.h"

#define LIBBPF_FUNCTIONS(F)             \
    F(libbpf_set_print)                 \
    F(bpf_object__open_mem)             \
    F(bpf_object__load)                 \
    F(bpf_object__close)                \
    F(bpf_object__find_map_by_name)     \
    F(bpf_object__find_program_by_name) \
    F(bpf_map__set_max_entries)         \
    F(bpf_map__fd)                      \
    F(bpf_program__fd)                  \
    F(bpf_program__set_autoload)        \
    F(bpf_map_lookup_elem)              \
    F(bpf_map_update_elem)              \
    F(bpf_map_delete_elem)              \
    F(bpf_iter_create)                  \
    F(bpf_prog_test_run_opts)           \
    F(bpf_raw_tracepoint_open)          \
    F(bpf_link_create)                  \
    F(ring_buffer__new)                 \
    F(ring_buffer__consume)             \
    F(ring_buffer__epoll_fd)            \
    F(ring_buffer__free)

struct libbpf {
#define DECLARE(name) __typeof__(name) *(name);
    LIBBPF_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* The library stays loaded. */
bool us_load_libbpf(struct libbpf *libbpf, unspool_error *error);

#endif
