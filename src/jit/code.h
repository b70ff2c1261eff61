/* Making ranges of generated code from their descriptions, and naming addresses in them. */
#ifndef UNSPOOL_JIT_CODE_H
#define UNSPOOL_JIT_CODE_H

#include "unwind/generated.h"
#include "unwind/space.h"

/* Copies all that it is given. The result has one holder. An unreadable `eh_frame` is left out. */
struct generated_code *us_code_new(const unspool_code *description, struct bytes instructions,
                                   uint8_t address_size, unspool_error *error);

/* The same, for a range of which only the name is known. */
struct generated_code *us_code_named(uint64_t start, struct bytes name);

/* Its `function` is never NULL. */
unspool_code_line us_code_source(const struct generated_code *code, uint64_t link_address);

struct jit_name_room {
    char text[4096];
};

/*
 * Runtimes write readable names, but JVMTI agents write Java's descriptors. Returns `name`, or its
 * demangled form as a string in `room`.
 */
struct bytes us_readable_jit_name(struct bytes name, struct jit_name_room *room);

#endif
