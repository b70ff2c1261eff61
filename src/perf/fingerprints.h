/* The fingerprint that a stored mapping has after its path, as docs/stored-format.md describes. */
#ifndef UNSPOOL_PERF_FINGERPRINTS_H
#define UNSPOOL_PERF_FINGERPRINTS_H

#include "base/text.h"
#include "locate/fingerprint.h"

#define FINGERPRINT_MARK "UNSPFILE"

/* `rest` is what follows the NUL of the mapping's path. */
static inline struct fingerprint read_fingerprint(struct cursor rest, const char *path)
{
    struct bytes mark = bytes_of_string(FINGERPRINT_MARK);
    cursor_skip(&rest, -(strlen(path) + 1) % sizeof(uint64_t));
    if (!bytes_equal(cursor_bytes(&rest, mark.size), mark))
        return (struct fingerprint){0};
    struct fingerprint fingerprint = {.size = cursor_u64(&rest)};
    fingerprint.written = cursor_u64(&rest);
    fingerprint.hash = cursor_u64(&rest);
    fingerprint.code_hash = cursor_u64(&rest);
    fingerprint.is_known = true;
    return rest.failed ? (struct fingerprint){0} : fingerprint;
}

/* `body` is a mapping's record up to the NUL of its path. */
static inline void add_with_fingerprint(struct text *out, struct bytes body,
                                        const struct fingerprint *fingerprint)
{
    text_add(out, body.data, body.size);
    text_add_zeros(out, sizeof(uint64_t) - body.size % sizeof(uint64_t));
    text_add_string(out, FINGERPRINT_MARK);
    text_add_u64(out, fingerprint->size);
    text_add_u64(out, fingerprint->written);
    text_add_u64(out, fingerprint->hash);
    text_add_u64(out, fingerprint->code_hash);
}

#endif
