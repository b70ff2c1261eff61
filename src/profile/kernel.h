/* Names for the recorded kernel's code, from a table that is known to be that kernel's. */
#ifndef UNSPOOL_PROFILE_KERNEL_H
#define UNSPOOL_PROFILE_KERNEL_H

#include "profile/binaries.h"
#include "profile/stored_names.h"
#include "symbols/kallsyms.h"
#include "symbols/names.h"

/* What a source says of its kernel. */
struct kernel_identity {
    uint8_t build_id[32];
    size_t build_id_size;
    char anchor[32];         /* The name of one symbol, such as "_text". */
    uint64_t anchor_address; /* That symbol's, or 0 if the recorder was not allowed to see it. */
};

static inline struct bytes kernel_build_id(const struct kernel_identity *identity)
{
    return (struct bytes){identity->build_id, identity->build_id_size};
}

static inline void set_kernel_build_id(struct kernel_identity *kernel, struct bytes id)
{
    kernel->build_id_size = MIN(id.size, sizeof kernel->build_id);
    if (id.size)
        memcpy(kernel->build_id, id.data, kernel->build_id_size);
}

struct kernel {
    struct kernel_identity identity;
    struct recorded_symbols recorded; /* The source's own. With any, kallsyms is not read. */
    struct stored_names *stored;      /* If set, kallsyms is read only for an unfinished file. */
    struct kallsyms table;
    uint64_t shift; /* Recorded addresses minus the table's: each boot moves the kernel. */
    struct names names;
};

/*
 * Reads the first kallsyms table that is of this kernel. If there is none, it warns: always of one
 * that the options name, and otherwise if `is_needed`.
 */
void us_kernel_load(struct kernel *kernel, const unspool_recording_options *options,
                    bool has_our_release, bool is_needed);

/* simpleperf's tables do not count, as a stored file keeps those whole. */
static inline bool kernel_has_names_to_store(const struct kernel *kernel)
{
    return kernel->stored || kernel->table.runs.count;
}

/* The function that holds an address of a kernel binary, or NULL. Thread-safe once loaded. */
const char *us_kernel_function(struct kernel *kernel, const struct binary *binary,
                               uint64_t runtime_address, bool is_return, uint64_t *start);

/* The same, but not demangled, and not for a BINARY_KERNEL_FUNCTION. */
const char *us_kernel_symbol(struct kernel *kernel, const struct binary *binary,
                             uint64_t runtime_address, bool is_return, uint64_t *start);

void us_kernel_free(struct kernel *kernel);

#endif
