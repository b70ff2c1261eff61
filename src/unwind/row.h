/* How to leave a frame. Every table format and every analysis gives this one kind of row. */
#ifndef UNSPOOL_UNWIND_ROW_H
#define UNSPOOL_UNWIND_ROW_H

#include <unspool/unwind.h>

#include "base/cursor.h"

enum {
    ROW_REGISTERS = 33, /* The general registers and the pc. Rules for others are dropped. */
};

enum rule_kind {
    RULE_UNCHANGED,
    RULE_UNDEFINED,
    RULE_AT_CFA,        /* Saved at CFA + offset. */
    RULE_IS_CFA,        /* CFA + offset. */
    RULE_IS_REGISTER,   /* base + offset. */
    RULE_AT_REGISTER,   /* Saved at base + offset. */
    RULE_AT_EXPRESSION, /* The expression lies at `offset` in the row's `expressions`. */
    RULE_IS_EXPRESSION,
};

/* Where the caller's value of a register is. Packed, as hundreds lie on a handler's stack. */
struct __attribute__((packed)) rule {
    uint8_t kind;
    uint8_t base;
    int32_t offset;
};

/* How to find the callers of a function that moves to another stack. */
enum crossing {
    CROSSING_NONE,
    CROSSING_BY_FRAME_POINTER,
    CROSSING_OF_CALLBACK,  /* The same, to C. The Go code that called C is on this very stack. */
    CROSSING_BY_GOROUTINE, /* Which has saved all its state. */
    CROSSING_BY_DEPTH,     /* In the goroutine's stack, which may have moved since. */
    /* Before Go 1.21, the functions that switch have no frame on x86-64. */
    CROSSING_FRAMELESS_BY_DEPTH,
    CROSSING_FRAMELESS_BY_SAVED_SP,
};

struct row {
    uint64_t start, end;     /* The link-time addresses at which it holds. */
    uint64_t function_start; /* As the table has it. */
    uint64_t function_end;   /* 0 unless the table has it. */
    struct bytes expressions;
    struct rule cfa;
    struct rule registers[ROW_REGISTERS]; /* An unchanged sp stands for the CFA. */
    uint8_t return_column;
    uint8_t method;               /* An unspool_method. */
    uint8_t end_of_walk;          /* An unspool_end, if there is no caller to find. */
    uint8_t crossing;             /* An enum crossing, if the walk would end with "other stack". */
    bool is_rough;                /* What the instructions show is to be preferred. */
    bool holds_only_at_calls;     /* So it is rough for a pc, which may be in an epilogue. */
    bool is_signal_frame;         /* The caller was interrupted: its address is a pc. */
    bool has_left_stack;          /* The function has loaded another stack's sp, as for a fiber. */
    bool follows_clone;           /* The frame is a root if register 0, the result, is zero. */
    bool has_signed_pointers;     /* The saved sp and fp may be signed, as a return address may. */
    bool has_postfix_expressions; /* They are a symbol file's text, and not DWARF's. */
};

static inline struct rule rule_at_cfa(int32_t offset)
{
    return (struct rule){RULE_AT_CFA, 0, offset};
}

static inline struct rule rule_is_register(unsigned base, int32_t offset)
{
    return (struct rule){RULE_IS_REGISTER, (uint8_t)base, offset};
}

static inline struct rule rule_at_register(unsigned base, int32_t offset)
{
    return (struct rule){RULE_AT_REGISTER, (uint8_t)base, offset};
}

static inline bool rule_is_in_memory(struct rule rule)
{
    return rule.kind == RULE_AT_CFA || rule.kind == RULE_AT_REGISTER ||
           rule.kind == RULE_AT_EXPRESSION;
}

/* Why no walk goes past this row, or UNSPOOL_END_NONE. */
static inline unspool_end row_end_of_walk(const struct row *row)
{
    if (row->end_of_walk)
        return row->end_of_walk;
    bool is_root = row->registers[row->return_column].kind == RULE_UNDEFINED;
    return is_root ? UNSPOOL_END_ROOT : UNSPOOL_END_NONE;
}

/* Receives rows in turn. Returns false to stop. */
typedef bool row_fn(void *context, const struct row *row);

#endif
