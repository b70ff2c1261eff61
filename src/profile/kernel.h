/* Names for the recorded kernel's code, from a table that is known to be that kernel's. */
#ifndef UNSPOOL_PROFILE_KERNEL_H
#define UNSPOOL_PROFILE_KERNEL_H

#include "profile/binaries.h"
#include "symbols/kallsyms.h"
#include "symbols/names.h"

/* What the recording says of its kernel. */
struct kernel_identity {
    struct build_id build_id;
    char anchor[32];         /* A symbol, such as "_text", */
    uint64_t anchor_address; /* and where it was; 0 if the recorder could not see. */
};

struct kernel {
    struct kernel_identity identity;
    struct kallsyms table;
    uint64_t shift; /* Recorded addresses minus the table's: each boot moves the kernel. */
    struct names names;
};

/* Learns from the mapping of the kernel itself. */
void us_kernel_identify(struct kernel_identity *identity, const struct mapping_change *mapping);

/* Reads the first table that fits. With none, it warns, and nothing has a name. */
void us_kernel_load(struct kernel *kernel, const unspool_recording_options *options,
                    bool has_our_release);

/* The function that holds an address of a kernel binary, or NULL. Thread-safe once loaded. */
const char *us_kernel_function(struct kernel *kernel, const struct binary *binary,
                               uint64_t runtime_address, bool is_return, uint64_t *start);

void us_kernel_free(struct kernel *kernel);

#endif
