/* Reading BTF, the kernel's format for types. See its Documentation/bpf/btf.rst. */
#ifndef UNSPOOL_SAMPLER_BTF_H
#define UNSPOOL_SAMPLER_BTF_H

#include <linux/btf.h>

#include "base/cursor.h"

/* Older headers lack these. */
enum {
    BTF_KIND_OF_FLOAT = 16,
    BTF_KIND_OF_DECLARATION_TAG,
    BTF_KIND_OF_TYPE_TAG,
    BTF_KIND_OF_ENUM64,
};

struct btf_sections {
    struct bytes types, strings;
};

/* A type's id is its place in the section, counted from 1. */
struct btf_entry {
    struct btf_type head;
    struct bytes details; /* Such as the members of a struct. */
};

static inline struct btf_sections btf_sections_of(struct bytes btf)
{
    struct btf_header header;
    struct cursor start = cursor_over(btf);
    cursor_copy(&start, &header, sizeof header);
    return (struct btf_sections){
        bytes_slice(btf, (uint64_t)header.hdr_len + header.type_off, header.type_len),
        bytes_slice(btf, (uint64_t)header.hdr_len + header.str_off, header.str_len)};
}

static inline struct bytes btf_string(struct btf_sections btf, uint32_t offset)
{
    struct cursor string = cursor_at(btf.strings, offset);
    return cursor_until(&string, 0);
}

static inline size_t size_of_btf_details(uint32_t info)
{
    switch (BTF_INFO_KIND(info)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_OF_DECLARATION_TAG:
        return sizeof(uint32_t);
    case BTF_KIND_ARRAY:
        return 3 * sizeof(uint32_t);
    case BTF_KIND_ENUM:
    case BTF_KIND_FUNC_PROTO:
        return 2 * sizeof(uint32_t) * BTF_INFO_VLEN(info);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_DATASEC:
    case BTF_KIND_OF_ENUM64:
        return 3 * sizeof(uint32_t) * BTF_INFO_VLEN(info);
    default:
        return 0;
    }
}

/* A kind that is newer than we are fails the cursor, as its size is unknown. */
static inline struct btf_entry cursor_btf_entry(struct cursor *types)
{
    struct btf_entry entry;
    cursor_copy(types, &entry.head, sizeof entry.head);
    if (BTF_INFO_KIND(entry.head.info) > BTF_KIND_OF_ENUM64)
        cursor_fail(types);
    entry.details = cursor_bytes(types, size_of_btf_details(entry.head.info));
    return entry;
}

#endif
