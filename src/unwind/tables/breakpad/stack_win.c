#include "unwind/tables/breakpad/stack_win.h"

#include "base/system.h"
#include "base/words.h"
#include "unwind/arch/arch.h"
#include "unwind/tables/pdb/program.h"
#include "unwind/tables/table.h"

struct win_records {
    struct breakpad_file *file;
    const struct arch *arch;
};

struct win_record {
    struct record record;
    enum record_kind kind;
    uint64_t prologue_size;
    struct frame_sizes sizes;
    struct bytes program;
};

static bool read_fields(struct win_record *win)
{
    /* Without a program, the last field says if ebp was saved, which Breakpad takes to be here. */
    static const char saves_nothing[] = "$eip .raSearch ^ =",
                      saves_ebp[] = "$eip .raSearch ^ = $ebp $esp .cbSavedRegs + 8 - ^ =";
    struct cursor fields = win->record.rest;
    win->prologue_size = cursor_hex(&fields);
    cursor_hex(&fields); /* The epilogue's size. */
    win->sizes.parameters = (uint32_t)cursor_hex(&fields);
    win->sizes.saved_registers = (uint32_t)cursor_hex(&fields);
    win->sizes.locals = (uint32_t)cursor_hex(&fields);
    cursor_hex(&fields); /* The most that it pushes. */
    if (cursor_hex(&fields))
        win->program = cursor_rest(&fields);
    else if (cursor_hex(&fields) && win->sizes.saved_registers >= 8)
        win->program = bytes_of_string(saves_ebp);
    else
        win->program = bytes_of_string(saves_nothing);
    return !fields.failed;
}

/* Frame data is preferred to FPO records. */
static bool find_record(struct breakpad_file *file, uint64_t link_address, struct win_record *win)
{
    for (win->kind = RECORD_FRAME_DATA; win->kind <= RECORD_FPO; win->kind++) {
        if (us_find_record(file, win->kind, link_address, &win->record) && read_fields(win))
            return true;
    }
    return false;
}

uint32_t us_parameter_size_at(struct breakpad_file *file, uint64_t link_address)
{
    struct win_record win;
    if (find_record(file, link_address, &win))
        return win.sizes.parameters;
    return us_find_symbol_record(file, link_address, &win.record)
               ? (uint32_t)win.record.parameter_size
               : 0;
}

static bool find_function(const void *opened, uint64_t link_address, uint64_t *start)
{
    const struct win_records *table = opened;
    struct record function;
    if (!us_find_record(table->file, RECORD_FUNCTION, link_address, &function))
        return false;
    *start = function.start;
    return true;
}

/* An outer record holds between those that lie inside it. */
static void bound_row(struct breakpad_file *file, const struct win_record *win,
                      uint64_t link_address, struct row *row)
{
    size_t next = us_count_records_up_to(file, win->kind, link_address);
    row->end = win->record.end;
    if (next < file->index.records[win->kind].count)
        row->end = MIN(row->end, us_record_at(file, win->kind, next).start);
    for (size_t i = win->record.index + 1; i < next; i++) {
        uint64_t end = us_record_at(file, win->kind, i).end;
        row->start = end <= link_address ? MAX(row->start, end) : row->start;
    }
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct win_records *table = opened;
    struct win_record win;
    if (!find_record(table->file, link_address, &win))
        return LOOKUP_NOT_COVERED;
    begin_row(table->arch, win.record.start, UNSPOOL_METHOD_BREAKPAD, row);
    bound_row(table->file, &win, link_address, row);
    find_function(table, link_address, &row->function_start);
    if (!us_run_frame_program(win.program, win.sizes, row))
        return LOOKUP_NOT_COVERED;
    row->holds_only_at_calls = true;
    row->is_rough =
        row->cfa.base == table->arch->sp || link_address - win.record.start < win.prologue_size;
    /* A frame that is aligned has no fixed size, so its search is meant to begin at ebp. */
    if (row->cfa.base == table->arch->sp && us_bytes_contain(win.program, bytes_of_string(" @ ")) &&
        us_bytes_contain(win.program, bytes_of_string(".raSearch")))
        row->cfa = rule_is_register(table->arch->fp, 2 * table->arch->word_size);
    return LOOKUP_FOUND;
}

/* Rows begin where records begin, and where inner ones end. */
static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct win_records *table = opened;
    for (enum record_kind kind = RECORD_FRAME_DATA; kind <= RECORD_FPO; kind++) {
        uint64_t done = 0;
        for (size_t i = 0; i < table->file->index.records[kind].count; i++) {
            struct row row;
            struct win_record win;
            for (uint64_t at = MAX(done, us_record_at(table->file, kind, i).start);
                 find_record(table->file, at, &win) && win.kind == kind &&
                 find(table, at, &row) == LOOKUP_FOUND && row.end > at;
                 done = at = row.end) {
                if (!visit(context, &row))
                    return false;
            }
        }
    }
    return true;
}

static bool open_table(unspool_module *module, void *room)
{
    struct win_records table = {.arch = us_arch(UNSPOOL_ARCH_X86)};
    if (table.arch && module->binary->arch == UNSPOOL_ARCH_X86)
        table.file = us_module_breakpad(module);
    if (!table.file || table.file->format != DUMPED_PE)
        return false;
    us_breakpad_index(table.file);
    *(struct win_records *)room = table;
    return true;
}

const struct table_format us_stack_win_format = {
    .open = open_table, .find = find, .each_row = each_row, .find_function = find_function};
