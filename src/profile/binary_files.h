/* Asking locate/ for a recorded mapping's file, and keeping that from being overwritten. */
#ifndef UNSPOOL_PROFILE_BINARY_FILES_H
#define UNSPOOL_PROFILE_BINARY_FILES_H

#include "profile/binaries.h"

/* The caller closes the modules. Returns false if memory ran out. */
bool us_find_mapped_file(const struct binaries *binaries, const struct binary *binary,
                         const struct mapping *mapping, struct found_binary *found);

/*
 * cp and strip overwrite a file in place, which would change it under us. While its program is
 * being recorded, a small one that is no package's is replaced with a private copy.
 */
void us_protect_file(struct binaries *binaries, struct binary_file *file);

/* Whether the file was overwritten after it was opened, so that its bytes must not be read. */
static inline bool file_is_spoiled(const struct binary_file *file)
{
    return !us_file_is_intact(&file->module->binary->watch, NULL);
}

#endif
