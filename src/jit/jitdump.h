/* jit-PID.dump, as Linux's tools/perf/Documentation/jitdump-specification.txt defines it. */
#ifndef UNSPOOL_JIT_JITDUMP_H
#define UNSPOOL_JIT_JITDUMP_H

#include "base/map.h"
#include "jit/jit_file.h"

/* A zeroed one is at its start, once it is given its file. */
struct jitdump {
    struct jit_file file;
    bool is_refused;
    bool has_processor_clock; /* So its header says. */
    uint8_t address_size;
    bool is_from_v8;
    struct map by_index;      /* The code that a move may name. The changes hold it. */
    struct map waiting_lines; /* Records by the address of their code, which is yet to come. */
    struct text waiting_table;
};

/* Appends its new records, in the file's order. Returns false if memory ran out. */
bool us_read_jitdump(struct jitdump *dump, bool is_finished, struct jit_changes *changes);

void us_free_jitdump(struct jitdump *dump);

#endif
