#include "export/gzip.h"

#if UNSPOOL_WITH_ZLIB
#include <libdeflate.h>

enum {
    LEVEL = 3, /* Higher ones take several times as long to save a tenth. */
};

bool us_gzip(struct text *text, unspool_error *error)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);
    struct text packed = {0};
    if (compressor && text_reserve(&packed, libdeflate_gzip_compress_bound(compressor, text->size)))
        packed.size = libdeflate_gzip_compress(compressor, text->data, text->size, packed.data,
                                               packed.capacity);
    libdeflate_free_compressor(compressor);
    us_text_free(text);
    *text = packed;
    return packed.size || us_fail_memory(error);
}
#else
bool us_gzip(__attribute__((unused)) struct text *text, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build cannot write gzip");
}
#endif
