/*
 * Windows' function tables for x86-64 and arm64: sorted RUNTIME_FUNCTIONs, in a PE or from a JIT.
 * They give the bounds of functions, and lead to their unwind codes. Nothing here allocates.
 */
#ifndef UNSPOOL_OBJECT_PE_FUNCTIONS_H
#define UNSPOOL_OBJECT_PE_FUNCTIONS_H

#include "object/object.h"

enum {
    LONGEST_UNWIND_CHAIN = 32, /* As in Windows itself. */
};

struct pe_function;

/* What the RVAs of a function table count from. */
struct pe_image {
    unspool_arch arch;
    uint64_t base; /* The link-time address of RVA 0. */
    /* The bytes from an RVA onward, as far as they can be read. They last until the next call. */
    struct bytes (*bytes_at)(const void *context, uint32_t rva);
    const void *context;
    struct bytes table;
    /* Optional: takes the table's place in us_pe_function_at(). */
    bool (*find_function)(const struct pe_image *image, uint32_t rva, struct pe_function *function);
};

/* A function, or a fragment of one. */
struct pe_function {
    uint32_t start, end; /* RVAs. */
    uint32_t unwind;     /* The RVA of its unwind data; on arm64, perhaps the packed data. */
    bool is_damaged;     /* Its length is lost, and it is empty. */
};

/* The header of x86-64's UNWIND_INFO. */
struct unwind_info {
    uint8_t version, prologue_size, frame_register, frame_offset;
    bool is_chained;
    struct bytes codes;
    struct pe_function parent;
};

/* Its table is empty unless the object is a PE that has one. */
struct pe_image us_pe_image_of(const struct object *object);

static inline size_t pe_entry_size(unspool_arch arch)
{
    return arch == UNSPOOL_ARCH_X86_64 ? 12 : 8;
}

static inline size_t pe_function_count(const struct pe_image *image)
{
    return image->table.size / pe_entry_size(image->arch);
}

static inline bool pe_function_covers(struct pe_function function, uint32_t rva)
{
    return function.start <= rva && rva < function.end;
}

/* Reads one RUNTIME_FUNCTION. */
struct pe_function us_pe_read_function(const struct pe_image *image, struct bytes entry);

/* An entry of the table. Past its end lies an empty one, at the last RVA. */
struct pe_function us_pe_function(const struct pe_image *image, size_t index);

/* How many entries start at or below this RVA. */
size_t us_pe_functions_up_to(const struct pe_image *image, uint32_t rva);

/* The innermost entry that covers this RVA. If there is none, gives the nearest one below. */
bool us_pe_function_at(const struct pe_image *image, uint32_t rva, struct pe_function *function);

/* Follows the chain from an entry until one covers this RVA. Returns false if none does. */
bool us_pe_climb_to(const struct pe_image *image, uint32_t rva, struct pe_function *function);

/* An entry that points at another entry reads as chained to it. Returns false on damage. */
bool us_pe_read_unwind_info(const struct pe_image *image, struct pe_function function,
                            struct unwind_info *info);

#endif
