/* The open files behind binaries: finding, counting, trimming and closing them. */
#ifndef UNSPOOL_PROFILE_BINARY_FILES_H
#define UNSPOOL_PROFILE_BINARY_FILES_H

#include "profile/binaries.h"

/*
 * Gives a binary its file, if there is one. A file that is open under another path is shared if it
 * has the same names. Of `found`, only the trouble is left to use. Returns false if memory ran out.
 */
bool us_attach_file(struct binaries *binaries, struct binary *binary, const struct mapping *mapping,
                    struct found_binary *found);

/* Closes the file once no binary holds it. It may be NULL. */
void us_release_file(struct binaries *binaries, struct binary_file *file);

/* Whether the file was overwritten after it was opened, so that its bytes must not be read. */
static inline bool file_is_spoiled(const struct binary_file *file)
{
    return !us_file_is_intact(&file->module->binary->watch, NULL);
}

/* Whether the recording is being made here and now, and /proc still shows the process's files. */
bool us_is_watched_and_there(const struct binaries *binaries, int32_t pid);

#endif
