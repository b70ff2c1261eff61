/* Where one build of CPython keeps what we read. The BPF program includes this too. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_LAYOUT_H
#define UNSPOOL_RUNTIMES_PYTHON_LAYOUT_H

#include <stdbool.h>

#ifdef __bpf__ /* It has no C library. */
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __INT32_TYPE__ int32_t;
#else
#include <stdint.h>
#endif

/* How a version ties its frames to the C calls that run them. */
enum python_linkage {
    CFRAME_FOR_EACH_FRAME, /* 3.10: each frame has a C call, which has a CFrame on its stack. */
    CFRAME_FOR_EACH_RUN,   /* 3.11: a C call runs many frames, and its CFrame has the innermost. */
    ENTRY_FRAMES,          /* Each C call puts a frame of its own, on its stack, in the chain. */
};

/* All but the addresses are offsets in structs. A field that a version lacks has 0. */
struct python_layout {
    uint64_t runtime, code_type;     /* The addresses of _PyRuntime and PyCode_Type. */
    uint64_t image_start, image_end; /* Objects in the binary itself are never freed. */

    uint32_t runtime_interpreters, interpreter_next, interpreter_threads;
    /* The GIL lies in the runtime until 3.11, behind a pointer in 3.12, then in the interpreter. */
    uint32_t interpreter_gil, gil_holder, gil_locked, gil_enabled;

    uint8_t minor;   /* Of the version. */
    uint8_t linkage; /* An enum python_linkage. */
    /* The three sizes reach just past the last field that we read. */
    uint8_t thread_size, thread_next, thread_pthread, thread_native_id;
    uint8_t thread_frame, thread_cframe, thread_base_frame;
    uint8_t cframe_frame, cframe_previous;
    uint8_t frame_size, frame_previous, frame_code, frame_instruction, frame_owner;
    uint8_t frame_copy_index; /* Free-threaded builds give each thread a copy of the bytecode. */
    uint8_t code_size, code_name, code_file, code_lines, code_first_line, code_version;
    uint8_t code_copies, code_bytecode;
    uint8_t object_type, object_length, bytes_data;
    uint8_t string_state, string_kind_shift, ascii_data, compact_data;
};

/* Turns link-time addresses into run-time ones. */
static inline void move_python_layout(struct python_layout *layout, uint64_t load_bias)
{
    layout->runtime += load_bias;
    layout->code_type += load_bias;
    layout->image_start += load_bias;
    layout->image_end += load_bias;
}

#endif
