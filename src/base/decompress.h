/* Decompressing whole buffers. */
#ifndef UNSPOOL_BASE_DECOMPRESS_H
#define UNSPOOL_BASE_DECOMPRESS_H

#include "base/cursor.h"

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD,
    COMPRESSION_XZ,
    COMPRESSION_GZIP,
    COMPRESSION_UNKNOWN,
};

/*
 * Gives the plain bytes, which the caller frees. `plain_size` is the size that the container
 * promises; xz and gzip need none. Returns NULL on success, or the cause of failure in words,
 * which may be us_out_of_memory.
 */
const char *us_decompress(enum compression kind, struct bytes packed, uint64_t plain_size,
                          struct bytes *plain);

/* The same, with a limit on the plain size that may be lower than the usual one. */
const char *us_decompress_within(uint64_t limit, enum compression kind, struct bytes packed,
                                 uint64_t plain_size, struct bytes *plain);

#endif
