/* tests/runtimes/test_python_layouts.py checks these tables against each version's headers. */
#include "runtimes/python/versions.h"

#include "base/file.h"
#include "base/words.h"
#include "object/elf/elf.h"

enum {
    OLDEST_MINOR = 10,
    FIRST_DESCRIBED_MINOR = 13,
    NEWEST_MINOR = 15,
    RELEASE_CANDIDATE = 0xc, /* Before this level of a release, its structs still change. */
    WORD = 8,
};

bool us_is_named_like_python(const char *path)
{
    const char *name = us_path_base_name(path);
    return string_begins_with(name, "python") || string_begins_with(name, "libpython");
}

bool us_holds_python(const struct object *binary, const char *path)
{
    /* Versions before 3.10 have no such section, and are recognised only to be warned of. */
    return us_object_section(binary, ".PyRuntime") ||
           (us_is_named_like_python(path) && us_elf_find_symbol(binary, "PyEval_EvalFrameEx"));
}

/* ---- Versions that do not describe themselves ---- */

#define OBJECTS .object_type = 8, .object_length = 16, .bytes_data = 32, .string_state = 32

/* clang-format off */
static const struct python_layout fixed_layouts[FIRST_DESCRIBED_MINOR - OLDEST_MINOR] = {
    {.linkage = CFRAME_FOR_EACH_FRAME, OBJECTS, .ascii_data = 48, .compact_data = 72,
     .runtime_interpreters = 32, .interpreter_threads = 8, .gil_holder = 360, .gil_locked = 368,
     .thread_next = 8, .thread_frame = 24, .thread_cframe = 48, .thread_pthread = 176,
     .cframe_previous = 8,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
     .code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120},

    {.linkage = CFRAME_FOR_EACH_RUN, OBJECTS, .ascii_data = 48, .compact_data = 72,
     .runtime_interpreters = 40, .interpreter_threads = 16, .gil_holder = 368, .gil_locked = 376,
     .thread_next = 8, .thread_cframe = 56, .thread_pthread = 152, .thread_native_id = 160,
     .cframe_frame = 8, .cframe_previous = 16,
     .frame_code = 32, .frame_previous = 48, .frame_instruction = 56,
     .code_first_line = 72, .code_file = 112, .code_name = 128, .code_lines = 136,
     .code_bytecode = 184},

    {.linkage = ENTRY_FRAMES, OBJECTS, .ascii_data = 40, .compact_data = 56,
     .runtime_interpreters = 40, .interpreter_threads = 72,
     .interpreter_gil = 384, .gil_holder = 8, .gil_locked = 16,
     .thread_next = 8, .thread_cframe = 56, .thread_pthread = 136,
     .thread_native_id = 144,
     .cframe_frame = 0, .cframe_previous = 8,
     .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
     .code_first_line = 68, .code_version = 92, .code_file = 112, .code_name = 128,
     .code_lines = 136, .code_bytecode = 192},
};
/* clang-format on */

/* ---- Versions that do, in the _Py_DebugOffsets at the start of _PyRuntime ---- */

/* The index of the word at which each of its inner structs starts. */
static const struct parts {
    uint8_t interpreter, gil, thread, thread_ids, frame, code, object, bytes, string;
} parts_by_version[NEWEST_MINOR + 1 - FIRST_DESCRIBED_MINOR] = {
    {6, 15, 19, 24, 28, 34, 44, 64, 67},
    {6, 16, 22, 27, 31, 39, 50, 74, 77},
    {6, 16, 22, 30, 39, 47, 58, 86, 89},
};

enum {
    COOKIE_WORD,
    VERSION_WORD,
    FREE_THREADED_WORD,
    INTERPRETERS_WORD = 5,
};

struct description {
    struct bytes words;
    bool is_damaged;
};

static uint32_t offset_at(struct description *description, unsigned index, uint32_t most)
{
    struct cursor word = cursor_at(description->words, (uint64_t)index * WORD);
    uint64_t offset = cursor_u64(&word);
    description->is_damaged |= word.failed || offset > most;
    return (uint32_t)offset;
}

static bool read_description(struct bytes words, struct python_layout *layout)
{
    struct description description = {.words = words};
    const struct parts *parts = &parts_by_version[layout->minor - FIRST_DESCRIBED_MINOR];
#define FAR(index) offset_at(&description, (unsigned)(index), 1 << 24)
#define NEAR(index) ((uint8_t)offset_at(&description, (unsigned)(index), UINT8_MAX - WORD))
    bool is_free_threaded = FAR(FREE_THREADED_WORD);
    layout->linkage = ENTRY_FRAMES;
    layout->runtime_interpreters = FAR(INTERPRETERS_WORD);
    layout->interpreter_next = FAR(parts->interpreter + 2);
    layout->interpreter_threads = FAR(parts->interpreter + 3);
    layout->gil_enabled = is_free_threaded ? FAR(parts->gil) : 0; /* It is the first field. */
    layout->gil_locked = FAR(parts->gil + 2);
    layout->gil_holder = FAR(parts->gil + 3);
    layout->thread_next = NEAR(parts->thread + 2);
    layout->thread_frame = NEAR(parts->thread + 4);
    layout->thread_base_frame = layout->minor >= 15 ? NEAR(parts->thread + 5) : 0;
    layout->thread_pthread = NEAR(parts->thread_ids);
    layout->thread_native_id = NEAR(parts->thread_ids + 1);
    layout->frame_previous = NEAR(parts->frame + 1);
    layout->frame_code = NEAR(parts->frame + 2);
    layout->frame_instruction = NEAR(parts->frame + 3);
    layout->frame_owner = NEAR(parts->frame + 5);
    layout->code_file = NEAR(parts->code + 1);
    layout->code_name = NEAR(parts->code + 3);
    layout->code_lines = NEAR(parts->code + 4);
    layout->code_first_line = NEAR(parts->code + 5);
    /* It is not listed, but comes just before co_localsplusnames. */
    layout->code_version = (uint8_t)(NEAR(parts->code + 7) - sizeof(uint32_t));
    layout->code_bytecode = NEAR(parts->code + 9);
    layout->object_type = NEAR(parts->object + 1);
    layout->object_length = NEAR(parts->bytes + 1);
    layout->bytes_data = NEAR(parts->bytes + 2);
    layout->string_state = NEAR(parts->string + 1);
    layout->ascii_data = NEAR(parts->string + 3);
    layout->compact_data = (uint8_t)(layout->ascii_data + 2 * WORD);
    if (is_free_threaded && layout->minor >= 14) {
        layout->frame_copy_index = NEAR(parts->frame + 7);
        layout->code_copies = NEAR(parts->code + 10);
        layout->string_kind_shift = 8;
    }
#undef FAR
#undef NEAR
    return !description.is_damaged && layout->code_version <= UINT8_MAX - WORD &&
           bytes_equal(bytes_slice(words, 0, WORD), bytes_of_string("xdebugpy"));
}

/* ---- Any version ---- */

static uint8_t size_to_hold(const uint8_t *offsets, size_t count)
{
    uint8_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = MAX(last, offsets[i]);
    return (uint8_t)(last / WORD * WORD + WORD);
}

#define SIZE_TO_HOLD(...) \
    size_to_hold((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void complete(struct python_layout *layout)
{
    if (!layout->string_kind_shift)
        layout->string_kind_shift = 2;
    layout->thread_size =
        SIZE_TO_HOLD(layout->thread_next, layout->thread_pthread, layout->thread_native_id,
                     layout->thread_frame, layout->thread_cframe, layout->thread_base_frame);
    layout->frame_size =
        SIZE_TO_HOLD(layout->frame_previous, layout->frame_code, layout->frame_instruction,
                     layout->frame_owner, layout->frame_copy_index);
    layout->code_size =
        SIZE_TO_HOLD(layout->code_name, layout->code_file, layout->code_lines,
                     layout->code_first_line, layout->code_version, layout->code_copies);
}

bool us_lay_out_python(const struct python_build *build, struct python_layout *layout,
                       unspool_error *error)
{
    const unspool_status status = UNSPOOL_ERROR_UNSUPPORTED;
    uint32_t version = build->version;
    unsigned major = version >> 24, minor = version >> 16 & 0xff;
    if (!version)
        return us_fail(error, status, "this Python is older than 3.10, or hides its symbols");
    if (major != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        return us_fail(error, status, "Python %u.%u is not known, only 3.%d to 3.%d", major, minor,
                       OLDEST_MINOR, NEWEST_MINOR);
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return us_fail(error, status, "this Python 3.%u is an alpha or a beta", minor);
    if (build->address_size != WORD)
        return us_fail(error, status, "this Python 3.%u is a 32-bit one", minor);

    *layout = minor < FIRST_DESCRIBED_MINOR ? fixed_layouts[minor - OLDEST_MINOR]
                                            : (struct python_layout){0};
    layout->minor = (uint8_t)minor;
    layout->runtime = build->runtime;
    layout->code_type = build->code_type;
    if (!layout->runtime || !layout->code_type ||
        (minor >= FIRST_DESCRIBED_MINOR && !read_description(build->description, layout)))
        return us_fail(error, status, "this build of Python 3.%u is not laid out as others are",
                       minor);
    complete(layout);
    return true;
}

static uint32_t version_of(const struct object *binary)
{
    uint64_t address = us_elf_find_symbol(binary, "Py_Version");
    struct cursor version = cursor_over(us_object_bytes_at(binary, address));
    if (address)
        return cursor_u32(&version);
    return us_elf_find_symbol(binary, "Py_NewRef") ? PYTHON_3_10 : 0;
}

bool us_find_python_layout(const struct object *binary, struct python_layout *layout,
                           unspool_error *error)
{
    const struct section *section = us_object_section(binary, ".PyRuntime");
    uint64_t runtime = section ? section->link_address : us_elf_find_symbol(binary, "_PyRuntime");
    struct python_build build = {version_of(binary), binary->address_size, runtime,
                                 us_elf_find_symbol(binary, "PyCode_Type"),
                                 us_object_bytes_at(binary, runtime)};
    if (!us_lay_out_python(&build, layout, error))
        return false;
    layout->image_start = UINT64_MAX;
    for (size_t i = 0; i < binary->segments.count; i++) {
        const struct segment *segment = &binary->segments.items[i];
        layout->image_start = MIN(layout->image_start, segment->link_address);
        layout->image_end = MAX(layout->image_end, segment->link_address + segment->memory_size);
    }
    return true;
}
