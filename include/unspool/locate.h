/* Finding a binary and its debug files. Threads can share a locator. */
#ifndef UNSPOOL_LOCATE_H
#define UNSPOOL_LOCATE_H

#include <unspool/module.h>

/*
 * Gets the Breakpad symbol file that a store has at `key`, which is "NAME/ID/NAME.sym", and writes
 * the path of a local copy, which may be gzipped. Returns false if there is none. It is called from
 * any thread that uses the locator, and may be asked for one key more than once.
 */
typedef bool unspool_fetch_fn(void *context, const char *key, char *path, size_t capacity);

typedef struct unspool_locator_options {
    size_t size;
    /* A folder that stands for the root of the machine that the paths come from. */
    const char *symfs;
    /* Folders of debug files, or symbol stores, searched before /usr/lib/debug. */
    const char *const *debug_dirs;
    size_t debug_dir_count;
    /* perf's build-id cache. The default is $PERF_BUILDID_DIR, or else ~/.debug. */
    const char *build_id_cache;
    /*
     * If not zero, what is found nowhere else is fetched from the servers in $DEBUGINFOD_URLS, in
     * at most this many seconds a file. Nothing else in the library uses the network.
     */
    uint64_t debuginfod_seconds;
    /* If not NULL, it is asked for what is found nowhere else. */
    unspool_fetch_fn *fetch_symbols;
    void *fetch_context;
} unspool_locator_options;

/* Copies the options and their strings. Returns NULL on failure. */
UNSPOOL_API unspool_locator *unspool_locator_new(const unspool_locator_options *options,
                                                 unspool_error *error);

UNSPOOL_API void unspool_locator_free(unspool_locator *locator);

/*
 * Opens the binary that was at `path` and had this build id, wherever it is now. With no id, the
 * first file found is taken on trust. On failure the status is UNSPOOL_ERROR_WRONG_BUILD_ID if only
 * other builds were found, and the message lists the places tried. The module finds its debug files
 * through this locator, whatever `options` names, so the locator must outlive it. Thread-safe.
 */
UNSPOOL_API unspool_module *unspool_locate_module(unspool_locator *locator, const char *path,
                                                  const uint8_t *build_id, size_t id_size,
                                                  const unspool_module_options *options,
                                                  unspool_error *error);

#endif
