/* The BPF program in the kernel, with its maps. */
#ifndef UNSPOOL_SAMPLER_BPF_LOADER_H
#define UNSPOOL_SAMPLER_BPF_LOADER_H

#include "base/text.h"
#include "base/vec.h"
#include "sampler/bpf/libbpf.h"
#include "sampler/bpf/protocol.h"

struct loaded_program {
    struct libbpf libbpf;
    struct bpf_object *object;
    struct bpf_control *control; /* Shared with the program. */
    struct ring_buffer *messages;
    VEC(int) links;

    bool measures_waits; /* Set it before loading. */
    struct ring_buffer *bell;
    int iterator; /* One of the links. */
};

/* `take` gets each message of the buffer. On failure, unload the program all the same. */
bool us_load_program(struct loaded_program *program, uint32_t buffer_size,
                     ring_buffer_sample_fn take, void *context, unspool_error *error);

/* Keeps `control->pid_states` up to date from now on, as processes fork and exec. */
bool us_follow_processes(struct loaded_program *program, unspool_error *error);

/* Attaches program/waits.h to the scheduler. It does nothing until the control has a start time. */
bool us_watch_scheduler(struct loaded_program *program, unspool_error *error);

/* Replaces `listing` with a struct bpf_sample, and its chain, for each thread that is sampled. */
void us_list_threads(const struct loaded_program *program, struct text *listing);

/* Returns false if the task has no timer. */
bool us_read_timer(const struct loaded_program *program, uint64_t task, struct thread_timer *timer);

/* As the kernel prints it for "%pS", or NULL. It lasts until the next call. */
const char *us_describe_kernel_address(const struct loaded_program *program, uint64_t address);

/* Passes the buffer's new messages to the loader's `take`. */
void us_take_messages(const struct loaded_program *program);

/* Makes a perf event run the program, in place of taking its own samples. */
bool us_attach_program(struct loaded_program *program, int event_descriptor, uint64_t cookie,
                       unspool_error *error);

/* Puts a struct python_layout in the table of interpreters, or with NULL removes one. */
bool us_set_interpreter(const struct loaded_program *program, uint32_t pid, const void *layout);

void us_unload_program(struct loaded_program *program);

#endif
