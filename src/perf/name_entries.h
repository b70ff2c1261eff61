/*
 * The entries in which a stored file keeps names. They lie in notes, and in a feature at the end.
 * docs/stored-format.md defines their layout, which must not change.
 */
#ifndef UNSPOOL_PERF_NAME_ENTRIES_H
#define UNSPOOL_PERF_NAME_ENTRIES_H

#include "profile/stored_names.h"

/* ---- Writing ---- */

void us_add_symbol_entry(struct text *out, struct code_place place, uint64_t offset,
                         const char *name);

/* Promises that the file has every name of its kernel frames, so a reader needs no kallsyms. */
void us_add_kernel_entry(struct text *out);

void us_add_language_entry(struct text *out, uint64_t id, const char *language,
                           struct bytes levels);

/* Begins a log: the entries of code and moves that the caller adds next belong to it. */
void us_add_log_entry(struct text *out, const struct stored_log *log);

void us_add_code_entry(struct text *out, const struct jit_change *change, bool has_lines);

/* `code_index` counts the entries of code since that of the log. */
void us_add_move_entry(struct text *out, const struct jit_change *change, size_t code_index);

/* ---- Reading ---- */

struct name_reader {
    struct stored_names names;
    uint64_t cost;   /* About the bytes of memory that the names take. */
    bool has_damage; /* Some were damaged or past a limit, and left out. */
};

/* Takes the data of a note, or with `is_feature` the feature. Returns false if memory ran out. */
bool us_read_name_entries(struct name_reader *reader, struct bytes entries, bool is_feature);

#endif
