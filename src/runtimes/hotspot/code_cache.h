/* The blobs of a JVM's code cache: compiled methods, the interpreter and stubs. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_CODE_CACHE_H
#define UNSPOOL_RUNTIMES_HOTSPOT_CODE_CACHE_H

#include "runtimes/hotspot/jvm.h"

enum blob_kind {
    BLOB_STUBS,
    BLOB_COMPILED, /* An nmethod, from C1, C2 or JVMCI. */
    BLOB_WRAPPER,  /* An nmethod that calls a native method, or links a method handle. */
    BLOB_INTERPRETER,
    BLOB_ADAPTERS,     /* Between the interpreter's way of calling and compiled code's. */
    BLOB_FRAMELESS,    /* Small stubs, which come and go within the blob. */
    BLOB_DEOPTIMIZER,  /* Replaces its caller's frame with interpreted ones. */
    BLOB_UNWINDER,     /* Takes an exception to a caller, whose pc it keeps in rdx. */
    BLOB_CONTINUATION, /* Brings a virtual thread's frames back from the heap. */
};

/* A place in a compiled method that has debug info. */
struct debug_point {
    uint64_t offset; /* In the code. */
    uint32_t scope;  /* An offset in the scopes. */
};

/* A copy, which still serves earlier samples once the JVM has freed the original. */
struct blob {
    struct lifetime lifetime;
    uint64_t start, size, name_address, compile_id; /* Together, they tell it from any other. */
    enum blob_kind kind;
    const char *name;
    uint64_t code_start;
    struct bytes code;
    uint32_t frame_size;          /* In bytes, with the return address. 0 if it has no one size. */
    const struct stub *stub_list; /* Those in it that have names of their own. */
    bool has_listed_stubs;

    /* The rest is for nmethods. Offsets are in the code. */
    uint64_t method;
    uint64_t entry, frame_complete, stubs;
    uint64_t osr_entry; /* Only with `is_osr`. */
    bool is_osr;        /* The interpreter jumps into it, in the middle of a loop. */
    uint64_t deopt_handlers[2];
    int32_t original_pc_slot; /* Where a deoptimized frame keeps its pc, from its sp. */
    struct bytes scopes, metadata;
    const struct debug_point *points; /* Sorted. */
    size_t point_count;
};

static inline bool is_nmethod(const struct blob *blob)
{
    return blob->kind == BLOB_COMPILED || blob->kind == BLOB_WRAPPER;
}

/* The blob that held this address at the stack's instant; if none surely did, the likeliest. */
struct blob *us_jvm_blob(struct jvm *jvm, uint64_t address);

/* Whether the blob was surely there at that instant. This may read its header again. */
bool us_jvm_was_blob_there(struct jvm *jvm, struct blob *blob);

/* The name of the stub at this address, or else its blob's. */
const char *us_jvm_stub_name(struct jvm *jvm, struct blob *blob, uint64_t address);

#endif
