/* A wasm module's source map (ECMA-426). The columns of its one line are offsets in the module. */
#ifndef UNSPOOL_SYMBOLS_WASM_SOURCE_MAP_SOURCE_MAP_H
#define UNSPOOL_SYMBOLS_WASM_SOURCE_MAP_SOURCE_MAP_H

#include <unspool/symbolize.h>

#include "object/module.h"
#include "object/wasm/wasm.h"

enum {
    LARGEST_SOURCE_MAP = 256 << 20,
};

struct map_segment {
    uint64_t offset;       /* From the start of the core module. */
    uint32_t line, column; /* From 1. The line is 0 where code has no source. */
    uint32_t source;
};

/* A zeroed one is empty. */
struct source_map {
    VEC(struct map_segment) segments; /* In order. */
    VEC(const char *) sources;        /* Each may be NULL. */
    struct arena strings;
};

/* ---- source_map.c ---- */

/* Finds the map, reads it and checks it against the code. Warns of what goes wrong. */
unspool_miss us_open_source_map(const unspool_module *module, const struct wasm_core *core,
                                struct source_map *map);

/* The same for a map that is at hand. `name` is for messages. */
unspool_miss us_use_source_map(const struct object *binary, const struct wasm_core *core,
                               const char *name, struct bytes text, struct source_map *map);

/* The place of an offset in the code section, which lies in `function`. False if it has none. */
bool us_find_in_source_map(const struct source_map *map, const struct wasm_core *core,
                           const struct wasm_function *function, uint64_t code_offset, size_t *hint,
                           unspool_source_frame *frame);

size_t us_source_map_size(const struct source_map *map);
void us_free_source_map(struct source_map *map);

/* ---- json.c and base64.c. On failure, the message lacks the map's name. ---- */

bool us_read_source_map(struct bytes text, struct source_map *map, unspool_error *error);

/* The map must have its sources already. */
bool us_decode_segments(struct bytes mappings, struct source_map *map, unspool_error *error);

/* Stops at the first byte that is no digit of base 64. */
void us_decode_base64(struct bytes digits, struct text *out);

/* ---- instructions.c ---- */

/* How many segments lie outside the code, or inside an instruction. */
size_t us_count_misfits(const struct source_map *map, const struct wasm_core *core);

#endif
