/* Where a minidump's process had code: in modules, other executable memory and JITs' tables. */
#include <inttypes.h>
#include <stdlib.h>

#include <unspool/code.h>

#include "base/sort.h"
#include "object/debug_id.h"
#include "threads/minidump.h"

enum {
    MODULE_SIZE = 108,
    FIXED_FILE_INFO_SIZE = 52,
    LONGEST_BUILD_ID = 64,
    MEMORY_COMMITTED = 0x1000,
    PAGE_EXECUTABLE = 0xf0,
};

/* ---- Modules ---- */

/* A UUID is big-endian, and was written as if its first three fields were a GUID's numbers. */
static struct bytes uuid_of_guid(struct target *target, struct bytes guid)
{
    uint8_t *uuid = guid.size ? us_arena_alloc(&target->arena, GUID_BYTES) : NULL;
    allocated(target, uuid || !guid.size);
    for (size_t i = 0; uuid && i < GUID_BYTES; i++)
        uuid[i] = guid.data[swapped_guid_place(i)];
    return (struct bytes){uuid, uuid ? GUID_BYTES : 0};
}

static struct bytes build_id_in(struct target *target, struct bytes codeview)
{
    static const uint8_t zeros[LONGEST_BUILD_ID];
    struct bytes id = {0};
    if (bytes_begin_with(codeview, "LEpB"))
        id = bytes_surviving(codeview, 4, LONGEST_BUILD_ID);
    else if (bytes_begin_with(codeview, "RSDS"))
        id = bytes_slice(codeview, 4,
                         target->system == SYSTEM_WINDOWS ? GUID_BYTES + 4 : GUID_BYTES);
    if (bytes_equal(id, (struct bytes){zeros, id.size}))
        return (struct bytes){0};
    return target->system == SYSTEM_APPLE ? uuid_of_guid(target, bytes_slice(id, 0, GUID_BYTES))
                                          : id;
}

/* Only Windows' modules have a version that their makers chose. */
static const char *version_in(struct target *target, struct cursor file_info)
{
    cursor_skip(&file_info, 8);
    uint32_t high = cursor_u32(&file_info), low = cursor_u32(&file_info);
    if (target->system != SYSTEM_WINDOWS || (!high && !low))
        return NULL;
    struct text text = {0};
    us_text_format(&text, "%" PRIu32 ".%" PRIu32 ".%" PRIu32 ".%" PRIu32, high >> 16, high & 0xffff,
                   low >> 16, low & 0xffff);
    return us_keep_text(target, &text);
}

static void add_module(struct minidump *dump, struct cursor entry)
{
    struct target *target = dump->target;
    uint64_t base = cursor_u64(&entry);
    struct evidence evidence = {.image_size = cursor_u32(&entry)};
    cursor_skip(&entry, 4);
    evidence.time_stamp = cursor_u32(&entry);
    const char *path = us_minidump_string(dump, cursor_u32(&entry));
    const char *version = version_in(target, cursor_take(&entry, FIXED_FILE_INFO_SIZE));
    struct bytes codeview = us_minidump_location(dump, &entry);
    evidence.build_id = build_id_in(target, codeview);
    if (target->system == SYSTEM_WINDOWS)
        evidence.pdb_path = bytes_string_at(codeview, sizeof(uint32_t) + evidence.build_id.size);
    evidence.may_be_text_hash =
        target->system == SYSTEM_LINUX && evidence.build_id.size == GUID_BYTES;
    struct image *image = us_image_at(target, bytes_of_string(path), base);
    if (image) {
        target->program = target->program ? target->program : image; /* It is listed first. */
        image->evidence = evidence;
        image->version = version;
        us_add_code_range(target, image,
                          (struct file_mapping){base, base + evidence.image_size, 0});
    }
}

/* ---- Executable memory ---- */

static void add_executable(struct target *target, uint64_t start, uint64_t end)
{
    struct file_mapping range = {start, end, 0};
    us_add_code_range(target, NULL, range);
    allocated(target, vec_push(&target->executable, range));
}

/* These two return false if the dump does not say. */

static bool add_windows_memory_map(struct minidump *dump)
{
    struct bytes stream = us_minidump_stream(dump, STREAM_MEMORY_MAP);
    struct cursor header = cursor_over(stream);
    struct cursor list = cursor_at(stream, cursor_u32(&header));
    uint32_t entry_size = cursor_u32(&header);
    bool has_entries = entry_size && cursor_left(&list);
    while (has_entries && cursor_left(&list)) {
        struct cursor entry = cursor_take(&list, entry_size);
        uint64_t start = cursor_u64(&entry);
        cursor_skip(&entry, 16);
        uint64_t size = cursor_u64(&entry);
        uint32_t state = cursor_u32(&entry), protection = cursor_u32(&entry);
        if (state == MEMORY_COMMITTED && (protection & PAGE_EXECUTABLE))
            add_executable(dump->target, start, start + size);
    }
    return has_entries;
}

static bool add_linux_maps(struct minidump *dump)
{
    struct mapping_list list = {0};
    us_parse_maps(dump->target, us_minidump_stream(dump, STREAM_LINUX_MAPS), &list);
    for (size_t i = 0; i < list.lines.count; i++) {
        const struct maps_line *line = &list.lines.items[i];
        if (line->is_executable)
            add_executable(dump->target, line->start, line->end);
    }
    free(list.lines.items);
    return list.lines.count;
}

/* ---- Tables that were given to RtlAddFunctionTable() and its like ---- */

static void add_function_table(struct target *target, struct cursor descriptor, struct cursor *rest,
                               uint32_t entry_size)
{
    unspool_code code = {.size = sizeof code, .start = cursor_u64(&descriptor)};
    code.end = cursor_u64(&descriptor);
    code.function_table_base = cursor_u64(&descriptor);
    struct bytes entries = cursor_array(rest, cursor_u32(&descriptor), entry_size);
    cursor_skip(rest, cursor_u32(&descriptor));
    code.function_table = entries.data;
    code.function_count = entries.size / entry_size;
    code.arch = target->arch;
    code.read = us_read_target;
    code.context = target;
    unspool_error error;
    if (entries.size && !unspool_space_add_code(target->space, &code, &error))
        allocated(target, error.status != UNSPOOL_ERROR_NO_MEMORY);
}

static void add_function_tables(struct minidump *dump)
{
    struct target *target = dump->target;
    struct bytes stream = us_minidump_stream(dump, STREAM_FUNCTION_TABLES);
    struct cursor header = cursor_over(stream);
    struct cursor rest = cursor_at(stream, cursor_u32(&header));
    uint32_t descriptor_size = cursor_u32(&header), native_size = cursor_u32(&header);
    uint32_t entry_size = cursor_u32(&header), count = cursor_u32(&header);
    cursor_skip(&rest, cursor_u32(&header));
    if (!descriptor_size || entry_size != (target->arch == UNSPOOL_ARCH_X86_64 ? 12U : 8U))
        return;
    for (uint32_t i = 0; i < count && cursor_left(&rest); i++) {
        struct cursor descriptor = cursor_take(&rest, descriptor_size);
        cursor_skip(&rest, native_size);
        add_function_table(target, descriptor, &rest, entry_size);
    }
}

void us_add_minidump_code(struct minidump *dump)
{
    struct target *target = dump->target;
    target->lacks_memory_map = !add_linux_maps(dump) && !add_windows_memory_map(dump);
    allocated(target, us_sort_by_key(target->executable.items, target->executable.count,
                                     sizeof *target->executable.items));
    for (struct cursor list = us_minidump_list(dump, STREAM_MODULES, MODULE_SIZE);
         cursor_left(&list);)
        add_module(dump, cursor_take(&list, MODULE_SIZE));
    add_function_tables(dump);
}
