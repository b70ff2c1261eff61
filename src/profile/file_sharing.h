/*
 * Whether a file that is open can stand for another path with its build id. The id covers only the
 * code: two such files may differ in layout, in symbols, and in the debug files that lie beside
 * them.
 */
#ifndef UNSPOOL_PROFILE_FILE_SHARING_H
#define UNSPOOL_PROFILE_FILE_SHARING_H

#include "profile/binaries.h"

/* Whether the open file has the mapping's build id and layout. If so, it sets `placement`. */
bool us_file_fits(const struct binary_file *file, const struct mapping *mapping,
                  struct placement *placement);

/* Whether `path` is another name of the open file itself, with nothing new beside it. */
bool us_is_link_to_file(const struct binary_file *file, const char *path);

/* Whether the open file gives every name that this module of the same build id would. */
bool us_file_has_names_of(const struct binary_file *file, unspool_module *other);

#endif
