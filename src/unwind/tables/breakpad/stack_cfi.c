/* Rules from a symbol file's STACK CFI records: an INIT, and then the changes to it. */
#include "base/words.h"
#include "object/breakpad/breakpad.h"
#include "unwind/tables/breakpad/postfix.h"
#include "unwind/tables/table.h"

struct cfi_records {
    struct breakpad_file *file;
    const struct arch *arch;
};

/* Goes through the rows of one INIT. */
struct row_reader {
    const struct cfi_records *table;
    struct record init;
    struct cursor text;
    struct cursor changes; /* Those that hold from `state.end` on. */
    struct row state;      /* The rules as they are written. */
    struct rule return_address;
    bool has_return_address, is_damaged;
};

static void apply_changes(struct row_reader *reader)
{
    const struct arch *arch = reader->table->arch;
    for (struct bytes label; (label = cursor_word(&reader->changes)).size;) {
        unsigned name = us_number_of_name(arch, bytes_slice(label, 0, label.size - 1));
        struct rule rule;
        bool is_valid =
            us_rule_of_postfix(arch, &reader->state, us_take_postfix(&reader->changes), &rule);
        /* Any other register is just lost, if its rule cannot be read. */
        reader->is_damaged |=
            label.data[label.size - 1] != ':' ||
            (!is_valid && (name == NAME_OF_CFA || name == NAME_OF_RETURN_ADDRESS));
        if (name == NAME_OF_CFA)
            reader->state.cfa = rule;
        else if (name == NAME_OF_RETURN_ADDRESS)
            reader->return_address = rule;
        else if (name < ROW_REGISTERS)
            reader->state.registers[name] = rule;
        reader->has_return_address |= name == NAME_OF_RETURN_ADDRESS;
    }
}

/* Gives the address from which the next changes hold, or the end of the function. */
static uint64_t read_changes(struct row_reader *reader)
{
    struct cursor line = {0};
    while (!cursor_left(&line) && cursor_left(&reader->text))
        line = us_next_line(&reader->text);
    if (!us_skip_word(&line, "STACK") || !us_skip_word(&line, "CFI") || us_skip_word(&line, "INIT"))
        return reader->init.end;
    uint64_t address = cursor_hex(&line) + reader->table->file->object->link_base;
    reader->changes = line;
    reader->is_damaged |= line.failed || address < reader->state.start;
    return MIN(address, reader->init.end);
}

static void begin_rows(struct row_reader *reader, const struct cfi_records *table,
                       const struct record *init)
{
    *reader = (struct row_reader){table, *init, init->following, .changes = init->rest};
    struct row *state = &reader->state;
    begin_row(table->arch, init->start, UNSPOOL_METHOD_BREAKPAD, state);
    state->end = state->function_start = init->start;
    state->function_end = init->end;
    struct cursor rules =
        cursor_at(table->file->text, cursor_offset(&init->rest, table->file->text));
    state->expressions = cursor_rest(&rules);
    state->has_postfix_expressions = true;
    /* Other systems' tables describe only the bodies of functions, or are converted as if so. */
    state->holds_only_at_calls = table->file->format != DUMPED_ELF;
}

/* Returns false at the end, or at damage. */
static bool next_row(struct row_reader *reader)
{
    while (reader->state.end < reader->init.end && !reader->is_damaged) {
        reader->state.start = reader->state.end;
        apply_changes(reader);
        reader->state.end = read_changes(reader);
        if (reader->state.start < reader->state.end)
            return !reader->is_damaged;
    }
    return false;
}

/* dump_syms does not say when a register is restored, so its rule outlasts its slot. */
static bool is_popped(const struct arch *arch, const struct row *row, struct rule rule)
{
    return rule.kind == RULE_AT_CFA && row->cfa.kind == RULE_IS_REGISTER &&
           row->cfa.base == arch->sp && (int64_t)row->cfa.offset + rule.offset < 0;
}

/* Returns false if there is no rule for the CFA, as where dump_syms could not convert it. */
static bool finish_row(const struct row_reader *reader, struct row *row)
{
    const struct arch *arch = reader->table->arch;
    *row = reader->state;
    struct rule *link = &row->registers[arch->return_column], *sp = &row->registers[arch->sp];
    /* For arm64 Windows, dump_syms omits frame pointers, and may give lr's rule but not .ra's. */
    row->is_rough = reader->table->file->format == DUMPED_PE && arch_has_link_register(arch);
    if (reader->has_return_address && !(row->is_rough && rule_is_in_memory(*link)))
        *link = reader->return_address;
    else if (!arch_has_link_register(arch) && link->kind == RULE_UNCHANGED)
        link->kind = RULE_UNDEFINED; /* dump_syms leaves out DWARF's mark of a root. */
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        struct rule *rule = &row->registers[number];
        bool is_itself = rule->kind == RULE_IS_REGISTER && rule->base == number && !rule->offset;
        if ((is_itself && rule != sp) || (number != arch->pc && is_popped(arch, row, *rule)))
            *rule = (struct rule){.kind = RULE_UNCHANGED};
    }
    if (sp->kind == RULE_IS_CFA && !sp->offset)
        *sp = (struct rule){.kind = RULE_UNCHANGED};
    /* Only a saved context is described so: Windows' machine frames, and macOS's _sigtramp. */
    row->is_signal_frame =
        row->holds_only_at_calls && (rule_is_in_memory(*sp) || link->kind == RULE_IS_EXPRESSION);
    return row->cfa.kind > RULE_UNDEFINED;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct cfi_records *table = opened;
    struct record init;
    if (!us_find_record(table->file, RECORD_CFI, link_address, &init))
        return LOOKUP_NOT_COVERED;
    struct row_reader reader;
    for (begin_rows(&reader, table, &init); next_row(&reader);) {
        if (link_address < reader.state.end)
            return finish_row(&reader, row) ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
    }
    return LOOKUP_DAMAGED;
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct cfi_records *table = opened;
    size_t damaged_count = 0;
    for (size_t i = 0; i < table->file->index.records[RECORD_CFI].count; i++) {
        struct record init = us_record_at(table->file, RECORD_CFI, i);
        struct row_reader reader;
        for (begin_rows(&reader, table, &init); next_row(&reader);) {
            struct row row;
            if (finish_row(&reader, &row) && !visit(context, &row))
                return false;
        }
        damaged_count += reader.is_damaged;
    }
    const struct object *object = table->file->object;
    if (damaged_count)
        us_warn(&object->warner, "%s: STACK CFI is damaged in %zu of its functions", object->path,
                damaged_count);
    return true;
}

static bool open_table(unspool_module *module, void *room)
{
    struct cfi_records table = {us_module_breakpad(module), us_arch(module->binary->arch)};
    /* Beside its binary, only DWARF's rules can add anything: those of a stripped .debug_frame. */
    if (!table.file || !table.arch ||
        (!module->binary->breakpad && table.file->format != DUMPED_ELF))
        return false;
    *(struct cfi_records *)room = table;
    return us_breakpad_index(table.file)->records[RECORD_CFI].count != 0;
}

const struct table_format us_stack_cfi_format = {
    .open = open_table, .find = find, .each_row = each_row};
