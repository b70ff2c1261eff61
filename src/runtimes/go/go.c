/* Go's row in the table of runtimes. Go's frames are machine frames, so the walker finds most. */
#include "runtimes/go/go.h"

#include <stdlib.h>

#include "object/module.h"

static bool is_in(unspool_module *module, const char *path)
{
    (void)path;
    return us_object_section(module->binary, ".go.buildinfo") != NULL;
}

static void *open_state(const struct runtime_image *image)
{
    struct go_state *go = calloc(1, sizeof *go);
    if (go) {
        go->image = *image;
        go->binary = image->module->binary;
        go->word_size = go->binary->address_size;
    }
    return go;
}

static void close_state(void *state)
{
    struct go_state *go = state;
    us_go_forget_callers(go);
    us_map_free(&go->places);
    us_arena_free(&go->arena);
    free(go);
}

static size_t size_of_state(const void *state)
{
    const struct go_state *go = state;
    return sizeof *go + map_size(&go->places) + arena_size(&go->arena) + map_size(&go->callers) +
           go->callers_size + vec_size(&go->stack_copy);
}

/* Such as "go1.26.8". From Go 1.18 on it follows the header, and before that the header points. */
static struct bytes version_of(const struct go_state *go)
{
    enum {
        FLAGS = 15,
        HAS_INLINE_STRINGS = 2,
        HEADER_SIZE = 32,
    };
    struct bytes section = object_section_bytes(go->binary, ".go.buildinfo");
    struct cursor header = cursor_at(section, FLAGS), text = cursor_at(section, HEADER_SIZE);
    if (cursor_u8(&header) & HAS_INLINE_STRINGS)
        return cursor_bytes(&text, cursor_uleb(&text));
    struct cursor string =
        cursor_over(us_object_bytes_at(go->binary, cursor_uint(&header, go->word_size)));
    text = cursor_over(us_object_bytes_at(go->binary, cursor_uint(&string, go->word_size)));
    return cursor_bytes(&text, cursor_uint(&string, go->word_size));
}

static void warn_of_version(const struct go_state *go, const char *consequence)
{
    enum {
        LONGEST_VERSION = 60
    };
    struct bytes version = bytes_surviving(version_of(go), 0, LONGEST_VERSION);
    version = version.size ? version : bytes_of_string("this release of Go");
    us_warn(&go->image.warner, "%s: the runtime of %.*s is not known, so %s", go->image.path,
            (int)version.size, (const char *)version.data, consequence);
}

static bool has_table(struct go_state *go)
{
    if (!go->has_sought_table)
        go->has_table = us_go_table_open(go->binary, &go->table);
    go->has_sought_table = true;
    return go->has_table;
}

static void find_frames(void *state, struct runtime_stack *stack)
{
    struct go_state *go = state;
    if (stack->end != UNSPOOL_END_OTHER_STACK || !stack->is_sample || !stack->memory.read_later ||
        go->word_size != sizeof(uint64_t) || !has_table(go))
        return;
    go->memory = &stack->memory;
    us_go_find_callers(go, stack);
    stack->is_out_of_memory |= go->is_out_of_memory;
}

static void list_goroutines(void *state, struct goroutine_listing *listing)
{
    struct go_state *go = state;
    go->memory = listing->memory;
    bool has_tables = has_table(go) && us_go_sections(go->binary, &go->sections);
    /* A dump that lacks the variables may lack the relocated types too. */
    if (has_tables &&
        !runtime_read(go->memory, go->image.load_bias + go->sections.bss.start, &(uint8_t){0}, 1)) {
        listing->lacks_list = true;
        return;
    }
    if (!has_tables || !us_go_has_layout(go)) {
        warn_of_version(go, "its goroutines are not listed");
        return;
    }
    us_go_find_wrapper_id(go);
    us_go_find_texts(go, &go->statuses, "runnable", "running");
    us_go_find_texts(go, &go->wait_reasons, "GC assist marking", "IO wait");
    listing->lacks_list = !us_go_list_goroutines(go, listing);
    if (!listing->lacks_list && (!go->statuses.address || !go->wait_reasons.address))
        warn_of_version(go, "its goroutines' states are not named");
    listing->is_out_of_memory = go->is_out_of_memory;
}

const struct runtime us_go_runtime = {
    .name = "[go]",
    .is_in = is_in,
    .open = open_state,
    .close = close_state,
    .size = size_of_state,
    .find_frames = find_frames,
    .list_goroutines = list_goroutines,
    .name_goroutine_frames = us_go_name_frames,
};
