/* Placing a model's samples in the time of day. */
#ifndef UNSPOOL_PROFILE_MODEL_DATES_H
#define UNSPOOL_PROFILE_MODEL_DATES_H

#include "profile/model.h"
#include "profile/source.h"

/*
 * After feeding: sets the model's start, end and Unix time. A live source is sampled up to now. A
 * file's last sample is taken to be from when the file was last written.
 */
void us_date_model(struct model *model, const struct sample_source *source);

#endif
