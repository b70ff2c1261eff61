/*
 * A module is one executable or library. It does not know where it is loaded, so every process
 * that maps the file can share it. Its tables are read on first use. Threads can share a module.
 */
#ifndef UNSPOOL_MODULE_H
#define UNSPOOL_MODULE_H

#include <unspool/common.h>

typedef struct unspool_module unspool_module;
typedef struct unspool_locator unspool_locator; /* See locate.h. */

typedef struct unspool_module_options {
    size_t size;
    /* Finds separate debug files, and must outlive the module. With NULL, none is looked for. */
    unspool_locator *locator;
    unspool_warn_fn *warn;
    void *warn_context;
    /*
     * If the file is Mach-O: the architecture that is wanted, as Apple names it: "arm64", "arm64e",
     * "x86_64" or "x86_64h". The default is the first of those that it has, with a warning if it
     * has several. unspool_locate_module() takes the slice that has the build id.
     */
    const char *slice;
    /* If the file is an APK: the offset of a mapping of the library that is wanted from it. */
    uint64_t offset_in_archive;
} unspool_module_options;

/* A section that is already in memory. */
typedef struct unspool_section {
    /* As in ELF: ".eh_frame", ".debug_line". Names that begin ".text" are code. */
    const char *name;
    uint64_t link_address;
    const void *data;
    size_t data_size;
} unspool_section;

/*
 * Maps the file at `path`, which may name a library in an APK, as "base.apk!/lib/x86/libx.so" does,
 * or a dSYM bundle. It may also be a Breakpad symbol file, whose link-time addresses, and the file
 * offsets of its mappings, count from the binary's header. Returns NULL on failure. Thread-safe.
 */
UNSPOOL_API unspool_module *
unspool_module_open(const char *path, const unspool_module_options *options, unspool_error *error);

/*
 * The same for a whole file that is in memory. `name` appears in messages. The bytes are not
 * copied: they stay the caller's and must outlive the module.
 */
UNSPOOL_API unspool_module *unspool_module_from_image(const char *name, const void *data,
                                                      size_t data_size,
                                                      const unspool_module_options *options,
                                                      unspool_error *error);

/*
 * The same for loose sections. The array and the names are copied; the sections' bytes are not.
 * Such a module has no file, so its link-time addresses serve as its file offsets.
 */
UNSPOOL_API unspool_module *unspool_module_from_sections(const char *name, unspool_arch arch,
                                                         const unspool_section *sections,
                                                         size_t section_count,
                                                         const unspool_module_options *options,
                                                         unspool_error *error);

/* Drops the caller's hold. Address spaces and symbolizers that use the module keep it alive. */
UNSPOOL_API void unspool_module_close(unspool_module *module);

/*
 * Fails if the module's file or its debug file has been overwritten since it was opened, as `cp`
 * does to its target. Answers from the module, and strings that it gave before, are then false. A
 * change that was never asked about is a warning when the module is freed. Thread-safe.
 */
UNSPOOL_API bool unspool_module_is_intact(unspool_module *module, unspool_error *error);

/* Thread-safe and signal-safe. */
UNSPOOL_API unspool_arch unspool_module_arch(const unspool_module *module);

/*
 * Finds a section of the binary by name. Its `data` is NULL unless the file holds it, uncompressed.
 * In an object file, the sections of code are laid out in order from address 0. Thread-safe.
 */
UNSPOOL_API bool unspool_module_section(const unspool_module *module, const char *name,
                                        unspool_section *section);

/* The module's own build id, or NULL if it has none. Thread-safe and signal-safe. */
UNSPOOL_API const uint8_t *unspool_module_build_id(const unspool_module *module, size_t *id_size);

#endif
