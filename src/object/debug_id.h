/*
 * The id under which symbol stores file a build: a GUID and an age, in hexadecimal. Microsoft's
 * stores have it for PDBs, and Breakpad's for binaries of every format.
 */
#ifndef UNSPOOL_OBJECT_DEBUG_ID_H
#define UNSPOOL_OBJECT_DEBUG_ID_H

#include <inttypes.h>
#include <stdio.h>

#include "base/cursor.h"

enum {
    GUID_BYTES = 16,
    DEBUG_ID_ROOM = 2 * GUID_BYTES + 8 + 1, /* A GUID, an age and a NUL. */
};

/* What kind of binary was dumped, which decides what its id means and how exact its rules are. */
enum dumped_format {
    DUMPED_ELF,
    DUMPED_MACHO,
    DUMPED_PE,
};

/* A GUID's first three fields are little-endian numbers. This swaps them, in either direction. */
static inline size_t swapped_guid_place(size_t place)
{
    static const uint8_t order[GUID_BYTES] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    return order[place];
}

static inline size_t place_in_build_id(enum dumped_format format, size_t place_in_debug_id)
{
    return format == DUMPED_MACHO ? place_in_debug_id : swapped_guid_place(place_in_debug_id);
}

/* A short build id is padded with zeros, and of a long one only the start is used. */
static inline void write_debug_id(char id[DEBUG_ID_ROOM], enum dumped_format format,
                                  struct bytes build_id)
{
    for (size_t i = 0; i < GUID_BYTES; i++) {
        struct cursor byte = cursor_at(build_id, place_in_build_id(format, i));
        id += snprintf(id, sizeof "00", "%02X", cursor_u8(&byte));
    }
    struct cursor age = cursor_at(build_id, GUID_BYTES);
    (void)snprintf(id, sizeof "00000000", "%" PRIX32, format == DUMPED_PE ? cursor_u32(&age) : 0);
}

#endif
