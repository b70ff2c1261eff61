/* Finding the FDE for an address: by the linker's search table, or else by an index of our own. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/sort.h"
#include "unwind/tables/cfi.h"

enum {
    SEARCH_ENTRY_SIZE = 8,
    FDES_IN_STRETCH = 16, /* On average, at least. */
    FEWEST_STRETCHES = 64,
};

struct indexed_fde {
    uint64_t start;
    uint64_t offset;
};

/*
 * The code in equal stretches. A search within one waits for two loads from memory, not ten. Unlike
 * base/buckets.h, they are filled in on demand: a short run reads few pages of the linker's table.
 */
struct stretches {
    uint64_t start;
    size_t count;
    unsigned size_bits;
    /* For the start of each, and the end of the last: 1 + what a search gives, or 0 until then. */
    atomic_uint positions[];
};

struct cfi_table {
    const struct object *binary; /* These two are NULL for generated code. */
    const struct object *file;   /* The one that holds the section. */
    struct cfi_section section;
    struct bytes search_table; /* From .eh_frame_hdr; its numbers count from `search_base`. */
    uint64_t search_base;
    VEC(struct indexed_fde) index;
    struct stretches *stretches; /* Only for a large table. */
};

_Static_assert(sizeof(struct cfi_table) <= sizeof(struct table_room), "it must fit");

static const char *name_of(const struct cfi_table *table)
{
    return table->section.is_eh_frame ? ".eh_frame" : ".debug_frame";
}

static void warn_of_damage(const struct cfi_table *table, uint64_t offset)
{
    if (table->file)
        us_warn(&table->file->warner, "%s: %s is damaged at offset %#" PRIx64, table->file->path,
                name_of(table), offset);
}

static bool build_index(struct cfi_table *table)
{
    const struct cfi_section *section = &table->section;
    bool has_warned = false;
    for (struct cursor cursor = cursor_over(section->bytes); cursor_left(&cursor);) {
        uint64_t offset = cursor_offset(&cursor, section->bytes);
        struct fde fde;
        enum cfi_entry entry = us_cfi_next_entry(section, &cursor, &fde);
        if (entry == CFI_DAMAGED && !has_warned) {
            warn_of_damage(table, offset);
            has_warned = true;
        }
        /* Entries for code that the linker removed stay behind in .debug_frame. */
        bool is_live = entry == CFI_FDE && fde.start < fde.end &&
                       (section->is_eh_frame || !table->binary || !table->binary->format ||
                        us_object_is_code(table->binary, fde.start));
        if (is_live && !vec_push(&table->index, (struct indexed_fde){fde.start, offset}))
            return false;
    }
    return us_sort_by_key(table->index.items, table->index.count, sizeof *table->index.items);
}

static size_t count_fdes(const struct cfi_table *table)
{
    return table->index.count + table->search_table.size / SEARCH_ENTRY_SIZE;
}

static ALWAYS_INLINE struct indexed_fde fde_at(const struct cfi_table *table, size_t position)
{
    if (table->index.count)
        return table->index.items[position];
    struct cursor cursor = cursor_at(table->search_table, position * SEARCH_ENTRY_SIZE);
    uint64_t start = table->search_base + (uint64_t)(int32_t)cursor_u32(&cursor);
    uint64_t address = table->search_base + (uint64_t)(int32_t)cursor_u32(&cursor);
    return (struct indexed_fde){start, address - table->section.link_address};
}

static bool read_fde(const struct cfi_table *table, uint64_t offset, struct fde *fde)
{
    struct cursor cursor = cursor_at(table->section.bytes, offset);
    return us_cfi_next_entry(&table->section, &cursor, fde) == CFI_FDE;
}

/* The last of these entries that starts at or before an address, or else the first. */
static size_t search_among(const struct cfi_table *table, size_t first, size_t count,
                           uint64_t link_address)
{
    for (; count > 1; count -= count / 2)
        first += (count / 2) & -(size_t)(fde_at(table, first + count / 2).start <= link_address);
    return first;
}

static size_t position_of_stretch(const struct cfi_table *table, size_t number)
{
    struct stretches *stretches = table->stretches;
    unsigned known = atomic_load_explicit(&stretches->positions[number], memory_order_relaxed);
    if (!known) {
        uint64_t start = stretches->start + ((uint64_t)number << stretches->size_bits);
        known = 1 + (unsigned)search_among(table, 0, count_fdes(table), start);
        atomic_store_explicit(&stretches->positions[number], known, memory_order_relaxed);
    }
    return known - 1;
}

static size_t search(const struct cfi_table *table, uint64_t link_address)
{
    const struct stretches *stretches = table->stretches;
    uint64_t number = stretches ? (link_address - stretches->start) >> stretches->size_bits : 0;
    if (!stretches || number >= stretches->count)
        return search_among(table, 0, count_fdes(table), link_address);
    size_t first = position_of_stretch(table, (size_t)number);
    size_t last = position_of_stretch(table, (size_t)number + 1);
    return search_among(table, first, MAX(first, last) - first + 1, link_address);
}

static enum lookup find_fde(const struct cfi_table *table, uint64_t link_address, struct fde *fde)
{
    size_t first = search(table, link_address);

    /* Of the entries that start at one address, all but one are empty. */
    enum {
        MOST_TWINS = 8
    };
    uint64_t start = fde_at(table, first).start;
    for (size_t i = 0; start <= link_address && i <= MIN(first, MOST_TWINS); i++) {
        struct indexed_fde entry = fde_at(table, first - i);
        if (entry.start != start)
            break;
        if (!read_fde(table, entry.offset, fde))
            return LOOKUP_DAMAGED;
        if (fde->start <= link_address && link_address < fde->end)
            return LOOKUP_FOUND;
    }
    return LOOKUP_NOT_COVERED;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct cfi_table *table = opened;
    struct fde fde;
    enum lookup result = find_fde(table, link_address, &fde);
    if (result != LOOKUP_FOUND)
        return result;
    return us_cfi_row_at(&table->section, &fde, link_address, row) ? LOOKUP_FOUND : LOOKUP_DAMAGED;
}

static bool find_function(const void *table, uint64_t link_address, uint64_t *start)
{
    struct fde fde;
    if (find_fde(table, link_address, &fde) != LOOKUP_FOUND)
        return false;
    *start = fde.start;
    return true;
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct cfi_table *table = opened;
    for (size_t i = 0; i < count_fdes(table); i++) {
        uint64_t offset = fde_at(table, i).offset;
        struct fde fde;
        enum lookup result = read_fde(table, offset, &fde)
                                 ? us_cfi_each_row(&table->section, &fde, visit, context)
                                 : LOOKUP_DAMAGED;
        if (result == LOOKUP_FOUND)
            return false;
        if (result == LOOKUP_DAMAGED)
            warn_of_damage(table, offset);
    }
    return true;
}

static void close_table(void *opened)
{
    struct cfi_table *table = opened;
    free(table->index.items);
    free(table->stretches);
}

/* Returns the bytes that they take. A table works without them, so a failure is no error. */
static size_t add_stretches(struct cfi_table *table)
{
    size_t fde_count = count_fdes(table), most = fde_count / FDES_IN_STRETCH;
    if (most < FEWEST_STRETCHES || fde_count > INT32_MAX)
        return 0;
    uint64_t start = fde_at(table, 0).start, span = fde_at(table, fde_count - 1).start - start;
    unsigned size_bits = 0;
    while (span >> size_bits > most)
        size_bits++;
    size_t count = (size_t)(span >> size_bits);
    size_t size = sizeof *table->stretches + (count + 1) * sizeof *table->stretches->positions;
    table->stretches = calloc(1, size);
    if (!table->stretches)
        return 0;
    /* Assigning the whole struct could write its padding over the first position. */
    table->stretches->start = start;
    table->stretches->count = count;
    table->stretches->size_bits = size_bits;
    return size;
}

static bool finish_table(struct cfi_table *table)
{
    bool has_memory = table->search_table.size || build_index(table);
    if (!has_memory && table->file)
        us_object_lacks_memory(table->file, name_of(table));
    if (has_memory && count_fdes(table))
        return true;
    close_table(table);
    return false;
}

static bool finish_module_table(unspool_module *module, struct cfi_table *table)
{
    if (!finish_table(table))
        return false;
    heap_count_add(&module->index_size, vec_size(&table->index) + add_stretches(table));
    return true;
}

/* The header also tells where .eh_frame is in a file that has no section headers. */
static void read_eh_frame_header(struct cfi_table *table, struct section *found)
{
    struct cfi_section header = {us_section_bytes(table->file, found), found->link_address,
                                 table->file->address_size, .is_eh_frame = true};
    struct cursor cursor = cursor_over(header.bytes);
    uint8_t version = cursor_u8(&cursor);
    uint8_t frame_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor);
    uint8_t entry_encoding = cursor_u8(&cursor);
    uint64_t frame_address = us_cfi_pointer(&header, &cursor, frame_encoding);
    if (version != 1 || cursor.failed)
        return;
    if (!table->section.bytes.size) {
        /* `strip -R .eh_frame` leaves the header, which then points to zeros or to nothing. */
        struct bytes frames = us_object_bytes_at(table->file, frame_address);
        struct cursor first_length = cursor_over(frames);
        if (!cursor_u32(&first_length))
            return;
        table->section.bytes = frames;
        table->section.link_address = frame_address;
    }
    if (count_encoding != DW_EH_PE_omit && entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
        uint64_t count = us_cfi_pointer(&header, &cursor, count_encoding);
        table->search_table = cursor_array(&cursor, count, SEARCH_ENTRY_SIZE);
        table->search_base = header.link_address;
        if (!count && !frame_address) /* mold's header, on Arm, for a file with no .eh_frame. */
            table->section.bytes = (struct bytes){0};
    }
}

static bool open_any_eh_frame(unspool_module *module, void *room)
{
    const struct object *binary = module->binary;
    struct section *frames = us_object_section(binary, ".eh_frame");
    struct section *header = us_object_section(binary, ".eh_frame_hdr");
    unspool_section text = {0};
    unspool_module_section(module, ".text", &text);
    struct cfi_table *table = room;
    *table = (struct cfi_table){
        .binary = binary,
        .file = binary,
        .section = {us_section_bytes(binary, frames), frames ? frames->link_address : 0,
                    binary->address_size, true, text.link_address, binary->is_apple},
    };
    if (frames && binary->is_relocatable && !binary->is_generated) {
        us_warn(&binary->warner, "%s: its .eh_frame has no addresses until it is linked",
                binary->path);
        return false;
    }
    if (header)
        read_eh_frame_header(table, header);
    return binary->is_loaded ? table->search_table.size != 0 : finish_module_table(module, table);
}

static bool open_eh_frame(unspool_module *module, void *room)
{
    return !module->binary->is_apple && open_any_eh_frame(module, room);
}

/* Compact unwind points to nearly all of its entries, so its index is seldom needed. */
static bool open_apple_eh_frame(unspool_module *module, void *room)
{
    return module->binary->is_apple && open_any_eh_frame(module, room);
}

bool us_cfi_open_section(struct cfi_section section, struct table_room *room)
{
    struct cfi_table *table = (struct cfi_table *)room;
    *table = (struct cfi_table){.section = section};
    return finish_table(table);
}

static bool open_debug_frame_in(unspool_module *module, const struct object *file,
                                struct cfi_table *table)
{
    *table = (struct cfi_table){
        .binary = module->binary,
        .file = file,
        .section = {object_section_bytes(file, ".debug_frame"), 0, module->binary->address_size,
                    .is_apple = module->binary->is_apple},
    };
    return table->section.bytes.size && finish_module_table(module, table);
}

static bool open_debug_frame(unspool_module *module, void *room)
{
    return open_debug_frame_in(module, module->binary, room);
}

static bool open_separate_debug_frame(unspool_module *module, void *room)
{
    return open_debug_frame_in(module, us_module_debug_file(module), room) ||
           open_debug_frame_in(module, us_module_mini_debug(module), room);
}

const struct table_format us_eh_frame_format = {.open = open_eh_frame,
                                                .find = find,
                                                .each_row = each_row,
                                                .close = close_table,
                                                .find_function = find_function};
const struct table_format us_apple_eh_frame_format = {.open = open_apple_eh_frame,
                                                      .find = find,
                                                      .each_row = each_row,
                                                      .close = close_table,
                                                      .find_function = find_function};
const struct table_format us_debug_frame_format = {.open = open_debug_frame,
                                                   .find = find,
                                                   .each_row = each_row,
                                                   .close = close_table,
                                                   .find_function = find_function};
const struct table_format us_separate_debug_frame_format = {.open = open_separate_debug_frame,
                                                            .find = find,
                                                            .each_row = each_row,
                                                            .close = close_table,
                                                            .find_function = find_function};
