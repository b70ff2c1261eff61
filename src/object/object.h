/* One view of every object format: segments, sections, symbols and a build id. Thread-safe. */
#ifndef UNSPOOL_OBJECT_OBJECT_H
#define UNSPOOL_OBJECT_OBJECT_H

#include <unspool/module.h>

#include "base/arena.h"
#include "base/decompress.h"
#include "base/error.h"
#include "base/file_watch.h"
#include "base/heap_count.h"
#include "base/once.h"
#include "base/vec.h"

/* A part of the file that is loaded into memory. */
struct segment {
    uint64_t link_address;
    uint64_t memory_size;
    uint64_t file_offset;
    struct bytes contents; /* Short or empty in a cut file or a separate debug file. */
    bool executable;
};

struct section {
    const char *name; /* Every format uses ELF's names. */
    uint64_t link_address;
    uint64_t size; /* Once loaded or decompressed. */
    struct bytes stored;
    enum compression compression;
    bool executable;
    uint32_t type, link, info; /* The format's own. */

    struct once unpacked;
    bool is_pinned; /* Parsing unpacked it, so the object may point into `plain`. */
    struct bytes plain;
};

enum symbol_binding {
    SYMBOL_WEAK,
    SYMBOL_LOCAL,
    SYMBOL_GLOBAL,
};

/* A name for code. */
struct symbol {
    uint64_t link_address; /* Without the Thumb bit. */
    uint64_t size;         /* Where the file does not say, the most that it can be. */
    const char *name;      /* Lasts as long as the object. Empty if only its start is known. */
    uint32_t outer;        /* In an index: how far back the symbol that encloses it lies, or 0. */
    uint8_t binding;       /* An enum symbol_binding. */
    bool is_sized : 1;
    bool is_function : 1; /* Typed as one, unlike a label in assembly. */
    bool is_indirect : 1; /* An ifunc: its code only chooses the function that is meant. */
    bool is_thumb : 1;
    bool has_rivals : 1; /* In an index. */
    bool is_stub : 1;    /* A PLT entry, named after its target. */
};

struct symbol_list {
    VEC(struct symbol) symbols;
    struct arena names; /* Those that are not in the file as such. */
};

/* The most that a view of a loaded binary keeps. */
enum {
    MOST_LOADED_SEGMENTS = 12,
    MOST_LOADED_SECTIONS = 4,
};

/* Which binary is meant, where a file holds several. */
struct wanted_part {
    uint64_t offset_in_archive;
    const char *slice;     /* The name of an architecture, or NULL. */
    struct bytes build_id; /* The slice that has it is preferred. */
    struct guard guard;    /* For opening the file. */
};

struct object;

struct object_format {
    bool (*recognises)(struct bytes image);
    /* Fills in the object from its image. */
    bool (*parse)(struct object *object, unspool_error *error);
    /* Appends the symbols that name code, in any order. Returns false if memory ran out. */
    bool (*list_symbols)(struct object *object, struct symbol_list *list);
    /* Optional. Frees what `parse` made, even if it failed. */
    void (*release)(struct object *object);
    /* Optional. The heap that `release` would free now. */
    size_t (*heap_size)(const struct object *object);
};

struct object {
    const struct object_format *format; /* NULL for loose sections. */
    const char *path;                   /* Where it was found, or a name for messages. */
    const char *loaded_path;            /* Where a process had it, if that is known. */
    struct bytes image;
    struct bytes mapped_file;  /* Unmapped when the object is closed. */
    struct arena image_memory; /* Or this holds the image. */
    uint64_t image_offset;     /* What the offsets of mappings count before the image. */
    struct file_watch watch;   /* Of the mapped file. */
    atomic_bool is_change_reported;
    struct guard guard;      /* For the files that it names. Its user is this file's author. */
    struct file_facts facts; /* These two are known only if a guard opened it. */
    const char *real_path;
    struct warner warner;
    struct arena arena;              /* Used only while parsing. */
    struct heap_count unpacked_size; /* Of the decompressed sections. */
    struct heap_count *owner_size;   /* See us_object_charge(). */

    unspool_arch arch;
    uint8_t address_size;
    bool is_relocatable;      /* Its symbols count from their sections. */
    bool has_fixed_addresses; /* It can run only at its link-time addresses. */
    bool is_android;
    bool has_47_bit_addresses; /* On its system, where the next bit is part of a signature. */
    bool is_apple;
    bool is_of_apple_system; /* dyld, or a part of libSystem. */
    bool is_generated;       /* It describes a JIT's code, which keeps to no ABI. */
    bool is_loaded;       /* A view of this process's memory, for which nothing may be allocated. */
    bool is_entry_called; /* By the system, so the entry point is no root. */
    bool callees_pop;     /* Their arguments, in some of 32-bit Windows' conventions. */
    uint64_t link_base;   /* The link-time address of its header, in Mach-O and PE. */
    uint64_t entry_point; /* 0 if there is none. */
    struct bytes build_id;
    VEC(struct segment) segments;
    VEC(struct section) sections;
    struct pdb *pdb;                   /* In a PDB. */
    struct breakpad_file *breakpad;    /* In a symbol file. */
    const struct wasm_file *wasm_file; /* In a wasm file. */
    const struct wasm_core *wasm_core; /* In a view of one of its core modules. */
};

/* What makes an object gives NULL on failure. Bytes in memory stay the caller's. */

/* ---- object.c ---- */

struct object *us_object_new(const char *name, struct warner warner, unspool_error *error);
struct object *us_object_from_sections(const char *name, unspool_arch arch,
                                       const unspool_section *sections, size_t count,
                                       struct warner warner, unspool_error *error);

/* Warns if the object's file has been overwritten, unless us_object_is_intact() has said so. */
void us_object_close(struct object *object);

/* The bytes of heap that an object holds now. Accepts NULL. */
size_t us_object_size(const struct object *object);

/*
 * Adds the object's size to its owner's total, as well as each section that is decompressed later.
 * No other thread may have the object yet. Accepts NULL.
 */
void us_object_charge(struct object *object, struct heap_count *owner_size);

/* Warns that answers are missing, as in "out of memory for its symbols". */
void us_object_lacks_memory(const struct object *object, const char *purpose);

/* ---- formats.c ---- */

struct object *us_object_from_image(const char *name, struct bytes image, struct warner warner,
                                    unspool_error *error);

/* The same, but of a universal Mach-O file it takes the slice that is wanted. */
struct object *us_object_from_part(const char *name, struct bytes image,
                                   const struct wanted_part *wanted, struct warner warner,
                                   unspool_error *error);

/* Fails, with the likeliest reason why no format has taken the image. */
bool us_refuse_format(const char *name, struct bytes image, unspool_error *error);

/* As in "app.sym" and "APP.SYM.GZ". */
bool us_is_named_as_symbol_file(const char *path);

/* ---- files.c ---- */

/* `wanted` may be NULL. */
struct object *us_object_open(const char *path, const struct wanted_part *wanted,
                              struct warner warner, unspool_error *error);

/* A file of any kind, of which only the image is known. */
struct object *us_object_open_unparsed(const char *path, const struct guard *guard,
                                       struct warner warner, unspool_error *error);

/* Fails if the object's file has been overwritten since it was opened. Accepts NULL. */
bool us_object_is_intact(struct object *object, unspool_error *error);

/* As it was when the file was mapped, which spares a system call. False if there is no file. */
bool us_object_file_status(const struct object *object, struct file_status *status);

/* ---- sections.c ---- */

/* Frees the sections that were decompressed on first use. No other thread may use the object. */
void us_object_trim(struct object *object);

/*
 * Go's convention, and ELF's older one: ".zdebug_x" is ".debug_x", as "ZLIB", a size and the data.
 * Other sections stay as they are. Returns false if memory ran out.
 */
bool us_section_adopt_zdebug(struct object *object, struct section *section);

/* How many more bytes its guard lets it decompress. */
uint64_t us_room_to_unpack(const struct object *object);

/* The first section of this name that has contents in the file, or NULL. `object` may be NULL. */
struct section *us_object_section(const struct object *object, const char *name);

/*
 * A section's contents, decompressed on first use. Empty if `section` is NULL, or after a warning
 * if it cannot be decompressed.
 */
struct bytes us_section_bytes(const struct object *object, struct section *section);

static inline struct bytes object_section_bytes(const struct object *object, const char *name)
{
    return us_section_bytes(object, us_object_section(object, name));
}

/* ---- addresses.c ---- */

const struct segment *us_object_segment_at(const struct object *object, uint64_t link_address);

/* The loaded bytes from this address to the end of its segment; empty if there are none. */
struct bytes us_object_bytes_at(const struct object *object, uint64_t link_address);

/* The loaded bytes that lead up to this address within a segment; empty if there are none. */
struct bytes us_object_bytes_before(const struct object *object, uint64_t link_address);

/* Whether this address is in an executable section or, with no sections, such a segment. */
bool us_object_is_code(const struct object *object, uint64_t link_address);

/* Whether it can run only at its link-time addresses, and has code between these two. */
bool us_object_is_fixed_at(const struct object *object, uint64_t start, uint64_t end);

/*
 * For an executable mapping of `size` bytes from `file_offset`, gives the link-time address of its
 * first byte. Returns false if no segment lies there.
 */
bool us_object_link_address_of(const struct object *object, uint64_t file_offset, uint64_t size,
                               uint64_t *link_address);

#endif
