/* Running a line program (DWARF 5, section 6.2), and looking up its rows. */
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

enum {
    DW_LNS_extended,
    DW_LNS_copy,
    DW_LNS_advance_pc,
    DW_LNS_advance_line,
    DW_LNS_set_file,
    DW_LNS_set_column,
    DW_LNS_negate_stmt,
    DW_LNS_set_basic_block,
    DW_LNS_const_add_pc,
    DW_LNS_fixed_advance_pc,
};

enum {
    DW_LNE_end_sequence = 1,
    DW_LNE_set_address = 2,
    DW_LNE_set_discriminator = 4,
};

struct line_row {
    uint64_t address;
    uint32_t line, discriminator, file, column;
};

/* Rows with rising addresses. */
struct sequence {
    uint64_t end;
    size_t first_row, row_count;
};

struct machine {
    struct unit *unit;
    struct line_table *table;
    size_t first_row; /* Of the sequence under way. */
    bool is_live;
    bool is_out_of_memory;
};

static const struct line_row initial_row = {.line = 1, .file = 1};

static void end_sequence(struct machine *machine, uint64_t end)
{
    struct line_table *table = machine->table;
    struct sequence sequence = {end, machine->first_row, table->rows.count - machine->first_row};
    if (sequence.row_count && !vec_push(&table->sequences, sequence))
        machine->is_out_of_memory = true;
    machine->first_row = table->rows.count;
}

/* Of several rows at one address, the last describes the instruction. */
static ALWAYS_INLINE void add_row(struct machine *machine, struct line_row row)
{
    struct line_table *table = machine->table;
    if (UNLIKELY(!machine->is_live))
        return;
    if (table->rows.count > machine->first_row) {
        uint64_t last = table->rows.items[table->rows.count - 1].address;
        if (UNLIKELY(row.address < last))
            end_sequence(machine, last);
        table->rows.count -= row.address == last;
    }
    if (!vec_push(&table->rows, row))
        machine->is_out_of_memory = true;
}

static ALWAYS_INLINE void run_extended(struct machine *machine, struct cursor operation,
                                       struct line_row *row)
{
    switch (cursor_u8(&operation)) {
    case DW_LNE_end_sequence:
        if (machine->is_live)
            end_sequence(machine, row->address);
        *row = initial_row;
        machine->is_live = false;
        break;
    case DW_LNE_set_address: {
        /* The linker points the lines of code that it removed to where there is none. */
        uint64_t address = cursor_uint(&operation, cursor_left(&operation));
        bool follows_on = machine->is_live && address >= row->address && address + 2 >= 2;
        if (!follows_on)
            end_sequence(machine, row->address);
        machine->is_live = follows_on || is_live_code(machine->unit, address);
        row->address = address;
        break;
    }
    case DW_LNE_set_discriminator:
        row->discriminator = (uint32_t)cursor_uleb(&operation);
        break;
    default:
        break;
    }
}

/* Returns false if the program is damaged. The sequences that it had ended stay. */
static bool run_program(struct machine *machine, const struct line_header *header)
{
    const uint64_t instruction_size = header->instruction_size;
    const uint8_t opcode_base = header->opcode_base;
    struct {
        uint32_t address, line;
    } advances[UINT8_MAX + 1] = {0};
    for (unsigned opcode = opcode_base; opcode <= UINT8_MAX; opcode++) {
        advances[opcode].address =
            (uint32_t)((opcode - opcode_base) / header->line_range * instruction_size);
        advances[opcode].line =
            (uint32_t)(header->line_base + (int)((opcode - opcode_base) % header->line_range));
    }

    struct line_row row = initial_row;
    struct cursor cursor = cursor_over(header->program);
    while (cursor_left(&cursor)) {
        uint8_t opcode = cursor_u8(&cursor);
        if (opcode >= opcode_base || opcode == DW_LNS_copy) {
            row.address += advances[opcode].address;
            row.line += advances[opcode].line;
            add_row(machine, row);
            row.discriminator = 0;
            continue;
        }
        switch (opcode) {
        case DW_LNS_extended:
            run_extended(machine, cursor_take(&cursor, cursor_uleb(&cursor)), &row);
            break;
        case DW_LNS_advance_pc:
            row.address += cursor_uleb(&cursor) * instruction_size;
            break;
        case DW_LNS_advance_line:
            row.line += (uint32_t)cursor_sleb(&cursor);
            break;
        case DW_LNS_set_file:
            row.file = (uint32_t)cursor_uleb(&cursor);
            break;
        case DW_LNS_set_column:
            row.column = (uint32_t)cursor_uleb(&cursor);
            break;
        case DW_LNS_negate_stmt:
        case DW_LNS_set_basic_block:
            break;
        case DW_LNS_const_add_pc:
            row.address += advances[UINT8_MAX].address;
            break;
        case DW_LNS_fixed_advance_pc:
            row.address += cursor_u16(&cursor);
            break;
        default: {
            struct cursor counts = cursor_at(header->operand_counts, opcode - 1U);
            for (uint8_t left = cursor_u8(&counts); left; left--)
                cursor_uleb(&cursor);
        }
        }
    }
    return !cursor.failed && machine->first_row == machine->table->rows.count;
}

/* In wasm, a row must not reach into the next function, whose own rows may be lost or elsewhere. */
static bool split_at_bodies(const struct dwarf *dwarf, struct line_table *table)
{
    const struct line_row *rows = table->rows.items;
    struct sequence *whole = table->sequences.items;
    size_t count = table->sequences.count;
    bool has_memory = true;
    memset(&table->sequences, 0, sizeof table->sequences);
    for (size_t i = 0; i < count; i++) {
        size_t end_row = whole[i].first_row + whole[i].row_count;
        for (size_t first = whole[i].first_row, next; first < end_row; first = next) {
            uint64_t end = us_end_of_body(dwarf, rows[first].address);
            for (next = first + 1; next < end_row && rows[next].address < end;)
                next++;
            struct sequence part = {MIN(end, whole[i].end), first, next - first};
            has_memory &= !end || vec_push(&table->sequences, part);
        }
    }
    free(whole);
    return has_memory;
}

static bool list_sequences(const struct line_table *table, uint32_t value, struct span_list *list)
{
    if (!vec_reserve(&list->spans, table->sequences.count))
        return false;
    for (uint32_t i = 0; i < table->sequences.count; i++) {
        const struct sequence *sequence = &table->sequences.items[i];
        list->spans.items[list->spans.count++] =
            (struct span){table->rows.items[sequence->first_row].address, sequence->end,
                          value == NO_SPAN ? i : value};
    }
    return true;
}

static const struct line_table *line_table_of(struct unit *unit)
{
    struct line_table *table = &unit->lines;
    if (once_begin(&table->rows_read)) {
        const struct line_header *header = us_line_header(unit);
        struct machine machine = {.unit = unit, .table = table};
        struct span_list list = {0};
        if (header && !run_program(&machine, header))
            us_unit_damaged(unit, "lines");
        vec_shrink(&table->rows);
        if (wasm_core_of(unit->file->dwarf))
            machine.is_out_of_memory |= !split_at_bodies(unit->file->dwarf, table);
        if (machine.is_out_of_memory || !list_sequences(table, NO_SPAN, &list) ||
            !us_span_map_build(&table->sequence_map, &list, LOWEST_VALUE_WINS))
            us_unit_lacks_memory(unit);
        count_unit_heap(unit, vec_size(&table->rows) + vec_size(&table->sequences) +
                                  span_map_size(&table->sequence_map));
        us_once_end(&table->rows_read);
    }
    return table;
}

bool us_find_line(struct unit *unit, uint64_t link_address, struct source_position *position,
                  unspool_source_frame *frame)
{
    const struct line_table *table = line_table_of(unit);
    uint32_t index = span_map_find(&table->sequence_map, link_address, &position->sequence);
    if (index == NO_SPAN)
        return false;
    const struct sequence *sequence = &table->sequences.items[index];
    const struct line_row *rows = table->rows.items + sequence->first_row;
    position->row =
        count_keys_from(rows, sequence->row_count, sizeof *rows, link_address, position->row);
    const struct line_row *row = &rows[position->row - 1];
    frame->file = us_source_path(unit, row->file);
    frame->line = row->line;
    frame->column = row->column;
    frame->discriminator = row->discriminator;
    return true;
}

bool us_add_line_ranges(struct unit *unit, uint32_t value, struct span_list *list)
{
    return list_sequences(line_table_of(unit), value, list) || us_unit_lacks_memory(unit);
}

void us_line_table_free(struct line_table *table)
{
    us_line_header_free(table->header);
    free(table->rows.items);
    free(table->sequences.items);
    free(table->sequence_map.edges);
}
