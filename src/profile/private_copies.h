/* Keeping an open binary from being overwritten. */
#ifndef UNSPOOL_PROFILE_PRIVATE_COPIES_H
#define UNSPOOL_PROFILE_PRIVATE_COPIES_H

#include "profile/binaries.h"

/*
 * cp and strip overwrite a file in place, which would change it under us. While its program is
 * being recorded, a small one that is no package's is replaced with a private copy.
 */
void us_protect_file(struct binaries *binaries, struct binary_file *file);

#endif
