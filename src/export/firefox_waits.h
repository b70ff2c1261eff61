/* Waits, in the form that the Firefox Profiler has for its own idle time. */
#ifndef UNSPOOL_EXPORT_FIREFOX_WAITS_H
#define UNSPOOL_EXPORT_FIREFOX_WAITS_H

#include "profile/model.h"

/* These follow the model's own. */
enum {
    CATEGORY_RUNNABLE = CATEGORY_LANGUAGE + 1,
    CATEGORY_IDLE,
};

/*
 * That profiler colours a sample by its leaf, and draws it from the sample before to the one after.
 * So each wait gets a leaf of its state's category, and a sample of no weight at its start. Returns
 * false if memory ran out.
 */
bool us_mark_waits_for_firefox(struct model *model);

#endif
