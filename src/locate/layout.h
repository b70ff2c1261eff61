/*
 * From a mapping to link-time addresses. Files of one build id hold the same code, but not always
 * at the same offsets: patchelf moves it, and a debug file has none.
 */
#ifndef UNSPOOL_LOCATE_LAYOUT_H
#define UNSPOOL_LOCATE_LAYOUT_H

#include "object/object.h"

struct file_mapping {
    uint64_t start, end, file_offset;
};

enum placement_method {
    PLACED_BY_OFFSETS, /* The file is laid out as the mapped one was. */
    PLACED_BY_SIZE,    /* It is not, so a mapping must be as large as the file's code. */
    PLACED_BY_BASE,    /* Where the binary was loaded is known. */
};

struct placement {
    enum placement_method method;
    /* By size: the first mapping, of which mprotect() may later make parts. */
    struct file_mapping first;
    uint64_t load_bias; /* By size: that of the first mapping. By base: that of all. */
};

/* Judges a file's layout by one executable mapping. Returns false if they do not fit together. */
bool us_place_by_mapping(const struct object *file, struct file_mapping mapping,
                         struct placement *placement);

/*
 * For a binary whose header lay at `base`. `header` is what lay there, or NULL. Returns false if
 * the file's code is not the header's.
 */
bool us_place_by_base(const struct object *file, const struct object *header, uint64_t base,
                      struct placement *placement);

/* Gives run-time minus link-time addresses in a mapping. Returns false if they cannot be known. */
bool us_load_bias_of(const struct object *file, const struct placement *placement,
                     struct file_mapping mapping, uint64_t *load_bias);

/* The link-time address of a binary's header. */
uint64_t us_link_base(const struct object *binary);

/* Whether an ELF file describes code that it does not hold, as a separate debug file does. */
bool us_lacks_code(const struct object *file);

#endif
