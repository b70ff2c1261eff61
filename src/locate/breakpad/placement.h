/* Where a symbol file's code lies in a mapping, when the binary's base is not known. */
#ifndef UNSPOOL_LOCATE_BREAKPAD_PLACEMENT_H
#define UNSPOOL_LOCATE_BREAKPAD_PLACEMENT_H

#include "locate/layout.h"

/* Returns false unless the records leave just one place. */
bool us_match_by_records(struct breakpad_file *file, struct file_mapping mapping,
                         uint64_t page_size, uint64_t *load_bias);

#endif
