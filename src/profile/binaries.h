/* The binaries that processes map. Each file is opened once, for all the processes that use it. */
#ifndef UNSPOOL_PROFILE_BINARIES_H
#define UNSPOOL_PROFILE_BINARIES_H

#include <pthread.h>
#include <unspool/recording.h>

#include "base/error.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "profile/mapping.h"
#include "unwind/cache.h"

#define KERNEL_PATH "[kernel.kallsyms]"

/* An open file. Binaries that have the same build id under several paths share one. */
struct binary_file {
    unspool_module *module;
    unspool_symbolizer *symbolizer;
    bool is_debug_only; /* The binary was not found, so this gives only names. */
    bool has_full_symbols;
    const struct runtime *runtime; /* The one that it holds, if its processes can be read. */
    uint64_t build_id_hash;        /* The id itself lies in the file, which may be overwritten. */
    struct file_status status;     /* When it was opened. All zeros if it has no path. */
    size_t copied_size;            /* Its part of `binaries.privately_copied`. */
    size_t holders;
    size_t untrimmed_holders;   /* Used only during an eviction. */
    atomic_size_t counted_size; /* Its part of `binaries.size`. */
};

/* A path with one build id, or a piece of the kernel, or one process's generated code. */
struct binary {
    struct tag_group locations_group; /* Must be first: a binary is the tag of its regions. */
    enum binary_kind kind;
    struct bytes identity;    /* The path, a NUL, and what tells binaries with that path apart. */
    const char *path;         /* As recorded. */
    const char *name;         /* The same, printable. */
    const char *file_path;    /* For a file: the path without " (deleted)". */
    uint64_t start;           /* In the kernel: its run-time address. */
    uint64_t generated_size;  /* Of all the code that a runtime has logged in it. */
    struct bytes build_id;    /* The file's, or else the recorded one. */
    struct binary_file *file; /* NULL if none was found. */
    struct placement placement;
    struct recorded_symbols symbols;
    const char *trouble; /* What to tell the user, if any frame lies here. */
    struct arena strings;

    /* With no build id, these tell apart the files that a path has had. */
    uint64_t inode, version;
    uint32_t inode_generation;
    struct fingerprint fingerprint;
    bool has_successor; /* A later file has had the same path and inode, with other contents. */

    bool was_sought_too_late; /* No file was found, and the process that mapped it had gone. */
    bool is_generated;
    bool has_recorded_id; /* The source gave a build id, so any file is the right one. */
    bool was_warned_of;
    atomic_bool was_missed;          /* A walk or a name needed more than the recorded symbols. */
    atomic_bool has_stored_name;     /* A frame in it got its name from the stored names. */
    atomic_bool is_named_by_runtime; /* Anonymous code that needs no perf map. */
    atomic_bool was_walked;          /* A stack was unwound through it, and not only named. */
    _Atomic uint64_t unnamed_count;  /* Of the samples that were taken in it. */

    uint64_t last_used; /* The number of the last batch that may have needed it. */
    enum binary_use {
        USE_NONE,
        USE_MAPPED,
        USE_BUSY, /* Mapped by a process that is being sampled. */
    } use;        /* Used only during an eviction. */

    atomic_size_t counted_size; /* Its part of `binaries.size`, without its file's. */

    /* Each lock guards what follows it. With two, a walk never waits for an output. */
    pthread_mutex_t location_lock;
    bool was_sampled;
    uint64_t drop_count; /* How often the locations have been freed. */
    struct map locations;
    struct arena location_memory;

    pthread_mutex_t rendering_lock;
    struct arena rendering_memory;
    size_t rendered_size; /* Its part of `binaries.rendered_size`. */
};

static inline size_t size_of_locations(const struct binary *binary)
{
    return map_size(&binary->locations) + arena_size(&binary->location_memory);
}

/* Only the thread that is reading the source changes the tables. */
struct binaries {
    const unspool_recording_options *options;
    const struct warner *warner;
    const struct sample_source *source;
    VEC(struct binary *) list;                 /* Oldest first. */
    struct map by_identity, files_by_build_id; /* Both by hash. */
    struct text identity;                      /* Room for the one that is looked up. */
    uint64_t batch_number;                     /* Of the batch that is being read. */
    struct guard guard;                        /* For every path that a process chose. */
    size_t warned_count;
    size_t privately_copied; /* Bytes: see us_protect_file(). */
    bool reports_unnamed;
    _Atomic uint64_t checked_count; /* The samples that `unnamed_count` is a share of. */
    struct binary unmapped;         /* Holds the renderings of addresses outside all mappings. */

    atomic_size_t size; /* The bytes that count against the profiler's budget. */
    bool has_budget;    /* Without one, files are not counted. */
    atomic_size_t rendered_size;
};

/* The module that has the binary's code, or NULL. */
static inline unspool_module *binary_module(const struct binary *binary)
{
    return binary->file && !binary->file->is_debug_only ? binary->file->module : NULL;
}

/* Only in a live recording is a pid surely the sampled process's. False if the user is unknown. */
static inline bool find_user_of(const struct binaries *binaries, int32_t pid, uint32_t *user)
{
    return binaries->guard.is_live && us_find_process_user(&binaries->guard, pid, user);
}

static inline bool binary_is_vdso(const struct binary *binary)
{
    return binary->kind == BINARY_FILE && strncmp(binary->path, "[vdso", strlen("[vdso")) == 0;
}

/* The binary that a mapping shows. Its file is opened if need be. NULL if memory ran out. */
struct binary *us_binary_of_mapping(struct binaries *binaries, const struct mapping *mapping);

/* The region that a mapping of this binary makes. */
struct region us_region_of_mapping(const struct binary *binary, const struct mapping *mapping);

/* The binary that was taken on trust for a path, if the path's build id proves that a mistake. */
const struct binary *us_mistaken_binary(const struct binaries *binaries, const char *path,
                                        struct bytes build_id);

/* Updates `binaries.size` after a lookup that may have read a file's tables. Thread-safe. */
void us_count_file(struct binaries *binaries, struct binary_file *file);

/* These need every other thread to be idle, and leave walkers' caches pointing to freed memory. */

/* Frees a binary's locations and their renderings. */
void us_drop_locations(struct binaries *binaries, struct binary *binary);
/* Frees a file's rules and names, which are read again when needed. False if memory ran out. */
bool us_trim_file(struct binaries *binaries, struct binary_file *file);
/* Warns of an unmapped binary if need be, and frees it. The caller removes it from the list. */
void us_forget_binary(struct binaries *binaries, struct binary *binary);

/* Reports the files that were needed and could not be used, but for those reported before. */
void us_binaries_warn(struct binaries *binaries);

void us_binaries_free(struct binaries *binaries);

#endif
