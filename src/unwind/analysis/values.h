/* Arithmetic on the tracker's values, for those who read them. */
#ifndef UNSPOOL_UNWIND_ANALYSIS_VALUES_H
#define UNSPOOL_UNWIND_ANALYSIS_VALUES_H

#include "unwind/analysis/tracker.h"

static const struct value unknown = {REGISTER_UNKNOWN, false, 0};

static inline struct value initial(unsigned number)
{
    return (struct value){(uint8_t)number, false, 0};
}

static inline bool is_same(struct value a, struct value b)
{
    return a.base == b.base && a.is_loaded == b.is_loaded && a.offset == b.offset;
}

static inline bool counts_from(struct value value, unsigned base)
{
    return value.base == base && !value.is_loaded;
}

static inline struct value plus(struct value value, int64_t offset)
{
    if (value.base == REGISTER_UNKNOWN || (value.is_loaded && offset) ||
        __builtin_add_overflow(value.offset, offset, &value.offset))
        return unknown;
    return value;
}

static inline bool counts_from_register(struct value value)
{
    return !value.is_loaded && value.base < ROW_REGISTERS;
}

static inline struct value value_of(const struct tracker *tracker, unsigned number)
{
    if (number < ROW_REGISTERS)
        return tracker->registers[number];
    return number == REGISTER_ZERO ? initial(REGISTER_ZERO) : unknown;
}

/* What lies at an address, by the path's stores or else as it was at the start. */
struct value us_tracker_load(const struct tracker *tracker, struct value address);

#endif
