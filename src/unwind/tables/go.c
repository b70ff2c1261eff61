/* Rules from Go's own table, which unlike .debug_frame knows where stacks begin and switch. */
#include "object/go.h"

#include "unwind/arch/arch.h"
#include "unwind/tables/table.h"

enum {
    SMALLEST_AARCH64_FRAME = 16,
};

struct go_rules {
    struct go_table table;
    const struct arch *arch;
};

static bool is_named(const struct go_function *function, const char *name)
{
    return strcmp(function->name, name) == 0;
}

/* A signal handler makes it look as if the interrupted code had called these. */
static void undo_injected_call(const struct arch *arch, struct row *row)
{
    row->is_signal_frame = true;
    if (!arch_has_link_register(arch))
        return;
    struct rule link = row->registers[arch->return_column];
    row->registers[arch->pc] = link.kind ? link : rule_is_register(arch->return_column, 0);
    row->registers[arch->return_column] = rule_at_cfa(0);
    row->registers[arch->sp] = (struct rule){RULE_IS_CFA, 0, arch->word_size == 8 ? 16 : 4};
    row->return_column = arch->pc;
}

/* These move sp, to align it or to make room, and then call C on the same stack. */
static bool calls_c_in_place(const struct go_function *function)
{
    return is_named(function, "runtime.callCgoSigaction") ||
           is_named(function, "runtime.callCgoMmap") ||
           is_named(function, "runtime.callCgoMunmap") ||
           is_named(function, "runtime.asmcgocall_no_g");
}

static enum crossing crossing_of(const struct go_function *function, bool has_frame)
{
    if (is_named(function, "runtime.asmcgocall"))
        return has_frame ? CROSSING_BY_DEPTH : CROSSING_FRAMELESS_BY_DEPTH;
    if (is_named(function, "runtime.systemstack") && !has_frame)
        return CROSSING_FRAMELESS_BY_SAVED_SP;
    if (is_named(function, "runtime.cgocallback"))
        return CROSSING_OF_CALLBACK;
    if (has_frame && calls_c_in_place(function))
        return CROSSING_BY_FRAME_POINTER;

    /* These leave fp at their frame on the stack that they came from. */
    static const char *const keepers[] = {"runtime.systemstack", "runtime.nanotime1",
                                          "runtime.walltime", "time.now"};
    for (size_t i = 0; i < COUNT_OF(keepers); i++) {
        if (is_named(function, keepers[i]))
            return CROSSING_BY_FRAME_POINTER;
    }
    return is_named(function, "runtime.morestack") ? CROSSING_BY_GOROUTINE : CROSSING_NONE;
}

static bool make_row(const struct go_rules *rules, const struct go_function *function,
                     uint64_t link_address, struct row *row)
{
    const struct arch *arch = rules->arch;
    struct go_value frame;
    if (!us_go_value_at(&rules->table, function, function->sp_values, link_address, &frame) ||
        frame.value < 0 || frame.value > INT32_MAX / 2)
        return false;
    /* On aarch64 the table counts that room as part of the frame, whose lr does not move. */
    if (arch_has_link_register(arch) && calls_c_in_place(function))
        frame.value = MIN(frame.value, SMALLEST_AARCH64_FRAME);
    *row = (struct row){frame.start,
                        frame.end,
                        function->start,
                        .cfa = rule_is_register(arch->sp, frame.value),
                        .return_column = arch->return_column,
                        .method = UNSPOOL_METHOD_GO_TABLE};
    if (!arch_has_link_register(arch)) {
        row->cfa.offset += arch->word_size;
        row->registers[arch->pc] = rule_at_cfa(-arch->word_size);
    } else if (frame.value) {
        row->registers[arch->return_column] = rule_at_cfa(-frame.value);
    }

    /* 64-bit code saves fp just below the return address, which on aarch64 is below sp. */
    if (arch->word_size == 8 && frame.value)
        row->registers[arch->fp] = rule_at_cfa(row->registers[arch->return_column].offset - 8);

    /* C calls this one, and it lays out its frame as C would. */
    row->is_rough = is_named(function, "crosscall2");
    row->crossing = (uint8_t)crossing_of(function, frame.value);
    /* Go's own tracebacks stop at its signal handler, but the kernel's frame lies above that. */
    if (function->is_outermost && !is_named(function, "runtime.sigtramp"))
        row->end_of_walk = UNSPOOL_END_ROOT;
    else if (function->switches_stacks || row->crossing)
        row->end_of_walk = UNSPOOL_END_OTHER_STACK;
    else if (is_named(function, "runtime.asyncPreempt") || is_named(function, "runtime.sigpanic") ||
             is_named(function, "runtime.sigpanic0"))
        undo_injected_call(arch, row);
    return true;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct go_rules *rules = opened;
    struct go_function function;
    bool is_found = us_go_function_at(&rules->table, link_address, &function) &&
                    make_row(rules, &function, link_address, row);
    return is_found ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct go_rules *rules = opened;
    for (uint64_t i = 0; i < rules->table.function_count; i++) {
        struct go_function function;
        struct row row;
        if (!us_go_function(&rules->table, i, &function))
            continue;
        for (uint64_t at = function.start;
             at < function.end && make_row(rules, &function, at, &row); at = row.end) {
            if (!visit(context, &row))
                return false;
        }
    }
    return true;
}

static bool open_table(unspool_module *module, void *table)
{
    _Static_assert(sizeof(struct go_rules) <= sizeof(struct table_room), "it must fit");
    struct go_rules *rules = table;
    rules->arch = us_arch(module->binary->arch);
    return rules->arch && us_go_table_open(module->binary, &rules->table);
}

const struct table_format us_go_format = {.open = open_table, .find = find, .each_row = each_row};
