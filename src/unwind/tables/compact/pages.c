/* Finding the entry for an address, through an index of pages. Nothing is read ahead of need. */

#include "unwind/arch/arch.h"
#include "unwind/tables/cfi.h"
#include "unwind/tables/compact/compact.h"

enum {
    VERSION = 1,
    INDEX_ENTRY_SIZE = 12,
    PAGE_REGULAR = 2,    /* An entry is a start and an encoding. */
    PAGE_COMPRESSED = 3, /* It is 24 bits from the page's start, and the number of an encoding. */
    COMPRESSED_START = 0xffffff,
};

struct compact_table {
    const struct object *binary;
    struct bytes whole, common_encodings;
    struct bytes index; /* Its last entry only ends the one before. */
    struct cfi_section eh_frame;
};

_Static_assert(sizeof(struct compact_table) <= sizeof(struct table_room), "it must fit");

/* Items that each begin with a start, which counts from `base`. */
struct starts {
    struct bytes items;
    size_t item_size;
    uint64_t base;
    uint32_t mask;
};

struct page {
    struct starts entries;
    struct bytes own_encodings;
    uint64_t end;
};

static size_t count_of(const struct starts *starts)
{
    return starts->items.size / starts->item_size;
}

static uint32_t word_of(struct bytes items, uint64_t offset)
{
    struct cursor cursor = cursor_at(items, offset);
    return cursor_u32(&cursor);
}

static uint64_t start_of(const struct starts *starts, size_t position)
{
    return starts->base + (word_of(starts->items, position * starts->item_size) & starts->mask);
}

/* The last item that starts at or before an address, or else the first. */
static size_t search(const struct starts *starts, uint64_t link_address)
{
    size_t first = 0;
    for (size_t count = count_of(starts); count > 1; count -= count / 2)
        first += start_of(starts, first + count / 2) <= link_address ? count / 2 : 0;
    return first;
}

static struct starts index_of(const struct compact_table *table)
{
    return (struct starts){table->index, INDEX_ENTRY_SIZE, table->binary->link_base, UINT32_MAX};
}

/* The header has its offset in `whole` and its count, each of `field_size` bytes. */
static struct bytes read_array(struct cursor *header, size_t field_size, struct bytes whole,
                               size_t item_size)
{
    struct cursor array = cursor_at(whole, cursor_uint(header, field_size));
    uint64_t count = cursor_uint(header, field_size);
    struct bytes items = cursor_array(&array, count, item_size);
    if (array.failed && count)
        cursor_fail(header);
    return items;
}

static bool read_page(const struct compact_table *table, size_t position, struct page *page)
{
    struct starts index = index_of(table);
    struct cursor header =
        cursor_at(table->whole, word_of(table->index, position * INDEX_ENTRY_SIZE + 4));
    struct bytes whole = cursor_rest(&header);
    uint32_t kind = cursor_u32(&header);
    *page = (struct page){{.item_size = 8, .base = index.base, .mask = UINT32_MAX},
                          .end = start_of(&index, position + 1)};
    if (kind == PAGE_COMPRESSED)
        page->entries = (struct starts){{0}, 4, start_of(&index, position), COMPRESSED_START};
    page->entries.items = read_array(&header, 2, whole, page->entries.item_size);
    if (kind == PAGE_COMPRESSED)
        page->own_encodings = read_array(&header, 2, whole, 4);
    return !header.failed && (kind == PAGE_REGULAR || kind == PAGE_COMPRESSED);
}

static bool read_entry(const struct compact_table *table, const struct page *page, size_t position,
                       struct compact_entry *entry)
{
    const struct starts *entries = &page->entries;
    entry->start = start_of(entries, position);
    entry->end = position + 1 < count_of(entries) ? start_of(entries, position + 1) : page->end;
    struct cursor encoding = cursor_at(entries->items, position * entries->item_size + 4);
    if (entries->mask == COMPRESSED_START) {
        size_t offset = 4 * (size_t)(word_of(entries->items, 4 * position) >> 24);
        size_t common = table->common_encodings.size;
        encoding = offset < common ? cursor_at(table->common_encodings, offset)
                                   : cursor_at(page->own_encodings, offset - common);
    }
    entry->encoding = cursor_u32(&encoding);
    return !encoding.failed;
}

/* Past 16 MB the offset is a mere hint, and the address is left to the index of __eh_frame. */
static enum lookup find_in_fde(const struct compact_table *table, uint32_t offset,
                               uint64_t link_address, struct row *row)
{
    struct cursor cursor = cursor_at(table->eh_frame.bytes, offset);
    struct fde fde;
    if (us_cfi_next_entry(&table->eh_frame, &cursor, &fde) != CFI_FDE || link_address < fde.start ||
        link_address >= fde.end)
        return LOOKUP_NOT_COVERED;
    return us_cfi_row_at(&table->eh_frame, &fde, link_address, row) ? LOOKUP_FOUND : LOOKUP_DAMAGED;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct compact_table *table = opened;
    struct starts index = index_of(table);
    size_t position = search(&index, link_address);
    if (link_address < start_of(&index, position) || position + 1 >= count_of(&index))
        return LOOKUP_NOT_COVERED;
    struct page page;
    struct compact_entry entry;
    if (!read_page(table, position, &page) ||
        !read_entry(table, &page, search(&page.entries, link_address), &entry))
        return LOOKUP_DAMAGED;
    if (link_address < entry.start || link_address >= entry.end)
        return LOOKUP_NOT_COVERED;
    uint32_t offset;
    return us_compact_points_to_fde(table->binary, entry.encoding, &offset)
               ? find_in_fde(table, offset, link_address, row)
               : us_compact_row(table->binary, &entry, row);
}

/* The rows of __eh_frame are listed as its own. */
static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct compact_table *table = opened;
    size_t budget = table->whole.size / 4; /* Of entries, as no two pages share any. */
    for (size_t position = 0; position + 1 < table->index.size / INDEX_ENTRY_SIZE; position++) {
        struct page page;
        bool is_sound = read_page(table, position, &page) && count_of(&page.entries) <= budget;
        size_t count = is_sound ? count_of(&page.entries) : 0;
        budget -= count;
        for (size_t i = 0; i < count; i++) {
            struct compact_entry entry;
            struct row row;
            uint32_t offset;
            enum lookup result = LOOKUP_NOT_COVERED;
            if (!read_entry(table, &page, i, &entry))
                result = LOOKUP_DAMAGED;
            else if (entry.start < entry.end &&
                     !us_compact_points_to_fde(table->binary, entry.encoding, &offset))
                result = us_compact_row(table->binary, &entry, &row);
            if (result == LOOKUP_FOUND && !visit(context, &row))
                return false;
            is_sound &= result != LOOKUP_DAMAGED;
        }
        if (!is_sound)
            us_warn(&table->binary->warner, "%s: page %zu of __unwind_info is damaged",
                    table->binary->path, position);
    }
    return true;
}

static bool open_table(unspool_module *module, void *room)
{
    const struct object *binary = module->binary;
    struct compact_table *table = room;
    *table = (struct compact_table){binary, .whole = object_section_bytes(binary, ".unwind_info")};
    if (!binary->is_apple || !table->whole.size || !us_arch(binary->arch))
        return false;
    struct cursor header = cursor_over(table->whole);
    uint32_t version = cursor_u32(&header);
    table->common_encodings = read_array(&header, 4, table->whole, 4);
    cursor_skip(&header, 8); /* Where the personality routines are. */
    table->index = read_array(&header, 4, table->whole, INDEX_ENTRY_SIZE);
    if (header.failed || version != VERSION) {
        us_warn(&binary->warner, "%s: __unwind_info is damaged, or of an unknown version",
                binary->path);
        return false;
    }
    struct section *frames = us_object_section(binary, ".eh_frame");
    table->eh_frame =
        (struct cfi_section){us_section_bytes(binary, frames), frames ? frames->link_address : 0,
                             binary->address_size, .is_eh_frame = true, .is_apple = true};
    return true;
}

const struct table_format us_compact_format = {
    .open = open_table, .find = find, .each_row = each_row};
