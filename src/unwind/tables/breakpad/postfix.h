/* The expressions of STACK CFI records, such as ".cfa -8 + ^". */
#ifndef UNSPOOL_UNWIND_TABLES_BREAKPAD_POSTFIX_H
#define UNSPOOL_UNWIND_TABLES_BREAKPAD_POSTFIX_H

#include "unwind/evaluate.h"

/* What a name may stand for, beside a register's number and REGISTER_UNKNOWN. */
enum {
    NAME_OF_CFA = ROW_REGISTERS,
    NAME_OF_RETURN_ADDRESS,
};

unsigned us_number_of_name(const struct arch *arch, struct bytes name);

/* The expression that comes next: all up to the next rule, or to the end of the line. */
struct cursor us_take_postfix(struct cursor *rules);

/* Returns false if the expression is neither simple nor valid. Others lie in `row->expressions`. */
bool us_rule_of_postfix(const struct arch *arch, const struct row *row, struct cursor expression,
                        struct rule *rule);

/* us_evaluate_expression(), for one of these. */
enum evaluation us_evaluate_postfix(const struct frame_view *frame, struct cursor rules,
                                    const uint64_t *cfa, uint64_t *result);

#endif
