#ifndef UNSPOOL_EXPORT_GZIP_H
#define UNSPOOL_EXPORT_GZIP_H

#include "base/error.h"
#include "base/text.h"

/* Replaces a text with its gzip file. */
bool us_gzip(struct text *text, unspool_error *error);

#endif
