/* Naming one frame of a JVM's code, and stepping to its caller. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_STEPS_H
#define UNSPOOL_RUNTIMES_HOTSPOT_STEPS_H

#include "unwind/walker.h"

/* For struct runtime_steps. The context is a struct jvm that has started. */
bool us_jvm_step(void *context, unspool_walker *walker, unspool_end *end);

#endif
