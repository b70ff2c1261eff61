/* Java, on the HotSpot JVM. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_HOTSPOT_H
#define UNSPOOL_RUNTIMES_HOTSPOT_HOTSPOT_H

#include "runtimes/runtime.h"

extern const struct runtime us_hotspot_runtime;

#endif
