/* Finding PEs and PDBs, which Windows' tools keep in symbol stores: STORE/NAME/KEY/NAME. */
#ifndef UNSPOOL_LOCATE_PE_STORE_H
#define UNSPOOL_LOCATE_PE_STORE_H

#include "locate/locator.h"

/* What follows the last '/' or '\', whatever the host is. */
const char *us_windows_base_name(const char *path);

/* Does nothing unless the binary is a PE that names a PDB. */
void us_search_for_pdb(struct search *search, const struct object *binary);

/*
 * Opens the PE that a Windows process had loaded from `path`, as unspool_locate_module() opens
 * other binaries. It is known by its header's time stamp and SizeOfImage.
 */
unspool_module *us_locate_pe(unspool_locator *locator, const char *path, uint32_t time_stamp,
                             uint32_t image_size, struct warner warner, unspool_error *error);

#endif
