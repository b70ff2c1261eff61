/* From saved registers and stack bytes to a call stack. examples/offline.c shows the whole path. */
#ifndef UNSPOOL_UNWIND_H
#define UNSPOOL_UNWIND_H

#include <unspool/module.h>

/* ---- Address spaces ---- */

/* Where a process has its code. Many threads may walk a space that is not being changed. */
typedef struct unspool_space unspool_space;

/* A range of executable memory, as a line of /proc/PID/maps gives it. */
typedef struct unspool_mapping {
    size_t size;
    uint64_t start; /* Run-time addresses; `end` is not included. */
    uint64_t end;
    uint64_t file_offset;   /* Of `start`, in the module's file. */
    unspool_module *module; /* NULL for code that has no file, or whose file is missing. */
    const void *tag;        /* Handed back in each frame that lies here. */
} unspool_mapping;

/* Returns NULL on failure. */
UNSPOOL_API unspool_space *unspool_space_new(unspool_error *error);

/* An independent copy, made in constant time. Thread-safe while nobody changes `space`. */
UNSPOOL_API unspool_space *unspool_space_copy(const unspool_space *space, unspool_error *error);

UNSPOOL_API void unspool_space_free(unspool_space *space);

/*
 * Adds a mapping in place of whatever it overlaps, as mmap does, in O(log n). The space keeps the
 * module alive. On failure the space is unchanged.
 */
UNSPOOL_API bool unspool_space_map(unspool_space *space, const unspool_mapping *mapping,
                                   unspool_error *error);

/* Removes a range, as munmap does. No walker serves a cached rule for it afterwards. */
UNSPOOL_API bool unspool_space_unmap(unspool_space *space, uint64_t start, uint64_t end,
                                     unspool_error *error);

/*
 * The module at a run-time address, or NULL, and the link-time address that symbolizing needs. The
 * module stays the space's. Thread-safe and signal-safe while nobody changes the space.
 */
UNSPOOL_API unspool_module *unspool_space_find(const unspool_space *space, uint64_t runtime_address,
                                               uint64_t *link_address);

/*
 * Opens and indexes now all that a walk would open on first use. From then on, walks through this
 * module take no lock and allocate nothing. Thread-safe.
 */
UNSPOOL_API void unspool_module_prepare(unspool_module *module);

/* ---- What a walk starts from ---- */

/* Registers go by their DWARF numbers. These are the ones that most walks need. */
enum {
    UNSPOOL_X86_64_RBP = 6,
    UNSPOOL_X86_64_RSP = 7,
    UNSPOOL_X86_64_RIP = 16,
    UNSPOOL_AARCH64_FP = 29,
    UNSPOOL_AARCH64_LR = 30,
    UNSPOOL_AARCH64_SP = 31,
    UNSPOOL_AARCH64_PC = 32,
    UNSPOOL_AARCH64_VG = 46,
    UNSPOOL_X86_ESP = 4,
    UNSPOOL_X86_EBP = 5,
    UNSPOOL_X86_EIP = 8,
    UNSPOOL_ARM_SP = 13,
    UNSPOOL_ARM_LR = 14,
    UNSPOOL_ARM_PC = 15,
    UNSPOOL_REGISTER_COUNT = 48,
};

typedef struct unspool_registers {
    uint64_t known; /* Bit n says that value[n] holds a value. */
    uint64_t value[UNSPOOL_REGISTER_COUNT];
} unspool_registers;

/* Copies `size` bytes of the target's memory to `out`, or returns false. */
typedef bool unspool_read_fn(void *context, uint64_t runtime_address, void *out, size_t size);

/* One stopped thread. Nothing that it points to is copied, or kept after the walk. */
typedef struct unspool_snapshot {
    size_t size;
    unspool_arch arch;
    const unspool_space *space;
    const unspool_registers *registers; /* The pc and the stack pointer must be known. */
    const void *stack;                  /* A copy of the stack, from `stack_address` upward. */
    size_t stack_size;
    uint64_t stack_address;
    unspool_read_fn *read; /* Optional: asked for any memory outside the copy. */
    void *read_context;
    /*
     * The bits of a return address that are address, not pointer authentication. The default is
     * derived from the highest mapped address.
     */
    uint64_t address_mask;
} unspool_snapshot;

/* ---- What a walk gives ---- */

typedef enum unspool_address_kind {
    UNSPOOL_ADDRESS_PC,     /* The instruction that was about to run. */
    UNSPOOL_ADDRESS_RETURN, /* Just after a call: look it up at minus one. */
} unspool_address_kind;

/* How a frame was found. */
typedef enum unspool_method {
    UNSPOOL_METHOD_REGISTERS, /* The first frame. */
    UNSPOOL_METHOD_EH_FRAME,
    UNSPOOL_METHOD_DEBUG_FRAME,
    UNSPOOL_METHOD_SFRAME,
    UNSPOOL_METHOD_ARM_EXIDX,
    UNSPOOL_METHOD_GO_TABLE,
    UNSPOOL_METHOD_CALLBACK,       /* A JIT supplied the rule. */
    UNSPOOL_METHOD_SIGNAL_CONTEXT, /* Saved by the kernel, above a trampoline known by its bytes. */
    UNSPOOL_METHOD_INSTRUCTIONS,   /* No table: worked out by reading the function's code. */
    UNSPOOL_METHOD_FRAME_POINTER,  /* No table: a checked guess, which can skip a caller. */
    UNSPOOL_METHOD_JOINED,         /* Taken from other samples of the thread, which all agree. */
    UNSPOOL_METHOD_COMPACT_UNWIND, /* Mach-O's __unwind_info. */
    UNSPOOL_METHOD_PDATA,          /* PE's function table. */
    UNSPOOL_METHOD_FRAME_DATA,     /* A PDB's frame data or FPO records. */
    UNSPOOL_METHOD_AFTER_SKID, /* A guess, from registers taken later than their precise sample. */
    UNSPOOL_METHOD_LINK_REGISTER,  /* No binary: a guess that the function has not saved lr. */
    UNSPOOL_METHOD_RUNTIME,        /* A language's frame, from its runtime's own structures. */
    UNSPOOL_METHOD_RUNTIME_UNSURE, /* The same, but those may have changed or been half made. */
    UNSPOOL_METHOD_SCAN,       /* A guess: a word on the stack that looks like a return address. */
    UNSPOOL_METHOD_AFTER_SCAN, /* By a rule, but from such a guess. */
    UNSPOOL_METHOD_BREAKPAD,   /* A symbol file's STACK CFI or STACK WIN. */
    UNSPOOL_METHOD_BREAKPAD_UNSURE, /* The same, where only the missing code could confirm it. */
} unspool_method;

/* Why a walk ended. */
typedef enum unspool_end {
    UNSPOOL_END_NONE,        /* The walk has not ended. */
    UNSPOOL_END_ROOT,        /* The stack is whole. */
    UNSPOOL_END_STACK_COPY,  /* The copy of the stack ran out. */
    UNSPOOL_END_NO_RULE,     /* Nothing says how to leave the last frame. */
    UNSPOOL_END_BAD_DATA,    /* A table is damaged, or led to an address that is not code. */
    UNSPOOL_END_NO_PROGRESS, /* The next frame would not lie above this one. */
    UNSPOOL_END_DEPTH_LIMIT,
    UNSPOOL_END_OTHER_STACK,   /* The callers are on another stack, which cannot be read. */
    UNSPOOL_END_UNAVAILABLE,   /* The walk could not begin: no pc, sp, set-up or room. */
    UNSPOOL_END_NO_USER_STACK, /* Of a sample in the kernel: exec or exit has freed that stack. */
    UNSPOOL_END_SKID,          /* Of a precise sample: its registers are from too long after it. */
    UNSPOOL_END_ROOT_AFTER_SCAN, /* A root, but frames on the way may be missing or false. */
} unspool_end;

typedef struct unspool_frame {
    uint64_t address; /* Run-time. For callers, the return address itself. */
    uint64_t sp;
    const void *tag; /* The mapping's. */
    uint8_t kind;    /* An unspool_address_kind. */
    uint8_t method;  /* An unspool_method. */
    uint8_t reserved[6];
} unspool_frame;

/* Short lower-case names, such as "eh_frame" and "no rule". Static; thread-safe and signal-safe. */
UNSPOOL_API const char *unspool_method_name(unspool_method method);
UNSPOOL_API const char *unspool_end_name(unspool_end end);

/* ---- Walking ---- */

/* A cache of rules and the state of one walk. Give each thread its own; it serves any space. */
typedef struct unspool_walker unspool_walker;

typedef struct unspool_walker_options {
    size_t size;
    /* The most, rounded up to a power of two; 32 bytes each, touched as needed. Default 262144. */
    size_t cache_entries;
} unspool_walker_options;

typedef struct unspool_walker_stats {
    size_t size;
    uint64_t cache_hits; /* One hit or miss for each frame. */
    uint64_t cache_misses;
    uint64_t full_steps; /* Steps that needed the full evaluator. */
} unspool_walker_stats;

/* Returns NULL on failure. */
UNSPOOL_API unspool_walker *unspool_walker_new(const unspool_walker_options *options,
                                               unspool_error *error);

UNSPOOL_API void unspool_walker_free(unspool_walker *walker);

/*
 * Walks a whole stack, leaf first, and returns the number of frames. `capacity` is the depth limit.
 * Signal-safe if all the modules are prepared and the walker is not already in use.
 */
UNSPOOL_API size_t unspool_walk(unspool_walker *walker, const unspool_snapshot *snapshot,
                                unspool_frame *frames, size_t capacity, unspool_end *end);

/* Starts the same walk a step at a time. What `snapshot` points to must outlast the steps. */
UNSPOOL_API void unspool_walk_begin(unspool_walker *walker, const unspool_snapshot *snapshot);

/* Gives the next frame and returns UNSPOOL_END_NONE, or returns why there is none. */
UNSPOOL_API unspool_end unspool_walk_next(unspool_walker *walker, unspool_frame *frame);

/* Totals since the walker was made. The caller sets `stats->size`. */
UNSPOOL_API void unspool_walker_get_stats(const unspool_walker *walker,
                                          unspool_walker_stats *stats);

/* ---- Looking at rules ---- */

/* A rule in words, for people. It lasts only for the call. Later releases may add to the end. */
typedef struct unspool_rule {
    uint64_t start; /* Link-time addresses; `end` is not included. */
    uint64_t end;
    const char *text;
    unspool_method source;
} unspool_rule;

/* Returns false to stop. */
typedef bool unspool_rule_fn(void *context, const unspool_rule *rule);

/*
 * Reports the rule that a walk would use if it were interrupted at this link-time address. Returns
 * false if there is none. Thread-safe.
 */
UNSPOOL_API bool unspool_rule_at(unspool_module *module, uint64_t link_address,
                                 unspool_rule_fn *visit, void *context);

/* Reports every row of every unwind table. Damage goes to the module's warnings. Thread-safe. */
UNSPOOL_API void unspool_rules_each(unspool_module *module, unspool_rule_fn *visit, void *context);

#endif
