/* Nearly all are a base, an offset and a load, which a rule holds. Others are run as DWARF's. */
#include "unwind/tables/breakpad/postfix.h"

#include "base/words.h"
#include "object/breakpad/breakpad.h"
#include "unwind/expression.h"

enum {
    LONGEST_TRANSLATION = 127, /* So that one byte holds its length. */
};

unsigned us_number_of_name(const struct arch *arch, struct bytes name)
{
    /* x86's registers have a '$' before them. On arm64, dump_syms gives those of PE files a '.'. */
    if (name.size && (name.data[0] == '$' || name.data[0] == '.'))
        name = bytes_slice(name, 1, name.size - 1);
    for (unsigned number = 0; number < ROW_REGISTERS && arch->register_names[number]; number++) {
        if (bytes_equal(name, bytes_of_string(arch->register_names[number])))
            return number;
    }
    struct cursor word = cursor_over(name);
    return us_skip_word(&word, "cfa")  ? NAME_OF_CFA
           : us_skip_word(&word, "ra") ? NAME_OF_RETURN_ADDRESS
           : us_skip_word(&word, "fp") ? arch->fp
           : us_skip_word(&word, "lr") ? arch->return_column
                                       : REGISTER_UNKNOWN;
}

struct cursor us_take_postfix(struct cursor *rules)
{
    cursor_skip_blanks(rules);
    struct cursor ahead = *rules;
    size_t size = 0;
    for (struct bytes word; (word = cursor_word(&ahead)).size && word.data[word.size - 1] != ':';)
        size = cursor_left(rules) - cursor_left(&ahead);
    return cursor_take(rules, size);
}

struct translation {
    uint8_t code[1 + LONGEST_TRANSLATION];
    size_t size;
    unsigned depth; /* Of the operands so far. The CFA lies below them. */
    bool failed;
};

static void emit(struct translation *out, const void *code, size_t size, unsigned operands)
{
    out->failed |= out->depth < operands || out->size + size > LONGEST_TRANSLATION;
    if (out->failed)
        return;
    memcpy(out->code + 1 + out->size, code, size);
    out->size += size;
    out->depth = out->depth - operands + 1;
}

static void translate_word(const struct arch *arch, struct bytes word, struct translation *out)
{
    static const char operators[] = "+-*/%";
    static const uint8_t opcodes[] = {DW_OP_plus, DW_OP_minus, DW_OP_mul, DW_OP_div, DW_OP_mod};
    int sign = word.size == 1 ? word.data[0] : ' ';
    const char *found = strchr(operators, sign);
    unsigned name = us_number_of_name(arch, word);
    if (found) {
        emit(out, &opcodes[found - operators], 1, 2);
    } else if (sign == '^') {
        emit(out, (uint8_t[]){DW_OP_deref}, 1, 1);
    } else if (sign == '@') { /* Rounds down to a power of two. */
        emit(out, (uint8_t[]){DW_OP_neg, DW_OP_and}, 2, 2);
    } else if (name == NAME_OF_CFA) {
        emit(out, (uint8_t[]){DW_OP_pick, (uint8_t)out->depth}, 2, 0);
    } else if (name < ROW_REGISTERS) {
        emit(out, (uint8_t[]){DW_OP_bregx, (uint8_t)name, 0}, 3, 0);
    } else {
        struct cursor digits = cursor_over(word);
        int64_t number = us_read_integer(&digits);
        uint8_t code[1 + sizeof number] = {DW_OP_const8s};
        memcpy(code + 1, &number, sizeof number);
        out->failed |= digits.failed;
        emit(out, code, sizeof code, 0);
    }
}

static bool translate(const struct arch *arch, struct cursor expression, struct translation *out)
{
    *out = (struct translation){0};
    for (struct bytes word; !out->failed && (word = cursor_word(&expression)).size;)
        translate_word(arch, word, out);
    out->code[0] = (uint8_t)out->size;
    return !out->failed && out->depth == 1;
}

static bool read_simple_rule(const struct arch *arch, struct cursor expression, struct rule *rule)
{
    unsigned base = us_number_of_name(arch, cursor_word(&expression));
    struct cursor sum = expression;
    int64_t offset = us_read_integer(&sum);
    if (us_skip_word(&sum, "-"))
        offset = -offset;
    else if (!us_skip_word(&sum, "+"))
        cursor_fail(&sum);
    if (sum.failed)
        offset = 0;
    else
        expression = sum;
    bool loads = us_skip_word(&expression, "^");
    if (cursor_left(&expression) || base > NAME_OF_CFA || offset != (int32_t)offset)
        return false;
    if (base == NAME_OF_CFA)
        *rule = (struct rule){loads ? RULE_AT_CFA : RULE_IS_CFA, 0, (int32_t)offset};
    else
        *rule = (struct rule){loads ? RULE_AT_REGISTER : RULE_IS_REGISTER, (uint8_t)base,
                              (int32_t)offset};
    return true;
}

bool us_rule_of_postfix(const struct arch *arch, const struct row *row, struct cursor expression,
                        struct rule *rule)
{
    if (read_simple_rule(arch, expression, rule))
        return true;
    *rule = (struct rule){.kind = RULE_UNDEFINED};
    if (us_skip_word(&expression, ".undef"))
        return true;
    struct translation unused;
    size_t offset = cursor_offset(&expression, row->expressions);
    if (offset > INT32_MAX || !translate(arch, expression, &unused))
        return false;
    *rule = (struct rule){RULE_IS_EXPRESSION, 0, (int32_t)offset};
    return true;
}

enum evaluation us_evaluate_postfix(const struct frame_view *frame, struct cursor rules,
                                    const uint64_t *cfa, uint64_t *result)
{
    struct cursor line = us_next_line(&rules);
    struct translation translation;
    if (!translate(frame->arch, us_take_postfix(&line), &translation))
        return EVALUATION_DAMAGED;
    struct bytes code = {translation.code, 1 + translation.size};
    return us_evaluate_expression(frame, cursor_over(code), cfa, result);
}
