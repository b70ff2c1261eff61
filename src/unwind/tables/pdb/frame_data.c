/*
 * Rules for x86 from a PDB: its frame data, and for assembly and old compilers its FPO records.
 * Neither describes epilogues, nor the arguments that are pushed, so instructions must be read too.
 */
#include "object/pdb/pdb.h"
#include "unwind/arch/arch.h"
#include "unwind/tables/pdb/program.h"
#include "unwind/tables/table.h"

enum {
    FRAME_DATA_SIZE = 32,
    FPO_SIZE = 16,
    BEGINS_FUNCTION = 4,
    FPO_FRAME_OMITTED = 0,
    FPO_FRAME_USUAL = 3, /* The two between are the kernel's. */
    MOST_RECORDS_OF_FUNCTION = 256,
};

/* Sorted by their starts. A function's later ones lie inside its first, or just after it. */
struct records {
    struct bytes bytes;
    size_t size_of_each;
};

struct frame_table {
    const struct object *file;
    const struct arch *arch;
    struct records frame_data, fpo;
    struct bytes strings;
};

struct frame_entry {
    uint64_t start, end, prologue_end; /* Link-time addresses. */
    struct frame_sizes sizes;
    const char *program; /* NULL if it is damaged. */
    bool begins_function;
};

static void read_frame_data(const struct frame_table *table, struct cursor *cursor,
                            struct frame_entry *record)
{
    record->sizes.parameters = cursor_u32(cursor);
    cursor_skip(cursor, 4);
    record->program = bytes_string_at(table->strings, cursor_u32(cursor));
    record->prologue_end = record->start + cursor_u16(cursor);
    record->sizes.saved_registers = cursor_u16(cursor);
    record->begins_function = cursor_u32(cursor) & BEGINS_FUNCTION;
}

/* It counts in words, and does not say which registers are saved. */
static void read_fpo(struct cursor *cursor, struct frame_entry *record)
{
    record->sizes.locals *= 4;
    record->sizes.parameters = 4U * cursor_u16(cursor);
    uint32_t bits = cursor_u16(cursor), frame = bits_of(bits, 14, 2);
    record->sizes.saved_registers = 4 * bits_of(bits, 8, 3);
    record->prologue_end = record->start + bits_of(bits, 0, 8);
    record->begins_function = true;
    if (frame == FPO_FRAME_USUAL)
        record->program = "$eip $ebp 4 + ^ = $ebp $ebp ^ = $ebx $U = $esi $U = $edi $U =";
    else if (frame == FPO_FRAME_OMITTED)
        record->program = "$eip .raSearch ^ =";
}

static struct frame_entry read_record(const struct frame_table *table,
                                      const struct records *records, size_t index)
{
    struct cursor cursor = cursor_at(records->bytes, (uint64_t)index * records->size_of_each);
    struct frame_entry record = {.start = table->file->link_base + cursor_u32(&cursor)};
    record.end = record.start + cursor_u32(&cursor);
    record.sizes.locals = cursor_u32(&cursor);
    if (records == &table->fpo)
        read_fpo(&cursor, &record);
    else
        read_frame_data(table, &cursor, &record);
    return record;
}

static size_t count_records(const struct records *records)
{
    return records->bytes.size / records->size_of_each;
}

static size_t count_starts_up_to(const struct records *records, uint64_t rva)
{
    size_t low = 0;
    for (size_t high = count_records(records); low < high;) {
        size_t middle = low + (high - low) / 2;
        struct cursor start = cursor_at(records->bytes, (uint64_t)middle * records->size_of_each);
        if (cursor_u32(&start) <= rva)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static enum lookup find_in(const struct frame_table *table, const struct records *records,
                           uint64_t link_address, struct row *row)
{
    size_t next = count_starts_up_to(records, link_address - table->file->link_base);
    struct frame_entry innermost = {0}, record = {0};
    uint64_t start = 0;
    for (size_t back = 1; back <= MIN(next, MOST_RECORDS_OF_FUNCTION) && !record.begins_function;
         back++) {
        record = read_record(table, records, next - back);
        if (innermost.end || record.start > link_address)
            continue;
        if (link_address < record.end)
            innermost = record;
        start = MAX(start, innermost.end ? record.start : record.end);
    }
    if (!innermost.end)
        return LOOKUP_NOT_COVERED;

    begin_row(table->arch, start, UNSPOOL_METHOD_FRAME_DATA, row);
    row->end = innermost.end;
    if (next < count_records(records))
        row->end = MIN(row->end, read_record(table, records, next).start);
    if (record.begins_function && link_address < record.end)
        row->function_start = record.start;
    const char *text = innermost.program ? innermost.program : "";
    struct bytes program = {(const uint8_t *)text, strnlen(text, LONGEST_FRAME_PROGRAM)};
    if (!us_run_frame_program(program, innermost.sizes, row))
        return LOOKUP_NOT_COVERED; /* The instructions can do without it. */
    row->holds_only_at_calls = true;
    /* A prologue may call a helper to make the frame. */
    row->is_rough = row->cfa.base == table->arch->sp || link_address < innermost.prologue_end;
    return LOOKUP_FOUND;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct frame_table *table = opened;
    enum lookup result = find_in(table, &table->frame_data, link_address, row);
    return result == LOOKUP_FOUND ? result : find_in(table, &table->fpo, link_address, row);
}

static bool find_function(const void *table, uint64_t link_address, uint64_t *start)
{
    struct row row = {0};
    find(table, link_address, &row); /* Even a row that cannot be used has its function. */
    *start = row.function_start;
    return row.function_start != 0;
}

/* Rows begin where records begin, and where inner ones end. */
static bool each_row_in(const struct frame_table *table, const struct records *records,
                        row_fn *visit, void *context)
{
    uint64_t done = 0;
    for (size_t i = 0; i < count_records(records); i++) {
        struct row row;
        for (uint64_t at = MAX(done, read_record(table, records, i).start);
             find_in(table, records, at, &row) == LOOKUP_FOUND && row.end > at;
             done = at = row.end) {
            if (!visit(context, &row))
                return false;
        }
    }
    return true;
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct frame_table *table = opened;
    return each_row_in(table, &table->frame_data, visit, context) &&
           each_row_in(table, &table->fpo, visit, context);
}

static bool open_table(unspool_module *module, void *room)
{
    _Static_assert(sizeof(struct frame_table) <= sizeof(struct table_room), "it must fit");
    const struct arch *arch = us_arch(UNSPOOL_ARCH_X86);
    struct pdb *pdb =
        arch && module->binary->arch == UNSPOOL_ARCH_X86 ? us_module_pdb(module) : NULL;
    if (!pdb)
        return false;
    struct bytes frame_data = us_msf_stream(&pdb->msf, pdb->frame_data_stream);
    size_t header_size = frame_data.size % FRAME_DATA_SIZE == 4 ? 4 : 0;
    *(struct frame_table *)room = (struct frame_table){
        pdb->object,
        arch,
        {bytes_surviving(frame_data, header_size, frame_data.size), FRAME_DATA_SIZE},
        {us_msf_stream(&pdb->msf, pdb->fpo_stream), FPO_SIZE},
        us_pdb_strings(pdb),
    };
    return true;
}

const struct table_format us_frame_data_format = {
    .open = open_table, .find = find, .each_row = each_row, .find_function = find_function};
