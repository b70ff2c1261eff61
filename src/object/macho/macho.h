/*
 * macOS's executables, libraries, objects and dSYM files, for 64 bits, as <mach-o/loader.h> defines
 * them. The build id is the UUID. The offsets of mappings count from the header, as it lies in
 * memory, in a fat file too.
 */
#ifndef UNSPOOL_OBJECT_MACHO_MACHO_H
#define UNSPOOL_OBJECT_MACHO_MACHO_H

#include "base/system.h"
#include "object/object.h"

extern const struct object_format us_macho_format;

/*
 * Narrows a fat file to the slice that is wanted, and checks that a thin one is of the architecture
 * that is wanted. Files of other formats stay as they are.
 */
bool us_macho_choose_slice(const char *path, struct bytes *image, const struct wanted_part *wanted,
                           struct warner warner, unspool_error *error);

/*
 * Gives the path of each file of DWARF in a dSYM bundle. Any other path has none. Returns false if
 * memory ran out.
 */
bool us_dsym_each_file(const char *bundle, path_fn *visit, void *context);

/* The path of a bundle's one file, for the caller to free. Empty if it has none, or several. */
struct text us_dsym_only_file(const char *bundle);

enum {
    /* A section's type. Its `link` is then its first indirect symbol, and `info` a stub's size. */
    SECTION_OF_STUBS = 8,
};

/* ---- Within this folder ---- */

#define MACHO_MAGIC_32 0xfeedface
#define MACHO_MAGIC_64 0xfeedfacf

enum {
    CPU_X86_64 = 0x01000007,
    CPU_ARM64 = 0x0100000c,
};

/* Empty if the image has none. */
struct bytes us_macho_uuid(struct bytes image);

/* Returns false if memory ran out. */
bool us_macho_list_symbols(struct object *object, struct symbol_list *list);

#endif
