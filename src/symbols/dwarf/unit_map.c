/* Which unit describes an address: by .debug_aranges, its own ranges, or its line table. */
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

struct listing {
    uint64_t unit_offset;
    uint8_t address_size;
    struct cursor ranges; /* Failed if the listing is damaged. */
};

static struct listing cursor_listing(struct cursor *cursor)
{
    struct bytes whole = cursor_rest(cursor);
    uint8_t offset_size;
    struct listing listing = {.ranges = cursor_dwarf_unit(cursor, &offset_size)};
    uint16_t version = cursor_u16(&listing.ranges);
    listing.unit_offset = cursor_uint(&listing.ranges, offset_size);
    listing.address_size = cursor_u8(&listing.ranges);
    if (version != 2 || cursor_u8(&listing.ranges) ||
        (listing.address_size != 4 && listing.address_size != 8))
        cursor_fail(&listing.ranges);
    else
        cursor_skip(&listing.ranges,
                    -cursor_offset(&listing.ranges, whole) % (2 * (size_t)listing.address_size));
    return listing;
}

uint64_t us_next_listed_unit(const struct dwarf_file *file, uint64_t offset)
{
    uint64_t next = UINT64_MAX;
    for (struct cursor cursor = cursor_over(us_dwarf_section(file, SECTION_ARANGES));
         cursor_left(&cursor);) {
        struct listing listing = cursor_listing(&cursor);
        if (!listing.ranges.failed && listing.unit_offset > offset)
            next = MIN(next, listing.unit_offset);
    }
    return next;
}

/* Where the linker merged copies of a function, it kept the first unit's. */
static bool build_map(struct dwarf *dwarf, struct span_list *list, struct span_map *map)
{
    us_drop_dead_spans(dwarf, list);
    bool is_built = us_span_map_build(map, list, LOWEST_VALUE_WINS);
    heap_count_add(dwarf->heap_size, span_map_size(map));
    return is_built;
}

bool us_map_listed_units(struct dwarf *dwarf)
{
    const struct dwarf_file *file = dwarf->main;
    struct span_list list = {0};
    if (wasm_core_of(dwarf))
        return true; /* wasm-opt leaves only the line tables fit to say where a unit lies. */
    for (struct cursor cursor = cursor_over(us_dwarf_section(file, SECTION_ARANGES));
         cursor_left(&cursor);) {
        struct listing listing = cursor_listing(&cursor);
        struct unit *unit = us_unit_at(file, listing.unit_offset);
        while (unit && unit->offset == listing.unit_offset && cursor_left(&listing.ranges)) {
            struct span span = {cursor_uint(&listing.ranges, listing.address_size), 0,
                                (uint32_t)(unit - file->units.items)};
            span.end = span.start + cursor_uint(&listing.ranges, listing.address_size);
            unit->is_listed |= span.start < span.end;
            if (span.start < span.end && !vec_push(&list.spans, span)) {
                free(list.spans.items);
                return false;
            }
        }
    }
    return build_map(dwarf, &list, &dwarf->listed_units);
}

static void map_other_units(struct dwarf *dwarf)
{
    struct span_list list = {0};
    for (uint32_t i = 0; i < dwarf->main->units.count; i++) {
        struct unit *unit = &dwarf->main->units.items[i];
        struct entry root;
        if (unit->is_listed || !us_unit_prepare(unit) || !us_unit_read_root(unit, &root))
            continue;
        /* dwz's partial units have no code, and borrow the line table of one that has. */
        bool has_ranges =
            !wasm_core_of(dwarf) && (entry_has(&root, AT_RANGES) || entry_has(&root, AT_HIGH_PC));
        bool may_have_code = entry_has(&root, AT_NAME) || entry_has(&root, AT_SPLIT_NAME);
        if (has_ranges ? !us_add_ranges(unit, &root, i, &list) : may_have_code)
            us_add_line_ranges(unit, i, &list);
    }
    if (!build_map(dwarf, &list, &dwarf->other_units))
        us_unit_lacks_memory(dwarf->main->units.items);
}

struct unit *us_find_unit(struct dwarf *dwarf, uint64_t link_address, size_t *hint)
{
    size_t listed_hint = *hint;
    uint32_t index = span_map_find(&dwarf->listed_units, link_address, &listed_hint);
    if (index != NO_SPAN) {
        *hint = listed_hint;
    } else {
        if (once_begin(&dwarf->others_mapped)) {
            map_other_units(dwarf);
            us_once_end(&dwarf->others_mapped);
        }
        index = span_map_find(&dwarf->other_units, link_address, hint);
    }
    return index == NO_SPAN ? NULL : &dwarf->main->units.items[index];
}
