/* The objects that a runtime lists for debuggers, as in "JIT Declarations" of GDB's manual. */
#ifndef UNSPOOL_JIT_GDB_INTERFACE_H
#define UNSPOOL_JIT_GDB_INTERFACE_H

#include "base/error.h"
#include "unwind/space.h"

struct gdb_reader {
    unspool_read_fn *read;
    void *read_context;
    struct warner warner;
    uint64_t bytes_left; /* Of all that may be copied. */
    bool prepares_modules;
    bool has_warned; /* Erlang lists hundreds of objects, all in a format of its own. */
};

/*
 * Adds the objects of each runtime among the space's modules, as code. One that cannot be read is
 * left out. Returns false if memory ran out.
 */
bool us_add_gdb_objects(struct gdb_reader *reader, unspool_space *space);

#endif
