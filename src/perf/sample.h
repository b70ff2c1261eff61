/* One sample, as the kernel took it. */
#ifndef UNSPOOL_PERF_SAMPLE_H
#define UNSPOOL_PERF_SAMPLE_H

#include <unspool/unwind.h>

#include "perf/block.h"
#include "perf/events.h"

struct raw_sample {
    const struct event *event;
    /* The event that took the sample. It differs only in a group that reads its counters. */
    const struct event *leader;
    uint64_t time, period, ip;
    int32_t pid, tid; /* -1 if unknown. */
    uint32_t cpu;
    uint8_t mode;         /* MISC_MODE_KERNEL and the like. */
    uint8_t register_abi; /* REGISTERS_NONE in a kernel thread. */
    bool is_precise;      /* The processor itself recorded the ip. */
    bool stack_is_full;   /* The copy stopped for want of room, not at an unmapped page. */

    struct block *block; /* Holds all the bytes below. It is released after the walk. */
    struct bytes counters;
    struct bytes chain;   /* 64-bit addresses and context markers, leaf first. */
    struct bytes payload; /* A tracepoint's. */
    struct bytes labels;  /* Of the chain's user frames, in a file of ours. See labels.h. */
    struct bytes branches;
    struct bytes registers;
    struct bytes stack;
    size_t stack_room;                 /* What the record has for it, used or not. */
    uint32_t first_piece, piece_count; /* In place of `stack`: some of its batch's pieces. */
};

/* Returns false if the record is too short for its event's layout. */
bool us_parse_sample(const struct event *event, const struct record *record,
                     struct raw_sample *sample);

/* Takes the next of a sample's `counters`. */
void us_read_counter(const struct event *event, struct cursor *counters, uint64_t *id,
                     uint64_t *value);

/* The part of its chain that is the user's, with no marker. */
struct bytes us_user_chain(const struct raw_sample *sample);

/* Gives the user registers by DWARF number, and the architecture that the thread was running. */
unspool_arch us_sample_registers(const struct raw_sample *sample, unspool_arch machine,
                                 unspool_registers *registers);

#endif
