#include "base/decompress.h"

#include <stdlib.h>

#if UNSPOOL_WITH_ZLIB
#include <libdeflate.h>
#endif
#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif
#if UNSPOOL_WITH_XZ
#include <lzma.h>
#endif

#include "base/error.h"
#include "base/text.h"

/* Real debug info shrinks 3 to 10 times. Small inputs are exempt from the ratio. */
#define LARGEST_RATIO 1024
#define ALWAYS_ALLOWED_SIZE (UINT64_C(16) << 20)
#define LARGEST_PLAIN_SIZE MIN(UINT64_C(16) << 30, SIZE_MAX / 2)

static const char too_large[] = "it is past the limit on decompressed size";
__attribute__((unused)) static const char damaged[] = "its compressed data is damaged";

static const char *unpack_zlib(struct bytes packed, struct text *plain, size_t size)
{
#if UNSPOOL_WITH_ZLIB
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return us_out_of_memory;
    enum libdeflate_result result =
        libdeflate_zlib_decompress(inflater, packed.data, packed.size, plain->data, size, NULL);
    libdeflate_free_decompressor(inflater);
    plain->size = size;
    return result == LIBDEFLATE_SUCCESS ? NULL : damaged;
#else
    (void)packed, (void)plain, (void)size;
    return "this build has no zlib support";
#endif
}

/* A file ends with the size of its last member, modulo 4 GB, which is nearly always its own. */
static const char *unpack_gzip(struct bytes packed, struct text *plain, uint64_t limit)
{
#if UNSPOOL_WITH_ZLIB
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    struct cursor end = cursor_at(packed, packed.size - sizeof(uint32_t));
    uint64_t room = cursor_u32(&end);
    const char *failure = inflater ? NULL : us_out_of_memory;
    for (struct cursor rest = cursor_over(packed); !failure && cursor_left(&rest);) {
        room = MIN(room, limit - plain->size);
        size_t taken, made;
        if (!text_reserve(plain, (size_t)room)) {
            failure = us_out_of_memory;
            break;
        }
        enum libdeflate_result result =
            libdeflate_gzip_decompress_ex(inflater, rest.at, cursor_left(&rest),
                                          plain->data + plain->size, (size_t)room, &taken, &made);
        if (result == LIBDEFLATE_SUCCESS) {
            cursor_skip(&rest, taken);
            plain->size += made;
        } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
            failure = damaged;
        } else if (room == limit - plain->size) {
            failure = too_large;
        } else {
            room = 2 * room + packed.size;
        }
    }
    libdeflate_free_decompressor(inflater);
    return failure;
#else
    (void)packed, (void)plain, (void)limit;
    return "this build has no zlib support";
#endif
}

static const char *unpack_zstd(struct bytes packed, struct text *plain, size_t size)
{
#if UNSPOOL_WITH_ZSTD
    plain->size = size;
    size_t result = ZSTD_decompress(plain->data, size, packed.data, packed.size);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return us_out_of_memory;
    return result == size ? NULL : damaged;
#else
    (void)packed, (void)plain, (void)size;
    return "this build has no zstd support";
#endif
}

static const char *unpack_xz(struct bytes packed, struct text *plain, uint64_t limit)
{
#if UNSPOOL_WITH_XZ
    enum {
        DECODER_MEMORY_LIMIT = 256 << 20,
        STEP = 1 << 16
    };
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, DECODER_MEMORY_LIMIT, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && plain->size <= limit && text_reserve(plain, STEP)) {
        stream.next_out = (uint8_t *)plain->data + plain->size;
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        plain->size += STEP - stream.avail_out;
    }
    lzma_end(&stream);
    if (plain->failed || result == LZMA_MEM_ERROR)
        return us_out_of_memory;
    if (result == LZMA_OK || result == LZMA_MEMLIMIT_ERROR)
        return too_large;
    return result == LZMA_STREAM_END ? NULL : damaged;
#else
    (void)packed, (void)plain, (void)limit;
    return "this build has no xz support";
#endif
}

const char *us_decompress(enum compression kind, struct bytes packed, uint64_t plain_size,
                          struct bytes *plain)
{
    return us_decompress_within(UINT64_MAX, kind, packed, plain_size, plain);
}

const char *us_decompress_within(uint64_t limit, enum compression kind, struct bytes packed,
                                 uint64_t plain_size, struct bytes *plain)
{
    limit = MIN(limit, LARGEST_PLAIN_SIZE);
    limit = MIN(limit, MAX((uint64_t)packed.size * LARGEST_RATIO, ALWAYS_ALLOWED_SIZE));
    struct text out = {0};
    const char *failure = "its kind of compression is unknown";
    if (plain_size > limit)
        failure = too_large;
    else if (!text_reserve(&out, (size_t)plain_size))
        failure = us_out_of_memory;
    else if (kind == COMPRESSION_ZLIB)
        failure = unpack_zlib(packed, &out, (size_t)plain_size);
    else if (kind == COMPRESSION_ZSTD)
        failure = unpack_zstd(packed, &out, (size_t)plain_size);
    else if (kind == COMPRESSION_XZ)
        failure = unpack_xz(packed, &out, limit);
    else if (kind == COMPRESSION_GZIP)
        failure = unpack_gzip(packed, &out, limit);

    if (failure)
        us_text_free(&out);
    *plain = text_bytes(&out);
    return failure;
}
