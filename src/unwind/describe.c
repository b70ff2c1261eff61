/* Rules, methods and ends in words. docs/unwinding.md explains the notation. */
#include <inttypes.h>

#include "base/text.h"
#include "object/breakpad/breakpad.h"
#include "unwind/arch/arch.h"
#include "unwind/expression.h"
#include "unwind/lookup.h"
#include "unwind/tables/breakpad/postfix.h"

const char *unspool_method_name(unspool_method method)
{
    static const char *const names[] = {
        [UNSPOOL_METHOD_REGISTERS] = "registers",
        [UNSPOOL_METHOD_EH_FRAME] = "eh_frame",
        [UNSPOOL_METHOD_DEBUG_FRAME] = "debug_frame",
        [UNSPOOL_METHOD_SFRAME] = "sframe",
        [UNSPOOL_METHOD_ARM_EXIDX] = "exidx",
        [UNSPOOL_METHOD_GO_TABLE] = "gopclntab",
        [UNSPOOL_METHOD_CALLBACK] = "callback",
        [UNSPOOL_METHOD_SIGNAL_CONTEXT] = "signal context",
        [UNSPOOL_METHOD_INSTRUCTIONS] = "instructions",
        [UNSPOOL_METHOD_FRAME_POINTER] = "frame pointer",
        [UNSPOOL_METHOD_JOINED] = "joined",
        [UNSPOOL_METHOD_COMPACT_UNWIND] = "compact unwind",
        [UNSPOOL_METHOD_PDATA] = "pdata",
        [UNSPOOL_METHOD_FRAME_DATA] = "frame data",
        [UNSPOOL_METHOD_AFTER_SKID] = "after skid",
        [UNSPOOL_METHOD_LINK_REGISTER] = "link register",
        [UNSPOOL_METHOD_RUNTIME] = "runtime",
        [UNSPOOL_METHOD_RUNTIME_UNSURE] = "runtime, may be stale",
        [UNSPOOL_METHOD_SCAN] = "scan",
        [UNSPOOL_METHOD_AFTER_SCAN] = "after scan",
        [UNSPOOL_METHOD_BREAKPAD] = "breakpad",
        [UNSPOOL_METHOD_BREAKPAD_UNSURE] = "breakpad, unsure",
    };
    return (size_t)method < COUNT_OF(names) ? names[method] : "unknown";
}

const char *unspool_end_name(unspool_end end)
{
    static const char *const names[] = {
        [UNSPOOL_END_NONE] = "none",
        [UNSPOOL_END_ROOT] = "root",
        [UNSPOOL_END_STACK_COPY] = "stack copy ran out",
        [UNSPOOL_END_NO_RULE] = "no rule",
        [UNSPOOL_END_BAD_DATA] = "bad data",
        [UNSPOOL_END_NO_PROGRESS] = "no progress",
        [UNSPOOL_END_DEPTH_LIMIT] = "depth limit",
        [UNSPOOL_END_OTHER_STACK] = "other stack",
        [UNSPOOL_END_UNAVAILABLE] = "unavailable",
        [UNSPOOL_END_NO_USER_STACK] = "no user stack",
        [UNSPOOL_END_SKID] = "skid",
        [UNSPOOL_END_ROOT_AFTER_SCAN] = "root, after scan",
    };
    return (size_t)end < COUNT_OF(names) ? names[end] : "unknown";
}

struct describer {
    const struct object *binary;
    const struct arch *arch; /* May be NULL. */
    struct text text;
    unspool_rule_fn *visit;
    void *context;
};

static const char *name_of_register(const struct describer *describer, unsigned number)
{
    return describer->arch && number < ROW_REGISTERS ? describer->arch->register_names[number]
                                                     : NULL;
}

static void add_register(struct describer *describer, unsigned number, int64_t offset)
{
    const char *name = name_of_register(describer, number);
    if (name)
        text_add_string(&describer->text, name);
    else
        us_text_format(&describer->text, "r%u", number);
    if (offset)
        us_text_format(&describer->text, "%+" PRId64, offset);
}

/* Spells out the usual ones, a register with a load and an addition. Others are shown as bytes. */
static void add_expression(struct describer *describer, const struct row *row, struct rule rule)
{
    struct text *text = &describer->text;
    struct cursor cursor = cursor_at(row->expressions, (uint32_t)rule.offset);
#if UNSPOOL_WITH_BREAKPAD
    if (row->has_postfix_expressions) {
        struct cursor line = us_next_line(&cursor), words = us_take_postfix(&line);
        us_text_format(text, "expr(%.*s)", (int)cursor_left(&words), (const char *)words.at);
        return;
    }
#endif
    struct bytes program = cursor_bytes(&cursor, cursor_uleb(&cursor));

    cursor = cursor_over(program);
    unsigned base = cursor_u8(&cursor) - (unsigned)DW_OP_breg0;
    int64_t offset = cursor_sleb(&cursor);
    bool loads = cursor_left(&cursor);
    bool is_usual = base < 32 && (!loads || cursor_u8(&cursor) == DW_OP_deref);
    uint64_t addend = 0;
    if (is_usual && cursor_left(&cursor)) {
        is_usual = cursor_u8(&cursor) == DW_OP_plus_uconst;
        addend = cursor_uleb(&cursor);
    }

    text_add_string(text, "expr(");
    if (is_usual && !cursor.failed && !cursor_left(&cursor)) {
        text_add_string(text, loads ? "[" : "");
        add_register(describer, base, offset);
        text_add_string(text, loads ? "]" : "");
        if (addend)
            us_text_format(text, "+%" PRIu64, addend);
    } else {
        us_text_add_hex_bytes(text, program);
    }
    text_add_char(text, ')');
}

static void add_rule(struct describer *describer, const struct row *row, struct rule rule)
{
    struct text *text = &describer->text;
    text_add_string(text, rule_is_in_memory(rule) ? "=[" : "=");
    if (rule.kind == RULE_AT_CFA || rule.kind == RULE_IS_CFA)
        us_text_format(text, "cfa%+" PRId32, rule.offset);
    else if (rule.kind == RULE_AT_REGISTER || rule.kind == RULE_IS_REGISTER)
        add_register(describer, rule.base, rule.offset);
    else if (rule.kind == RULE_AT_EXPRESSION || rule.kind == RULE_IS_EXPRESSION)
        add_expression(describer, row, rule);
    else
        text_add_string(text, "undefined");
    text_add_string(text, rule_is_in_memory(rule) ? "]" : "");
}

static void add_row(struct describer *describer, const struct row *row)
{
    struct text *text = &describer->text;
    if (row->end_of_walk) {
        us_text_format(text, "end: %s", unspool_end_name(row->end_of_walk));
        return;
    }
    text_add_string(text, "cfa");
    add_rule(describer, row, row->cfa);
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (row->registers[number].kind == RULE_UNCHANGED)
            continue;
        text_add_char(text, ' ');
        if (number == row->return_column)
            text_add_string(text, "ra");
        else
            add_register(describer, number, 0);
        add_rule(describer, row, row->registers[number]);
    }
    if (row->follows_clone)
        text_add_string(text, " clone");
    if (row->is_signal_frame)
        text_add_string(text, " signal");
}

static bool describe(void *context, const struct row *row)
{
    struct describer *describer = context;
    describer->text.size = 0;
    add_row(describer, row);
    unspool_rule rule = {row->start, row->end, us_text_string(&describer->text), row->method};
    if (!describer->text.failed)
        return describer->visit(describer->context, &rule);
    us_object_lacks_memory(describer->binary, "the text of its rules");
    return false;
}

bool unspool_rule_at(unspool_module *module, uint64_t link_address, unspool_rule_fn *visit,
                     void *context)
{
    struct lookup_room room;
    struct row row;
    if (us_find_row(module, link_address, UNSPOOL_ADDRESS_PC, &room, &row) != LOOKUP_FOUND)
        return false;
    struct describer describer = {
        module->binary, us_arch(module->binary->arch), {0}, visit, context};
    describe(&describer, &row);
    us_text_free(&describer.text);
    return true;
}

void unspool_rules_each(unspool_module *module, unspool_rule_fn *visit, void *context)
{
    struct describer describer = {
        module->binary, us_arch(module->binary->arch), {0}, visit, context};
    us_each_row(module, describe, &describer);
    us_text_free(&describer.text);
}
