/* A file in which a runtime logs its code. It may grow, so each reading takes up the last one's. */
#ifndef UNSPOOL_JIT_JIT_FILE_H
#define UNSPOOL_JIT_JIT_FILE_H

#include "base/guard.h"
#include "base/text.h"
#include "jit/changes.h"

struct jit_file {
    const char *path;
    const char *detour; /* If not NULL, the file is read by this path. */
    struct warner warner;
    uint64_t done_size;
    uint64_t size; /* As of the last reading. */
    bool has_warned;
    bool has_hex_prefixes; /* A perf map's first line begins with "0x". */
    bool is_unusable;      /* As of the last reading. */
    uint32_t other_owner;  /* With the guard off: who may own it in /tmp, beside us and root. */

    /* The rest matters only if the guard is on. Its memory limit is for all that the file gives. */
    struct guard guard;
    bool has_writer; /* The guard's user is known to be that of the process. */
    const int *held; /* If not NULL, this descriptor from us_open_jit_file() is read. */
    uint32_t author;
    uint64_t reread_size;
    bool is_too_large; /* It is read no more. */
};

/*
 * Lets the log belong to the owner of `path`: its process's folder in /proc, or the recording or
 * the dump that it is for. Returns false if there is no such path.
 */
bool us_trust_owner_of(struct jit_file *file, const char *path);

/* Whether the guard is off, and the file at this path would be refused for its owner. */
bool us_is_strangers_log(const struct jit_file *file, const char *path);

/* The caller closes the descriptor. */
bool us_open_jit_file(struct jit_file *file, const char *path, struct guarded_file *opened,
                      unspool_error *error);

/* Reads what lies beyond `done_size`. A missing file has nothing. False if memory ran out. */
bool us_read_jit_file(struct jit_file *file, bool is_finished, struct text *rest);

/* Whether another entry may be added to the changes. If not, the file is given up. */
bool us_has_room_for_entry(struct jit_file *file, const struct jit_changes *changes);

/* Only the first trouble with a file is reported. */
void us_warn_of_jit_file(struct jit_file *file, const char *trouble);

#endif
