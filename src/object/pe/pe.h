/*
 * Windows' executables and libraries, PE32 and PE32+, as Microsoft's "PE Format" defines them. A
 * link-time address is the preferred base plus an RVA, and the offsets of mappings count in RVAs.
 */
#ifndef UNSPOOL_OBJECT_PE_PE_H
#define UNSPOOL_OBJECT_PE_PE_H

#include "object/object.h"

extern const struct object_format us_pe_format;

/*
 * Views an image as Windows has loaded it, with each section at its RVA. That leaves out COFF
 * symbols and DWARF, and `link_base` is whatever the loader left in the header. The bytes stay the
 * caller's. Gives NULL on failure.
 */
struct object *us_pe_from_loaded_image(const char *name, struct bytes image, struct warner warner,
                                       unspool_error *error);

/*
 * The same with no allocation, given the first page of an image in this process and room for
 * MOST_LOADED_SEGMENTS. Its link-time addresses are RVAs, and its `image` is only the headers.
 */
bool us_pe_view_loaded(struct object *object, struct bytes first_page);

/* What identifies a build, beside the object's build id. */
struct pe_identity {
    uint32_t time_stamp, image_size;
    const char *pdb_path; /* As the linker wrote it; NULL if it wrote none. */
};

/* Returns false, with all of it zero, if the object is no PE. */
bool us_pe_identity(const struct object *object, struct pe_identity *identity);

/* By the name that it exports under, whatever its file is called. */
bool us_pe_is_ntdll(const struct object *object);

/* The functions of ntdll that the kernel starts stacks in. Their tables do not say so. */
enum {
    NTDLL_ROOT_COUNT = 3
};
extern const char *const us_ntdll_roots[NTDLL_ROOT_COUNT];

/* Whether an image that passes for x86-64 has arm64 instructions here. */
bool us_pe_is_arm64ec(const struct object *object, uint64_t link_address);

enum pe_directory {
    PE_EXPORTS = 0,
    PE_FUNCTIONS = 3,
    PE_DEBUG = 6,
    PE_CONFIGURATION = 10,
};

/* As much of a data directory as the file holds. Empty if the object is no PE. */
struct bytes us_pe_directory(const struct object *object, enum pe_directory which);

static inline struct bytes pe_bytes_at(const struct object *object, uint32_t rva)
{
    return us_object_bytes_at(object, object->link_base + rva);
}

/*
 * Gives a PDB its program's architecture, and sections with no contents, from its copy of their
 * headers. Returns false if memory ran out.
 */
bool us_pe_add_bare_sections(struct object *object, uint16_t machine, struct bytes headers);

/* ---- Within this folder ---- */

enum {
    COFF_SYMBOL_SIZE = 18,
    COFF_SYMBOLS = 1, /* A value of section.type. The next section has their strings. */
};

/* These return false if memory ran out. */
bool us_pe_add_go_sections(struct object *object);
bool us_pe_list_symbols(struct object *object, struct symbol_list *list);

#endif
