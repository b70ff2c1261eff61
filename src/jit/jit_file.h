/* A file in which a runtime logs its code. It may grow, so each reading takes up the last one's. */
#ifndef UNSPOOL_JIT_JIT_FILE_H
#define UNSPOOL_JIT_JIT_FILE_H

#include "base/guard.h"
#include "base/text.h"
#include "jit/code.h"

struct jit_file {
    const char *path;
    const char *detour; /* If not NULL, the file is read by this path. */
    struct warner warner;
    uint64_t done_size;
    uint64_t size; /* As of the last reading. */
    bool has_warned;
    bool has_hex_prefixes; /* A perf map's first line begins with "0x". */

    /* The rest matters only if the guard is on. Its memory limit is for all that the file gives. */
    struct guard guard;
    bool has_writer; /* The guard's user is known to be that of the process. */
    const int *held; /* If not NULL, this descriptor from us_open_jit_file() is read. */
    uint32_t author;
    uint64_t reread_size;
    bool is_unusable;  /* As of the last reading. */
    bool is_too_large; /* It is read no more. */
};

/* From `time` on, this code lies at `start`. */
struct jit_change {
    uint64_t time;
    uint64_t start, size;
    uint64_t old_start;          /* Where it lay before, if it has moved; or else 0. */
    struct generated_code *code; /* Held. */
};

struct jit_changes {
    VEC(struct jit_change) list;
};

/* Whether a mapping's path is like "jit-123.dump". A runtime maps its jitdump to have it found. */
bool us_names_jitdump(const char *path);

/* Runtimes that write a perf map or a jitdump only on request. */
enum jit_runtime {
    JIT_UNKNOWN,
    JIT_NODE,
    JIT_DOTNET,
};

enum jit_runtime us_jit_runtime_in(const char *path);

/* A warning to follow the path of a missing perf map. It says how to get one, if that is known. */
const char *us_why_no_jit_names(enum jit_runtime runtime);

/* Whether a mapping's path stands for no file. A memfd with a build id holds a binary. */
bool us_names_anonymous_memory(const char *path, bool has_build_id);

/* The caller closes the descriptor. */
bool us_open_jit_file(struct jit_file *file, const char *path, struct guarded_file *opened,
                      unspool_error *error);

/* Reads what lies beyond `done_size`. A missing file has nothing. False if memory ran out. */
bool us_read_jit_file(struct jit_file *file, bool is_finished, struct text *rest);

/* Whether another entry may be added to the changes. If not, the file is given up. */
bool us_has_room_for_entry(struct jit_file *file, const struct jit_changes *changes);

/* Only the first trouble with a file is reported. */
void us_warn_of_jit_file(struct jit_file *file, const char *trouble);

/* Takes over `change.code`, which may be NULL for want of memory. False if memory ran out. */
bool us_add_jit_change(struct jit_changes *changes, struct jit_change change);
void us_free_jit_changes(struct jit_changes *changes);

/*
 * Whether a module, which may be NULL, is taken for one of .NET's assemblies: a PE file. Its
 * ReadyToRun code has no symbols, so only the runtime's log names it.
 */
bool us_is_managed_image(const unspool_module *module);

/*
 * Code in any other binary is left to it, as it says more. Each range gets file offsets of its own,
 * beyond `*used_size`, which grows. Returns false if memory ran out.
 */
bool us_apply_jit_change(unspool_space *space, const struct jit_change *change, const void *tag,
                         uint64_t *used_size);

/* Applies them all, in order and with no tag. Returns false if memory ran out. */
bool us_apply_jit_changes(unspool_space *space, const struct jit_changes *changes);

struct jit_name_room {
    char text[4096];
};

/*
 * Runtimes write readable names, but JVMTI agents write Java's descriptors. Returns `name`, or its
 * demangled form as a string in `room`.
 */
struct bytes us_readable_jit_name(struct bytes name, struct jit_name_room *room);

#endif
