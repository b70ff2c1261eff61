/* Files that have no name, and vanish when they are closed. Not for Windows. */
#ifndef UNSPOOL_BASE_TEMPORARY_H
#define UNSPOOL_BASE_TEMPORARY_H

#include "base/cursor.h"
#include "base/error.h"

/* $TMPDIR, or else /tmp. */
const char *us_temporary_folder(void);

/* Gives a descriptor for reading and writing, or -1 with errno set. */
int us_open_temporary_file(void);

/* As us_fail_errno(), with a message that names the folder. */
bool us_fail_temporary_file(unspool_error *error);

/* pwrite() of all the bytes. Sets errno on failure. */
bool us_write_at(int descriptor, struct bytes bytes, uint64_t offset);

#endif
