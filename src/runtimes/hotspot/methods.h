/* Java methods: their names, files and lines. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_METHODS_H
#define UNSPOOL_RUNTIMES_HOTSPOT_METHODS_H

#include "runtimes/hotspot/jvm.h"

/* What tells a method from another that is later loaded at its address. */
struct method_identity {
    uint64_t const_method, pool;
    uint64_t name, class_name; /* The addresses of Symbols. */
    uint64_t class_name_hash;
};

struct method {
    struct lifetime lifetime;
    struct method *previous; /* What lay at its address before, or NULL. */
    struct method_identity identity;
    bool is_permanent; /* Its class cannot be unloaded. */
    const char *name;  /* As jstack has it: "java.lang.Thread.run". */
    const char *file;  /* "java/lang/Thread.java", or NULL. */
    uint64_t bytecode;
    uint32_t bytecode_size; /* 0 if it is native. */
    struct bytes lines;     /* Compressed. */
};

/*
 * The method whose `Method` lay at this address at the stack's instant. If none surely did, it sets
 * `may_be_stale` and gives the latest, or NULL.
 */
const struct method *us_jvm_method(struct jvm *jvm, uint64_t address, bool *may_be_stale);

/* The line of a bytecode index, or 0. */
uint32_t us_jvm_line(const struct jvm *jvm, const struct method *method, uint32_t bci);

#endif
