/* A locator's insides, and one search through its candidates. */
#ifndef UNSPOOL_LOCATE_LOCATOR_H
#define UNSPOOL_LOCATE_LOCATOR_H

#include <unspool/locate.h>

#include "base/text.h"
#include "locate/debuginfod.h"
#include "locate/folder_index.h"
#include "object/finder.h"

/* A binary that may be gone from its path, which later searches are to find all the same. */
struct kept_binary {
    struct kept_binary *older;
    unspool_module *module; /* Held, for its image. */
    char path[];
};

/* A folder's symbol files, or the folders that hold them, by debug id. Built on first use. */
struct store_index {
    struct once built;
    struct dict by_id;
    bool lacks_memory;
};

struct unspool_locator {
    struct finder finder;
    struct arena strings;
    const char *symfs; /* "" if there is none. */
    const char *build_id_cache;
    VEC(const char *) debug_dirs;
    VEC(struct folder_index) indexes; /* Of the debug folders that the user named. */
    VEC(struct store_index) stores;   /* Of the same. */
    unspool_fetch_fn *fetch_symbols;  /* May be NULL. */
    void *fetch_context;
    struct debuginfod *debuginfod; /* NULL unless it was asked for. */
    _Atomic(struct kept_binary *) kept;
    atomic_bool has_warned_of_cache; /* That a folder of the build id cache cannot be entered. */
};

/* Returns false if memory ran out. Thread-safe. */
bool us_locator_keep(unspool_locator *locator, const char *path, unspool_module *module);

struct search {
    const unspool_locator *locator;
    struct warner warner;
    struct guard guard;
    struct bytes build_id; /* Empty if any will do. */
    uint64_t offset_in_archive;
    const char *slice;
    /* An optional further check. Gives NULL to accept, "" to pass over, or what is wrong. */
    const char *(*find_fault)(struct search *search, struct object *candidate);
    const void *context;
    bool warns_of_rejects;
    bool takes_any_file; /* It need not be an object file. */
    bool is_guessing;    /* While it is set, a file that is missing or wrong is not mentioned. */
    bool prefers_dwarf;  /* A file with none is taken only if no other is found. */

    struct object *found, *second_best;
    unspool_status status; /* The most telling reason so far. */
    struct text tried;
};

/* These do nothing once a file has been found. */
PRINTF_LIKE(2) void us_search_try(struct search *search, const char *format, ...);
/* A file that we fetched, so that no other user has chosen its path. */
void us_search_try_download(struct search *search, const char *path);
/* FOLDER/.build-id/ab/cdef..., then `ending`. */
void us_search_try_build_id(struct search *search, const char *folder, const char *ending);
/* In the folder that really holds `file`, which may be NULL. */
void us_search_try_beside(struct search *search, const struct object *file, const char *name);
/* The ELF files of any name, in the user's debug folders, that may have this build id. */
void us_search_try_indexes(struct search *search, struct bytes build_id);
/* The binaries that were kept for this path, newest first. */
void us_search_try_kept(struct search *search, const char *path);
void us_search_try_debuginfod(struct search *search, enum debuginfod_file kind);
/* Takes over a file that is already open. */
void us_search_consider(struct search *search, struct object *candidate);

/* Warns, and keeps that as the reason if nothing is found. */
void us_search_lacks_memory(struct search *search);

/* The text as a string. If memory ran out for it, this says so and gives NULL. */
const char *us_search_string(struct search *search, struct text *text);

/* As us_folder_each(), with the search as the context. It too reports a lack of memory. */
void us_search_each_in(struct search *search, const char *folder, path_fn *visit);

/* Gives what was found, or says where `wanted` was looked for. */
struct object *us_search_finish(struct search *search, const char *wanted, unspool_error *error);

void us_add_build_id_path(struct text *path, const char *folder, struct bytes build_id);

/* Old recordings pad a short id with zeros, and all cut a long one to 20 bytes. */
bool us_build_id_matches(struct bytes recorded, struct bytes actual);

/* The finder's function, in debug_files.c. */
struct object *us_find_debug_file(const struct finder *finder, const struct file_query *query,
                                  unspool_error *error);

#endif
