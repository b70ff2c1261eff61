/* The ELF files of a folder by build id, so that their names do not matter. */
#ifndef UNSPOOL_LOCATE_FOLDER_INDEX_H
#define UNSPOOL_LOCATE_FOLDER_INDEX_H

#include "base/error.h"
#include "base/map.h"
#include "base/once.h"

struct indexed_file {
    const struct indexed_file *next; /* Whose build id begins alike. */
    char path[];
};

/* The folder is read at the first lookup, and never again. All else starts as zero. */
struct folder_index {
    const char *folder;
    struct once built;
    struct map by_id_start;
    struct arena arena;
    bool lacks_memory;
};

/* The files that may have this build id, or NULL. Thread-safe. */
const struct indexed_file *us_folder_index_find(struct folder_index *index, struct bytes build_id,
                                                const struct warner *warner);

void us_folder_index_free(struct folder_index *index);

#endif
