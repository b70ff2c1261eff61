/*
 * The names that a stored recording carries, for code that will not be there to ask later: the
 * kernel's, the vdso's and the JITs'. A source fills these in before the samples that need them.
 */
#ifndef UNSPOOL_PROFILE_STORED_NAMES_H
#define UNSPOOL_PROFILE_STORED_NAMES_H

#include <pthread.h>

#include "base/map.h"
#include "jit/jit_file.h"

/* An address as a frame has it. */
struct code_place {
    const char *path; /* Of the binary that holds the address. */
    uint64_t file_offset;
    bool is_return;
};

struct stored_symbol {
    uint64_t offset; /* Of the place, in its function. */
    char name[];     /* Not demangled. */
};

/* What was used of one process's perf map or jitdump. */
struct stored_log {
    struct stored_log *older; /* The same process's previous log. */
    size_t number;            /* Among that process's logs, from 1. */
    int32_t pid;
    const char *path;
    bool is_dump;
    bool is_closed;   /* Nothing could be added to the log later, so its file is not read. */
    bool is_snapshot; /* Its runtime writes it anew when asked, as Java does. */
    struct jit_changes changes;
};

/* What a language's frame is called. See language_locations.h. */
struct stored_language_frame {
    const char *language;
    struct bytes levels;

    struct binary *binary; /* NULL until a sample has the frame. */
    struct language_location *location;
    uint64_t drop_count; /* The binary's, when it gave that location. */
};

struct stored_names {
    pthread_mutex_t lock; /* Guards the symbols, which are looked up while the source is read. */
    struct map symbols;   /* By the hash of the place. */
    struct arena symbol_memory;
    atomic_bool has_kernel; /* Every name that the kernel's frames have is here. */
    bool is_unfinished;     /* The recorder died, so the last samples' names may be missing. */

    /* Only the thread that is reading the source uses these. */
    struct map language_frames; /* By id. */
    struct arena language_memory;
    struct map logs_by_pid;
    bool has_final_logs; /* The logs are those stored at the end, so notes add no code. */
};

uint64_t us_hash_of_place(struct code_place place);

/* The first name of a place stays. Returns false if memory ran out. Both are thread-safe. */
bool us_store_symbol(struct stored_names *names, struct code_place place, uint64_t offset,
                     const char *name);
/* NULL if there is none. */
const struct stored_symbol *us_stored_symbol(struct stored_names *names, struct code_place place);

/* The first frame with an id stays. Returns false if memory ran out. */
bool us_store_language_frame(struct stored_names *names, uint64_t id, const char *language,
                             struct bytes levels);

static inline struct stored_log *stored_logs_of(const struct stored_names *names, int32_t pid)
{
    return us_map_get(&names->logs_by_pid, (uint32_t)pid);
}

/* NULL if there is none. */
struct stored_log *us_find_stored_log(const struct stored_names *names, int32_t pid,
                                      const char *path);
/* Adds an empty log. NULL if memory ran out. */
struct stored_log *us_add_stored_log(struct stored_names *names, int32_t pid, const char *path);

void us_stored_names_free(struct stored_names *names);

#endif
