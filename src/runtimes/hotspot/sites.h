/* A site is one address in a JVM's code, with all that a frame there needs. Sites are cached. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_SITES_H
#define UNSPOOL_RUNTIMES_HOTSPOT_SITES_H

#include "runtimes/hotspot/exits.h"
#include "runtimes/hotspot/scopes.h"

struct site {
    struct blob *blob;
    struct frame_exit exit;
    /* A stub has one scope, with no file. There are none if their class has gone. */
    const struct scope *scopes;
    uint8_t scope_count;
    uint8_t phase;         /* An enum interpreter_phase, in the interpreter. */
    bool is_estimate;      /* As in struct scopes. */
    bool has_debug_point;  /* Every call to Java code has one, in a compiled method. */
    bool follows_call;     /* So it may be a return address. */
    bool is_deopt_handler; /* The JVM makes a frame return there, to deoptimize it. */
    bool is_provisional;   /* Its names are in doubt, which another sample may settle. */
};

/* NULL if the address lies in no code that can be read. */
const struct site *us_jvm_site(struct jvm *jvm, uint64_t address, unspool_address_kind kind);

#endif
