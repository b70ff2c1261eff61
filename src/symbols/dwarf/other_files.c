/* DWARF that lies in further files: dwz's supplements, .dwo files and .dwp packages. */
#include "symbols/dwarf/dwarf.h"

enum {
    /* The columns of a package's index. In version 2, column 8 is something else. */
    DW_SECT_INFO = 1,
    DW_SECT_ABBREV = 3,
    DW_SECT_STR_OFFSETS = 6,
    DW_SECT_RNGLISTS = 8,
};

static struct object *find_file(const struct dwarf *dwarf, struct file_query query,
                                unspool_error *error)
{
    const struct finder *finder = dwarf->module->finder;
    query.referrer = dwarf->main->object;
    query.binary = dwarf->module->binary;
    us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s: no locator was given to find it",
            query.name ? query.name : "");
    struct object *found = finder ? finder->find(finder, &query, error) : NULL;
    us_object_charge(found, dwarf->heap_size);
    return found;
}

/* ---- Supplements ---- */

/* .debug_sup has a version, a flag, a name and a checksum that both files hold. */
static const char *read_standard_link(const struct object *object, struct bytes *checksum)
{
    struct cursor cursor = cursor_at(object_section_bytes(object, ".debug_sup"), 3);
    const char *name = cursor_string(&cursor);
    *checksum = cursor_bytes(&cursor, cursor_uleb(&cursor));
    return name;
}

static bool has_checksum(void *wanted, struct object *candidate)
{
    struct bytes checksum;
    read_standard_link(candidate, &checksum);
    return bytes_equal(checksum, *(const struct bytes *)wanted);
}

static struct dwarf_file *open_supplement(struct dwarf *dwarf)
{
    const struct object *referrer = dwarf->main->object;
    struct cursor link = cursor_over(object_section_bytes(referrer, ".gnu_debugaltlink"));
    struct file_query query = {.role = FILE_SUPPLEMENT, .name = cursor_string(&link)};
    struct bytes checksum;
    query.build_id = cursor_rest(&link);
    if (link.failed) {
        query.name = read_standard_link(referrer, &checksum);
        query.accept = has_checksum;
        query.accept_context = &checksum;
    }
    unspool_error error;
    struct object *object = *query.name ? find_file(dwarf, query, &error) : NULL;
    if (!object && *query.name)
        us_warn(&referrer->warner, "%s: some names are missing: %s", referrer->path, error.message);
    struct dwarf_file *file = object ? us_dwarf_file_new(dwarf, object, "") : NULL;
    if (object && (!file || !us_list_units(file)))
        us_object_lacks_memory(referrer, "its debug info");
    if (!file) {
        us_object_close(object);
        return NULL;
    }
    file->own_object = object;
    us_dwarf_file_count(file);
    return file;
}

const struct dwarf_file *us_supplement(struct dwarf *dwarf)
{
    if (once_begin(&dwarf->supplement_sought)) {
        dwarf->supplement = open_supplement(dwarf);
        us_once_end(&dwarf->supplement_sought);
    }
    return dwarf->supplement;
}

/* ---- Split units ---- */

/* Takes over the file, which may be NULL, and keeps it if it holds the skeleton's unit. */
static bool adopt(struct unit *skeleton, struct dwarf_file *file)
{
    bool is_listed = file && us_list_units(file);
    if (!is_listed)
        us_unit_lacks_memory(skeleton);
    for (size_t i = 0; is_listed && i < file->units.count; i++)
        file->units.items[i].skeleton = skeleton;
    for (size_t i = 0; is_listed && i < file->units.count; i++) {
        struct unit *unit = &file->units.items[i];
        if (us_unit_prepare(unit) && unit->split_id == skeleton->split_id) {
            skeleton->split_file = file;
            skeleton->split = unit;
            us_dwarf_file_count(file);
            return true;
        }
    }
    us_dwarf_file_free(file);
    return false;
}

/* gcc gives each unit of types a section of its own, with the same name as the one that we want. */
static bool adopt_from_object(void *context, struct object *candidate)
{
    struct unit *skeleton = context;
    for (size_t i = candidate->sections.count; i--;) {
        struct section *section = &candidate->sections.items[i];
        if (strcmp(section->name, ".debug_info.dwo") != 0)
            continue;
        struct dwarf_file *file = us_dwarf_file_new(skeleton->file->dwarf, candidate, ".dwo");
        if (file)
            file->sections[SECTION_INFO] = section;
        if (adopt(skeleton, file))
            return true;
    }
    return false;
}

/* Looks a unit up in a package's index (DWARF 5, section 7.3.5.3). */
static bool find_shares(struct bytes index, uint64_t id, struct share shares[SECTION_COUNT])
{
    struct cursor cursor = cursor_over(index);
    uint32_t version = cursor_u32(&cursor), column_count = cursor_u32(&cursor);
    uint32_t unit_count = cursor_u32(&cursor), slot_count = cursor_u32(&cursor);
    struct bytes ids = cursor_array(&cursor, slot_count, 8),
                 rows = cursor_array(&cursor, slot_count, 4);
    struct bytes offsets = cursor_array(&cursor, (unit_count + UINT64_C(1)) * column_count, 4);
    struct bytes sizes = cursor_array(&cursor, (uint64_t)unit_count * column_count, 4);
    if (cursor.failed)
        return false;

    uint64_t mask = slot_count - 1, slot = id & mask, row = 0;
    for (uint32_t tries = slot_count;
         tries-- && (row = bytes_uint_item(rows, slot, 4)) && bytes_uint_item(ids, slot, 8) != id;)
        slot = (slot + ((id >> 32 & mask) | 1)) & mask;
    for (uint32_t column = 0; row && column < column_count; column++) {
        uint64_t kind = bytes_uint_item(offsets, column, 4);
        enum dwarf_section section = kind == DW_SECT_INFO          ? SECTION_INFO
                                     : kind == DW_SECT_ABBREV      ? SECTION_ABBREV
                                     : kind == DW_SECT_STR_OFFSETS ? SECTION_STR_OFFSETS
                                     : kind == DW_SECT_RNGLISTS && version == 5 ? SECTION_RNGLISTS
                                                                                : SECTION_COUNT;
        if (section != SECTION_COUNT)
            shares[section] = (struct share){
                (uint32_t)bytes_uint_item(offsets, row * column_count + column, 4),
                (uint32_t)bytes_uint_item(sizes, (row - 1) * column_count + column, 4)};
    }
    return row && shares[SECTION_INFO].size;
}

static bool adopt_from_package(struct unit *skeleton)
{
    struct dwarf *dwarf = skeleton->file->dwarf;
    if (once_begin(&dwarf->package_sought)) {
        dwarf->package = find_file(dwarf, (struct file_query){.role = FILE_SPLIT_PACKAGE}, NULL);
        us_once_end(&dwarf->package_sought);
    }
    struct share shares[SECTION_COUNT] = {0};
    if (!find_shares(object_section_bytes(dwarf->package, ".debug_cu_index"), skeleton->split_id,
                     shares))
        return false;
    struct dwarf_file *file = us_dwarf_file_new(dwarf, dwarf->package, ".dwo");
    if (file)
        memcpy(file->shares, shares, sizeof shares);
    return adopt(skeleton, file);
}

static void find_split_unit(struct unit *skeleton)
{
    struct dwarf *dwarf = skeleton->file->dwarf;
    struct file_query query = {
        .role = FILE_SPLIT_UNIT,
        .name = skeleton->split_name,
        .compilation_directory = skeleton->directory,
        .accept = adopt_from_object,
        .accept_context = skeleton,
    };
    if (adopt_from_package(skeleton))
        return;
    unspool_error error;
    struct object *object = find_file(dwarf, query, &error);
    if (object) {
        skeleton->split_file->own_object = object;
        return;
    }
    if (skeleton->miss == UNSPOOL_MISS_NO_MEMORY)
        return;
    skeleton->miss = error.status == UNSPOOL_ERROR_WRONG_BUILD_ID ? UNSPOOL_MISS_WRONG_BUILD_ID
                                                                  : UNSPOOL_MISS_NO_FILE;
    if (!atomic_exchange(&dwarf->has_warned_of_split, true))
        us_warn(&dwarf->main->object->warner, "%s: inline frames are missing: %s",
                dwarf->main->object->path, error.message);
}

struct unit *us_split_unit(struct unit *skeleton)
{
    if (skeleton->split_name && once_begin(&skeleton->split_sought)) {
        find_split_unit(skeleton);
        us_once_end(&skeleton->split_sought);
    }
    return skeleton->split;
}
