/* Finding PEs and PDBs, which Windows' tools keep in symbol stores: STORE/NAME/KEY/NAME. */
#ifndef UNSPOOL_LOCATE_PE_STORE_H
#define UNSPOOL_LOCATE_PE_STORE_H

#include "locate/locator.h"

/* Does nothing unless the binary is a PE that names a PDB. */
void us_search_for_pdb(struct search *search, const struct object *binary);

/* These try the symfs and the debug folders, and leave the checks to the search. */
void us_search_stores_for_pdb(struct search *search, const char *name, struct bytes build_id);
void us_search_stores_for_pe(struct search *search, const char *name, uint32_t time_stamp,
                             uint32_t image_size);

/* What a user needs to fetch a PE and its PDB from a symbol server. */
void us_add_store_keys(struct text *out, uint32_t time_stamp, uint32_t image_size,
                       struct bytes build_id);

#endif
