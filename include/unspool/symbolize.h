/* From an address in a module to its function, source line and inline chain. */
#ifndef UNSPOOL_SYMBOLIZE_H
#define UNSPOOL_SYMBOLIZE_H

#include <unspool/module.h>

/* Threads can share a symbolizer. The strings that it gives last until it is freed. */
typedef struct unspool_symbolizer unspool_symbolizer;

/*
 * Writes the readable form of `name` to `out`, with its final NUL, and returns true. On false the
 * raw name is used, with a warning if errno was set to ENOMEM. Called from any thread that
 * symbolizes. The names of Ada and Objective-C, which only their module tells from C's, are
 * demangled by the library after this has refused them.
 */
typedef bool unspool_demangle_fn(void *context, const char *name, char *out, size_t capacity);

typedef struct unspool_symbolizer_options {
    size_t size;
    unspool_demangle_fn *demangle; /* With NULL, names stay raw. */
    void *demangle_context;
    size_t jobs; /* Threads for a batch, at most 32. The default is one a processor, up to 8. */
} unspool_symbolizer_options;

/* What to find out. Only the data that the answer needs is read. */
enum {
    UNSPOOL_WANT_SYMBOL = 1 << 0,    /* The symbol table's entry. */
    UNSPOOL_WANT_LINES = 1 << 1,     /* Files, lines and columns. */
    UNSPOOL_WANT_FUNCTIONS = 1 << 2, /* Function names, and with them the inline chain. */
};

typedef enum unspool_miss {
    UNSPOOL_MISS_NONE,
    UNSPOOL_MISS_NOT_CODE,       /* The address is outside the module's code. */
    UNSPOOL_MISS_NO_DEBUG_INFO,  /* Nothing describes this address. */
    UNSPOOL_MISS_NO_FILE,        /* The module names a debug file that was not found. */
    UNSPOOL_MISS_WRONG_BUILD_ID, /* The debug file that was found belongs to another build. */
    UNSPOOL_MISS_DAMAGED,        /* The debug info for this address cannot be read. */
    UNSPOOL_MISS_NO_MEMORY,
} unspool_miss;

/* No inline chain is longer than this. */
enum {
    UNSPOOL_MAX_SOURCE_FRAMES = 256,
};

/* One level of an inline chain. What is unknown is NULL or 0. */
typedef struct unspool_source_frame {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t column;
    uint32_t discriminator;
    uint32_t reserved;
} unspool_source_frame;

typedef struct unspool_source_info {
    const char *symbol;      /* NULL if no symbol covers the address. */
    uint64_t symbol_address; /* Link-time. */
    /* Innermost first. All but the last are inlined; the last is the physical function. */
    const unspool_source_frame *frames;
    size_t frame_count;
    unspool_miss miss; /* Why something that was wanted is absent. */
    uint32_t reserved[5];
} unspool_source_info;

/* Reads nothing yet. Keeps the module alive. Returns NULL on failure. */
UNSPOOL_API unspool_symbolizer *unspool_symbolizer_new(unspool_module *module,
                                                       const unspool_symbolizer_options *options,
                                                       unspool_error *error);

UNSPOOL_API void unspool_symbolizer_free(unspool_symbolizer *symbolizer);

/*
 * Describes a link-time address; for a return address, pass it minus one. `info->frames` points
 * into the caller's `frames`. A chain longer than `capacity` loses its innermost levels.
 * Thread-safe.
 */
UNSPOOL_API void unspool_symbolize(unspool_symbolizer *symbolizer, uint64_t link_address,
                                   unsigned want, unspool_source_frame *frames, size_t capacity,
                                   unspool_source_info *info);

/*
 * A cursor remembers where its last answer lay. Addresses may come in any order, but rising ones
 * cost amortised constant time. Each thread needs its own.
 */
typedef struct unspool_symbol_cursor unspool_symbol_cursor;

/* The symbolizer must outlive the cursor. Returns NULL on failure. */
UNSPOOL_API unspool_symbol_cursor *unspool_symbol_cursor_new(unspool_symbolizer *symbolizer,
                                                             unspool_error *error);

/* Gives the same answer as unspool_symbolize(). */
UNSPOOL_API void unspool_symbol_cursor_seek(unspool_symbol_cursor *cursor, uint64_t link_address,
                                            unsigned want, unspool_source_frame *frames,
                                            size_t capacity, unspool_source_info *info);

UNSPOOL_API void unspool_symbol_cursor_free(unspool_symbol_cursor *cursor);

/* The answers for many addresses. It owns their frames; the strings stay the symbolizer's. */
typedef struct unspool_symbol_batch unspool_symbol_batch;

/*
 * Describes addresses that come in any order, faster than one call for each. Returns NULL on
 * failure. Thread-safe.
 */
UNSPOOL_API unspool_symbol_batch *unspool_symbolize_batch(unspool_symbolizer *symbolizer,
                                                          const uint64_t *link_addresses,
                                                          size_t count, unsigned want,
                                                          unspool_error *error);

/* The answer for `link_addresses[index]`, or NULL past the last. Thread-safe. */
UNSPOOL_API const unspool_source_info *unspool_symbol_batch_at(const unspool_symbol_batch *batch,
                                                               size_t index);

UNSPOOL_API void unspool_symbol_batch_free(unspool_symbol_batch *batch);

#endif
