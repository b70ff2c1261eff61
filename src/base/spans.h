/* From addresses to numbers, given ranges that may overlap. */
#ifndef UNSPOOL_BASE_SPANS_H
#define UNSPOOL_BASE_SPANS_H

#include "base/sort.h"
#include "base/vec.h"

#define NO_SPAN UINT32_MAX

struct span {
    uint64_t start, end;
    uint32_t value;
};

struct span_list {
    VEC(struct span) spans;
};

/* A zeroed one is empty. Free `edges` when done. */
struct span_map {
    struct span_edge {
        uint64_t start;
        uint32_t value; /* Holds up to the next edge. */
    } * edges;
    size_t count;
};

enum span_winner {
    HIGHEST_VALUE_WINS,
    LOWEST_VALUE_WINS,
};

/* Frees the list. Returns false, with the map empty, if memory ran out. */
bool us_span_map_build(struct span_map *map, struct span_list *list, enum span_winner winner);

static inline size_t span_map_size(const struct span_map *map)
{
    return map->count * sizeof *map->edges;
}

/* The value at an address, or NO_SPAN. `*hint` keeps the place, which makes nearby ones quick. */
static inline uint32_t span_map_find(const struct span_map *map, uint64_t address, size_t *hint)
{
    *hint = count_keys_from(map->edges, map->count, sizeof *map->edges, address, *hint);
    return *hint ? map->edges[*hint - 1].value : NO_SPAN;
}

#endif
