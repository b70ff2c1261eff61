/*
 * The one place that decides which file is a mapping's binary: for recordings, dumps, live
 * processes and this process. binary_paths.c lists where to look, binary_checks.c and
 * binary_changes.c judge each file that is found, and layout.c works out its link-time addresses.
 */
#ifndef UNSPOOL_LOCATE_BINARIES_H
#define UNSPOOL_LOCATE_BINARIES_H

#include <unspool/locate.h>

#include "locate/fingerprint.h"
#include "locate/layout.h"
#include "object/module.h"

#define NANOSECONDS_IN_SECOND UINT64_C(1000000000)

enum system {
    SYSTEM_UNKNOWN,
    SYSTEM_LINUX,
    SYSTEM_WINDOWS,
    SYSTEM_APPLE,
};

/* What is known of a binary besides its path, to check a file by. What is not known is zero. */
struct evidence {
    struct bytes build_id;
    bool may_be_text_hash;                   /* Breakpad's 16 bytes, or the start of a longer id. */
    uint32_t time_stamp, image_size;         /* Of a PE. */
    const char *pdb_path;                    /* The same; may be NULL. */
    uint64_t entry_address, dynamic_address; /* Run-time. */
    uint64_t inode;
    uint32_t inode_generation;
    struct fingerprint fingerprint;
};

/* What a recording says of when and where it was made. Times are nanoseconds since 1970, or 0. */
struct recording_origin {
    uint64_t began, ended; /* A recording that is still being made has no end. */
    uint64_t mapped;       /* When the binary was mapped, at the latest. */
    bool is_of_other_kernel;
    bool is_of_this_host;
    bool is_watched; /* It is being made here and now, so its files can be seen as they change. */
    uint64_t clock_shift; /* Then: how far our monotonic clock is ahead of its records'. */
};

/* Only `path` is required. */
struct wanted_binary {
    const char *path; /* Without " (deleted)". */
    bool is_deleted;
    struct evidence evidence;
    enum system system;
    unspool_arch arch;
    bool arch_is_of_kernel;    /* Then a 32-bit process of the same family is possible too. */
    bool is_in_64_bit_process; /* It is known not to be 32-bit, wherever its mapping lies. */
    const char *slice;         /* Of a universal Mach-O file. */

    /* Where it was loaded. The mapping's offset also picks the member of an APK. */
    struct file_mapping mapping;
    uint64_t base; /* The run-time address of its header. */

    int32_t pid;              /* A process that may still map it. */
    bool is_running;          /* That process does, so `evidence.inode` is of this machine. */
    const char *program_link; /* /proc/self/exe, which outlasts the deletion of this program. */
    const char *named_path;   /* Where the user says that it is, which is tried first. */
    const char *dump_folder;  /* Beside the core or minidump. */
    const struct recording_origin *recording;

    const struct object *header; /* Its first page, from the memory of a process or a dump. */
    const struct object *loaded; /* A view of all of it, in this process. */
    /* Makes the whole binary out of the memory that it was loaded in, or gives NULL. */
    struct object *(*read_memory)(void *context);
    void *context;

    struct warner warner; /* The module's. */
    struct guard guard;   /* Its user is the process's, if that is known. */
};

struct found_binary {
    unspool_module *module;     /* For unwinding and for names. */
    unspool_module *debug_only; /* Only without `module`: a file with no code, for names. */
    struct placement placement; /* Of whichever was found. */
    /* For a watched recording's binary with no build id: what later readings are to check. */
    struct fingerprint fingerprint;
    /* Why no file was found, or why one is in doubt: a warning for when a frame lies there. */
    unspool_error trouble;
};

/*
 * The caller closes the modules. A debug file alone is sought only for a binary whose mapping, base
 * or loaded image is given. Returns false if memory ran out. Thread-safe.
 */
bool us_find_binary(const unspool_locator *locator, const struct wanted_binary *wanted,
                    struct found_binary *found);

/* The module that names addresses, or NULL. */
static inline unspool_module *module_for_names(const struct found_binary *found)
{
    return found->module ? found->module : found->debug_only;
}

/* Whether a path is one of the names that kernels, loaders and recorders give to a vdso. */
bool us_names_vdso(const char *path);

/* A package manager replaces its files, and never overwrites them. */
bool us_is_package_path(const char *path);

/* The path without the " (deleted)" that Linux appends to it. */
struct bytes us_without_deleted_mark(struct bytes path);

#endif
