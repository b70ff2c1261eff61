/* Which file is a recorded mapping's binary. */
#ifndef UNSPOOL_PROFILE_BINARY_FILES_H
#define UNSPOOL_PROFILE_BINARY_FILES_H

#include "profile/binaries.h"

/* NULL if there is none. `error` is set if the user should be warned, even with a module. */
unspool_module *us_open_mapped_file(const struct binaries *binaries, const struct binary *binary,
                                    const struct mapping *mapping, unspool_error *error);

/* Whether a module that was opened for another path can stand for the file at this one. */
bool us_module_serves(const unspool_module *module, const char *path,
                      const struct mapping *mapping);

#endif
