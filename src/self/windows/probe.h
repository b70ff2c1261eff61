/* What the kernel says of this process's memory. These take no lock, and keep the last error. */
#ifndef UNSPOOL_SELF_WINDOWS_PROBE_H
#define UNSPOOL_SELF_WINDOWS_PROBE_H

#include "self/memory.h"

/* The readable pages from that of an address on, as far as they are alike; or else nothing. */
struct window us_readable_from(uint64_t address);

bool us_is_executable(uint64_t address);

/* Where the image that is mapped at an address begins, or 0. */
uintptr_t us_image_base_at(uint64_t address);

#endif
