#include "locate/fingerprint.h"

enum {
    BLOCK_SIZE = 64 << 10,
    MOST_BLOCKS = LARGEST_HASHED_WHOLE / BLOCK_SIZE,
};

static uint64_t add_to_hash(uint64_t hash, struct bytes bytes)
{
    for (struct cursor words = cursor_over(bytes); cursor_left(&words);) {
        uint64_t word = cursor_left(&words) >= sizeof word
                            ? cursor_u64(&words)
                            : cursor_uint(&words, cursor_left(&words));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

uint64_t us_hash_all_words(struct bytes bytes)
{
    return add_to_hash(0, bytes);
}

uint64_t us_fingerprint_hash(struct bytes contents)
{
    if (contents.size <= LARGEST_HASHED_WHOLE)
        return us_hash_all_words(contents);
    uint64_t hash = 0, last_start = contents.size - BLOCK_SIZE;
    for (uint64_t i = 0; i < MOST_BLOCKS; i++)
        hash = add_to_hash(hash,
                           bytes_slice(contents, last_start * i / (MOST_BLOCKS - 1), BLOCK_SIZE));
    return hash;
}

uint64_t us_fingerprint_code_hash(const struct object *file)
{
    return us_fingerprint_hash(object_section_bytes(file, ".text"));
}
