/* The entries of a perf map or a jitdump, and putting their code into a space. */
#ifndef UNSPOOL_JIT_CHANGES_H
#define UNSPOOL_JIT_CHANGES_H

#include "jit/code.h"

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

/* Takes over `change.code`, which may be NULL for want of memory. False if memory ran out. */
bool us_add_jit_change(struct jit_changes *changes, struct jit_change change);
void us_free_jit_changes(struct jit_changes *changes);

/*
 * Whether a module, which may be NULL, is taken for one of .NET's assemblies: a PE file. Its
 * ReadyToRun code has no symbols, so only the runtime's log names it.
 */
bool us_is_managed_image(const unspool_module *module);

/*
 * Adds the change's code to the space, unless it lies in a binary that is no managed image: that
 * binary's own symbols say more. Each range gets file offsets of its own, beyond `*used_size`,
 * which grows. Returns false if memory ran out.
 */
bool us_apply_jit_change(unspool_space *space, const struct jit_change *change, const void *tag,
                         uint64_t *used_size);

/* Applies them all, in order and with no tag. Returns false if memory ran out. */
bool us_apply_jit_changes(unspool_space *space, const struct jit_changes *changes);

#endif
