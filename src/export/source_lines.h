/* The text of the source lines that a profile's frames lie on. */
#ifndef UNSPOOL_EXPORT_SOURCE_LINES_H
#define UNSPOOL_EXPORT_SOURCE_LINES_H

#include "profile/model.h"

/*
 * Adds those lines, and no others, to the model's strings. Gives each frame's string, which is
 * empty if its file cannot be read. The caller frees the array. NULL if memory ran out.
 */
uint32_t *us_read_source_lines(struct model *model);

#endif
