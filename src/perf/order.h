/*
 * Puts records in time order. Each processor's records are stored in runs, one run each a round, so
 * a record may be older than any of the round before it, but not of the one before that.
 */
#ifndef UNSPOOL_PERF_ORDER_H
#define UNSPOOL_PERF_ORDER_H

#include "base/vec.h"
#include "perf/stream.h"

/* A zeroed one is empty. */
struct order {
    VEC(struct queued_record) queue;
    size_t next, released;  /* The records between these are sorted, and ready to be taken. */
    size_t first_in_memory; /* Earlier records have released their blocks, if they could. */
    size_t held_size;       /* Of the blocks that the queue holds. */
    uint64_t newest_time;
    uint64_t promised_time; /* Nothing that comes after the next round is older than this. */
    uint64_t last_time;     /* Of the record that was taken last. */
    uint64_t late_count;
    struct block *lent, *reread; /* These hold the record that was taken last. */
};

/* Both return false if memory ran out. Call them only while no record is ready to be taken. */
bool us_order_add(struct order *order, const struct stored_record *stored, uint64_t time,
                  struct stream *source);
bool us_order_end_round(struct order *order, uint64_t promised_time);

static inline bool order_has_next(const struct order *order)
{
    return order->next < order->released;
}

/* The record lasts until the next call. Returns false if it could not be read again. */
bool us_order_next(struct order *order, struct stored_record *stored, unspool_error *error);

/* Adds a copy of each record that is still queued. Only for a pipe, whose queue is in memory. */
void us_order_add_waiting(const struct order *order, struct text *out);

void us_order_free(struct order *order);

#endif
