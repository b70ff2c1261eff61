/* Readable names: each raw name goes through the caller's demangler once. Thread-safe. */
#ifndef UNSPOOL_SYMBOLS_NAMES_H
#define UNSPOOL_SYMBOLS_NAMES_H

#include <pthread.h>
#include <stdatomic.h>
#include <unspool/symbolize.h>

#include "base/error.h"
#include "base/heap_count.h"
#include "base/map.h"
#include "base/text.h"
#include "symbols/c_like_names.h"

struct names {
    unspool_demangle_fn *demangle;
    void *context;
    struct warner warner;
    struct c_like_names c_like; /* Its module is set if the names are one module's. */
    atomic_bool has_lacked_memory;
    struct heap_count heap_size;
    pthread_mutex_t lock; /* Guards what follows. Never held while demangling. */
    struct map by_raw_pointer;
    struct arena arena;
};

void us_names_init(struct names *names, unspool_demangle_fn *demangle, void *context,
                   struct warner warner);

/* `raw` must outlive `names`. It is given back if it cannot be demangled. */
const char *us_names_readable(struct names *names, const char *raw);

/* Appends the readable form of a raw name that is only part of a string. It is not remembered. */
void us_names_add_readable(struct names *names, struct bytes raw, struct text *text);

/* Writes a readable name, or nothing if the raw one will do. */
typedef void name_writer_fn(const void *context, struct text *name);

/*
 * A name that is put together from parts. `write` is called once for each `key`, which is any
 * address but that of a raw name. `raw` is given back on failure.
 */
const char *us_names_composed(struct names *names, const void *key, const char *raw,
                              name_writer_fn *write, const void *context);

void us_names_free(struct names *names);

#endif
