/* Writing the parts of perf.data. */
#ifndef UNSPOOL_PERF_WRITING_H
#define UNSPOOL_PERF_WRITING_H

#include "base/text.h"
#include "perf/format.h"

/* Returns where it starts, for end_record(). */
static inline size_t begin_record(struct text *out, uint32_t type, uint16_t misc)
{
    size_t start = out->size;
    text_add_u64(out, type | (uint64_t)misc << 32);
    return start;
}

static inline void end_record(struct text *out, size_t start)
{
    text_patch(out, start + RECORD_HEADER_SIZE - sizeof(uint16_t),
               &(uint16_t){(uint16_t)(out->size - start)}, sizeof(uint16_t));
}

static inline void add_record(struct text *out, const struct record *record)
{
    size_t start = begin_record(out, record->type, record->misc);
    text_add(out, record->body.data, record->body.size);
    end_record(out, start);
}

static inline void add_pair(struct text *out, int32_t first, int32_t second)
{
    text_add_u32(out, (uint32_t)first);
    text_add_u32(out, (uint32_t)second);
}

/* With at least one NUL, up to a whole number of words. */
static inline void add_padded_string(struct text *out, struct bytes string)
{
    text_add(out, string.data, string.size);
    text_add_zeros(out, sizeof(uint64_t) - string.size % sizeof(uint64_t));
}

static inline void add_counted_string(struct text *out, struct bytes string)
{
    text_add_u32(out, (uint32_t)(string.size / sizeof(uint64_t) + 1) * sizeof(uint64_t));
    add_padded_string(out, string);
}

/* As the header's feature and a pipe have it. */
static inline void add_build_id_record(struct text *out, bool is_kernel, struct bytes id,
                                       const char *path)
{
    size_t start = begin_record(
        out, RECORD_BUILD_ID, (is_kernel ? MISC_MODE_KERNEL : MISC_MODE_USER) | MISC_BUILD_ID_SIZE);
    size_t size = MIN(id.size, BUILD_ID_FIELD_SIZE);
    text_add_u32(out, UINT32_MAX);
    text_add(out, id.data, size);
    text_add_zeros(out, BUILD_ID_FIELD_SIZE - size);
    text_add_u32(out, (uint32_t)size);
    add_padded_string(out, bytes_of_string(path));
    text_add_zeros(out, sizeof(uint32_t));
    end_record(out, start);
}

/* Adds the body of a RECORD_MMAP2, with a build id in the place of its device and inode. */
static inline void add_mapping_with_build_id(struct text *out, struct bytes body, struct bytes id)
{
    uint8_t field[sizeof(uint32_t) + BUILD_ID_FIELD_SIZE] = {
        (uint8_t)MIN(id.size, BUILD_ID_FIELD_SIZE)};
    memcpy(field + sizeof(uint32_t), id.data, field[0]);
    size_t start = out->size, place = 4 * sizeof(uint64_t); /* After the thread and the range. */
    text_add(out, body.data, body.size);
    if (body.size >= place + sizeof field)
        text_patch(out, start + place, field, sizeof field);
}

#endif
