/* A wasm module, and then its source map. */
#include "fuzz.h"
#include "symbols/wasm/source_map/source_map.h"

enum {
    MOST_LOOKUPS = 4096,
};

static void use_map(const struct object *binary, const struct wasm_core *core, struct bytes text)
{
    struct source_map map = {0};
    us_use_source_map(binary, core, "map", text, &map);
    size_t hint = 0;
    for (uint64_t offset = 0; offset < MIN(core->code.size, MOST_LOOKUPS); offset++) {
        const struct wasm_function *function = wasm_function_at(core, offset);
        unspool_source_frame frame;
        if (function && us_find_in_source_map(&map, core, function, offset, &hint, &frame))
            use_frames(&frame, 1);
    }
    us_free_source_map(&map);
}

void fuzz_source_map(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    struct object *binary =
        us_object_from_image("input", next_part(&rest), (struct warner){use_message, NULL}, NULL);
    if (binary && binary->wasm_file && binary->wasm_file->core_count)
        use_map(binary, binary->wasm_file->cores, cursor_rest(&rest));
    us_object_close(binary);
}
