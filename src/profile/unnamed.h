/* Telling the user which binaries lack names where it matters, and how to get them. */
#ifndef UNSPOOL_PROFILE_UNNAMED_H
#define UNSPOOL_PROFILE_UNNAMED_H

#include "profile/batch.h"
#include "profile/binaries.h"

/*
 * Counts the samples that were taken in a file's code that has no name. With `trusts_symbols`, a
 * full symbol table or a debug file is taken to name all, so that neither is read. Thread-safe.
 */
void us_count_unnamed(struct binaries *binaries, const struct batch *batch, bool trusts_symbols);

/* Reports on the samples since the last call. */
void us_warn_of_unnamed(struct binaries *binaries, const struct warner *warner);

#endif
