/* Identities for cache keys. A pointer will not do: its memory may be freed and used again. */
#ifndef UNSPOOL_BASE_STAMP_H
#define UNSPOOL_BASE_STAMP_H

#include <stdint.h>

/* An even number, not zero, that this process was never given before. Thread-safe. */
uint64_t us_new_stamp(void);

#endif
