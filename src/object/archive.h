/* Libraries in a zip archive. Android maps them straight from an APK, which stores them plain. */
#ifndef UNSPOOL_OBJECT_ARCHIVE_H
#define UNSPOOL_OBJECT_ARCHIVE_H

#include "base/words.h"

static inline bool is_archive(struct bytes file)
{
    return bytes_begin_with(file, "PK\3\4");
}

/*
 * Finds the member of this name or, with NULL, the one that holds `offset`. Returns NULL on
 * success, or the cause of failure in words.
 */
const char *us_archive_member(struct bytes archive, const char *name, uint64_t offset,
                              struct bytes *member);

#endif
