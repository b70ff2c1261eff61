/* A change to a process's memory map, or to the kernel's, as a source reports it. */
#ifndef UNSPOOL_PROFILE_MAPPING_H
#define UNSPOOL_PROFILE_MAPPING_H

#include "locate/binaries.h"
#include "profile/recorded_symbols.h"

enum binary_kind {
    BINARY_FILE,
    BINARY_ANONYMOUS, /* Memory with no file. It goes by the name of a perf map or a jitdump. */
    BINARY_LANGUAGE,  /* Stands for all the frames of one language. Nothing maps it. */
    BINARY_KERNEL,
    BINARY_KERNEL_MODULE,
    BINARY_KERNEL_FUNCTION, /* Made at run time, as for BPF. Its path is the function's name. */
};

static inline bool is_kernel_kind(enum binary_kind kind)
{
    return kind >= BINARY_KERNEL;
}

struct mapping {
    enum binary_kind kind;
    int32_t pid;
    uint64_t start, end, file_offset;
    const char *path;
    struct bytes build_id;     /* Empty if it is unknown. */
    uint64_t inode;            /* 0 if it is unknown. */
    uint32_t inode_generation; /* Or 0. A new file may get the inode of a deleted one. */
    uint64_t mapped_at;        /* Nanoseconds since 1970, at the latest. 0 if it is unknown. */
    struct fingerprint fingerprint;
    bool is_code;              /* Other memory only removes the code that it replaces. */
    bool is_in_64_bit_process; /* The profiler sets this, where other mappings show it. */
    int32_t elder_pid;         /* The profiler copies this from the struct process. */
    bool is_jitdump;           /* A runtime maps its jitdump only to have the path recorded. */

    struct recorded_symbols symbols;
    bool has_no_file; /* No binary is to be looked for: it holds bytecode or generated code. */
    bool is_generated;
};

static inline struct file_mapping file_mapping_of(const struct mapping *mapping)
{
    return (struct file_mapping){mapping->start, mapping->end, mapping->file_offset};
}

#endif
