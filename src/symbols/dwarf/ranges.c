/* The code that an entry covers (DWARF 5, section 2.17). */
#include "symbols/dwarf/dwarf.h"

enum {
    DW_RLE_end_of_list,
    DW_RLE_base_addressx,
    DW_RLE_startx_endx,
    DW_RLE_startx_length,
    DW_RLE_offset_pair,
    DW_RLE_base_address,
    DW_RLE_start_end,
    DW_RLE_start_length,
};

enum {
    /* Entries may share lists, but not so that the work is out of all proportion. */
    MOST_SPANS_A_BYTE = 4,
    SPANS_ALWAYS_ALLOWED = 1 << 20,
};

struct collector {
    struct unit *unit;
    struct span_list *list;
    uint32_t value;
};

static bool add(const struct collector *collector, uint64_t start, uint64_t end)
{
    struct span_list *list = collector->list;
    if (list->spans.count >
        SPANS_ALWAYS_ALLOWED + collector->unit->file->info.size * MOST_SPANS_A_BYTE)
        return us_unit_damaged(collector->unit, "ranges");
    return start >= end || vec_push(&list->spans, (struct span){start, end, collector->value}) ||
           us_unit_lacks_memory(collector->unit);
}

static bool add_old_list(const struct collector *collector, uint64_t offset)
{
    struct unit *unit = collector->unit;
    const struct unit *holder = unit->skeleton ? unit->skeleton : unit;
    size_t size = unit->encoding.address_size;
    struct cursor cursor = cursor_at(us_dwarf_section(holder->file, SECTION_RANGES),
                                     offset + (unit->skeleton ? holder->split_ranges_base : 0));
    uint64_t base = unit->base_address, new_base = size == 8 ? UINT64_MAX : UINT32_MAX;
    for (;;) {
        uint64_t start = cursor_uint(&cursor, size), end = cursor_uint(&cursor, size);
        if (!start && !end)
            return !cursor.failed || us_unit_damaged(unit, "ranges");
        if (start == new_base)
            base = end;
        else if (!add(collector, base + start, base + end))
            return false;
    }
}

static uint64_t read_address(const struct unit *unit, struct cursor *cursor, bool is_indexed)
{
    uint64_t address = 0;
    if (!is_indexed)
        return cursor_uint(cursor, unit->encoding.address_size);
    if (!us_unit_address(unit, (struct value){cursor_uleb(cursor), CLASS_ADDRESS_INDEX}, &address))
        cursor_fail(cursor);
    return address;
}

static bool add_list(const struct collector *collector, struct cursor cursor)
{
    struct unit *unit = collector->unit;
    uint64_t base = unit->base_address;
    bool is_base_dead = false; /* Offsets from it could land on code that is live. */
    for (uint8_t kind; (kind = cursor_u8(&cursor)) != DW_RLE_end_of_list;) {
        bool is_indexed = kind < DW_RLE_offset_pair;
        uint64_t start = 0, end = 0;
        if (kind == DW_RLE_offset_pair) {
            start = base + cursor_uleb(&cursor);
            end = base + cursor_uleb(&cursor);
            end = is_base_dead ? start : end;
        } else if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
            base = read_address(unit, &cursor, is_indexed);
            is_base_dead = (!base || base + 2 < 2) && !is_live_code(unit, base);
        } else if (kind <= DW_RLE_start_length) {
            start = read_address(unit, &cursor, is_indexed);
            end = kind == DW_RLE_start_length || kind == DW_RLE_startx_length
                      ? start + cursor_uleb(&cursor)
                      : read_address(unit, &cursor, is_indexed);
        } else {
            cursor_fail(&cursor);
        }
        if (!cursor.failed && !add(collector, start, end))
            return false;
    }
    return !cursor.failed || us_unit_damaged(unit, "ranges");
}

static struct cursor find_list(const struct unit *unit, struct value value)
{
    struct bytes section = us_dwarf_section(unit->file, SECTION_RNGLISTS);
    if (value.value_class != CLASS_RANGES_INDEX)
        return cursor_at(section, value.number);
    struct cursor offsets = cursor_at(section, unit->range_list_base), list = offsets;
    cursor_array(&offsets, value.number, unit->encoding.offset_size);
    cursor_skip(&list, cursor_uint(&offsets, unit->encoding.offset_size));
    return offsets.failed ? offsets : list;
}

bool us_add_ranges(struct unit *unit, const struct entry *entry, uint32_t value,
                   struct span_list *list)
{
    struct collector collector = {unit, list, value};
    if (entry_has(entry, AT_RANGES))
        return unit->encoding.version >= 5
                   ? add_list(&collector, find_list(unit, entry->values[AT_RANGES]))
                   : add_old_list(&collector, entry->values[AT_RANGES].number);
    if (!entry_has(entry, AT_LOW_PC) || !entry_has(entry, AT_HIGH_PC))
        return true;
    struct value high = entry->values[AT_HIGH_PC];
    uint64_t start, end;
    if (!us_unit_address(unit, entry->values[AT_LOW_PC], &start))
        return us_unit_damaged(unit, "ranges");
    return add(&collector, start, us_unit_address(unit, high, &end) ? end : start + high.number);
}

void us_drop_dead_spans(const struct dwarf *dwarf, struct span_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->spans.count; i++) {
        if (us_object_is_code(dwarf->module->binary, list->spans.items[i].start))
            list->spans.items[kept++] = list->spans.items[i];
    }
    list->spans.count = kept;
}
