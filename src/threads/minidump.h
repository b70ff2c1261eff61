/*
 * Minidumps, as Windows' minidumpapiset.h defines them, and Breakpad's minidump_format.h extends
 * them. Crashpad writes the same.
 */
#ifndef UNSPOOL_THREADS_MINIDUMP_H
#define UNSPOOL_THREADS_MINIDUMP_H

#include "threads/target.h"

enum stream_type {
    STREAM_THREADS = 3,
    STREAM_MODULES = 4,
    STREAM_MEMORY = 5,
    STREAM_EXCEPTION = 6,
    STREAM_SYSTEM = 7,
    STREAM_EXTENDED_THREADS = 8,
    STREAM_FULL_MEMORY = 9,
    STREAM_FUNCTION_TABLES = 13,
    STREAM_MISCELLANY = 15,
    STREAM_MEMORY_MAP = 16,
    STREAM_THREAD_NAMES = 24,
    STREAM_CRASHPAD = 0x43500001,
    STREAM_LINUX_STATUS = 0x47670004,
    STREAM_LINUX_MAPS = 0x47670009,
};

struct minidump {
    struct target *target;
    struct bytes file, directory;
    size_t text_budget; /* Many records could name one long string. */
    bool is_cut_short;
};

/* These give as much as the file holds. */
struct bytes us_minidump_stream(struct minidump *dump, enum stream_type type);
/* Reads a size and an offset. */
struct bytes us_minidump_location(struct minidump *dump, struct cursor *cursor);
/* The entries of a stream that begins with their number. */
struct cursor us_minidump_list(struct minidump *dump, enum stream_type type, size_t entry_size);
/* As UTF-8, kept by the target. */
const char *us_minidump_string(struct minidump *dump, uint64_t offset);

/* The modules, and the code that lies outside them. */
void us_add_minidump_code(struct minidump *dump);

#endif
