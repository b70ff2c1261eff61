#include "base/spans.h"

#include <stdlib.h>

#include "base/compiler.h"

enum {
    MOST_OPEN_SPANS = 320, /* Past this, the one with the least claim is dropped. */
};

struct sweep {
    struct span_map *map;
    uint32_t flip;                            /* Makes the winner's value the highest. */
    const struct span *open[MOST_OPEN_SPANS]; /* The winner last. Others may have ended. */
    size_t open_count;
};

static void add_edge(struct sweep *sweep, uint64_t start)
{
    struct span_map *map = sweep->map;
    uint32_t value = sweep->open_count ? sweep->open[sweep->open_count - 1]->value : NO_SPAN;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `count` are filled. */
    if (map->count && map->edges[map->count - 1].start == start)
        map->count--;
    if (!map->count || map->edges[map->count - 1].value != value)
        map->edges[map->count++] = (struct span_edge){start, value};
}

static void close_up_to(struct sweep *sweep, uint64_t address)
{
    while (sweep->open_count && sweep->open[sweep->open_count - 1]->end <= address) {
        uint64_t end = sweep->open[sweep->open_count - 1]->end;
        while (sweep->open_count && sweep->open[sweep->open_count - 1]->end <= end)
            sweep->open_count--;
        add_edge(sweep, end);
    }
}

static void make_room(struct sweep *sweep, uint64_t address)
{
    size_t kept = 0;
    for (size_t i = 0; i < sweep->open_count; i++) {
        if (sweep->open[i]->end > address)
            sweep->open[kept++] = sweep->open[i];
    }
    if (kept == MOST_OPEN_SPANS)
        memmove(sweep->open, sweep->open + 1, --kept * sizeof *sweep->open);
    sweep->open_count = kept;
}

static void open_span(struct sweep *sweep, const struct span *span)
{
    if (sweep->open_count == MOST_OPEN_SPANS)
        make_room(sweep, span->start);
    size_t place = sweep->open_count++;
    for (; place && (sweep->open[place - 1]->value ^ sweep->flip) > (span->value ^ sweep->flip);
         place--)
        sweep->open[place] = sweep->open[place - 1];
    sweep->open[place] = span;
    add_edge(sweep, span->start);
}

bool us_span_map_build(struct span_map *map, struct span_list *list, enum span_winner winner)
{
    struct span *spans = list->spans.items;
    size_t count = list->spans.count;
    *map = (struct span_map){0};
    if (count && us_sort_by_key(spans, count, sizeof *spans))
        map->edges = malloc(2 * count * sizeof *map->edges);
    if (map->edges) {
        struct sweep sweep;
        sweep.map = map;
        sweep.flip = winner == LOWEST_VALUE_WINS ? UINT32_MAX : 0;
        sweep.open_count = 0;
        for (size_t i = 0; i < count; i++) {
            close_up_to(&sweep, spans[i].start);
            if (spans[i].start < spans[i].end)
                open_span(&sweep, &spans[i]);
        }
        close_up_to(&sweep, UINT64_MAX);
        struct span_edge *fitted = realloc(map->edges, MAX(map->count, 1) * sizeof *fitted);
        map->edges = fitted ? fitted : map->edges;
    }
    free(spans);
    *list = (struct span_list){0};
    return map->edges || !count;
}
