/* Finding the entry for an address, and listing a PE's rows. */
#include <inttypes.h>

#include "unwind/arch/arch.h"
#include "unwind/tables/pdata/pdata.h"

enum lookup us_pdata_find(const struct pe_image *image, uint64_t link_address,
                          unspool_address_kind kind, struct row *row)
{
    uint64_t rva = link_address - image->base;
    struct pe_function function;
    if (!image->table.size || rva > UINT32_MAX)
        return LOOKUP_NOT_COVERED;
    if (us_pe_function_at(image, (uint32_t)rva - (kind == UNSPOOL_ADDRESS_RETURN), &function))
        return us_pdata_row(image, function, (uint32_t)rva, kind, row);
    /* An entry whose length is lost may well cover this address. */
    if (function.is_damaged)
        return LOOKUP_DAMAGED;
    return kind == UNSPOOL_ADDRESS_PC ? us_pdata_leaf_row(image, (uint32_t)rva, row)
                                      : LOOKUP_NOT_COVERED;
}

struct pdata_table {
    struct pe_image image;
    atomic_bool has_named_version;
};

/* Warns once, if the row ends walks because its unwind data is too new. */
static void name_unread_version(const struct pdata_table *table, const struct row *row)
{
    const struct pe_image *image = &table->image;
    const struct object *binary = image->context;
    struct pe_function function;
    /* A view of a loaded binary serves crash handlers, which cannot warn. */
    if (row->end_of_walk != UNSPOOL_END_NO_RULE || binary->is_loaded ||
        !us_pe_function_at(image, (uint32_t)(row->start - image->base), &function))
        return;
    unsigned version = us_pdata_unread_version(image, function);
    if (version && !atomic_exchange((atomic_bool *)&table->has_named_version, true))
        us_warn(&binary->warner, "%s: some of its unwind data is of version %u, which is not read",
                binary->path, version);
}

static enum lookup find_as(const struct pdata_table *table, uint64_t link_address,
                           unspool_address_kind kind, struct row *row)
{
    enum lookup result = us_pdata_find(&table->image, link_address, kind, row);
    if (result == LOOKUP_FOUND)
        name_unread_version(table, row);
    return result;
}

/* The address may lie within a call, so the code there cannot be decoded. */
static enum lookup find(const void *table, uint64_t link_address, struct row *row)
{
    return find_as(table, link_address + 1, UNSPOOL_ADDRESS_RETURN, row);
}

/* A fragment of x86-64 code belongs to the function that its chain of entries ends at. */
static bool find_function(const void *table, uint64_t link_address, uint64_t *start)
{
    const struct pe_image *image = &((const struct pdata_table *)table)->image;
    uint64_t rva = link_address - image->base;
    struct pe_function function;
    struct unwind_info info;
    if (rva > UINT32_MAX || !us_pe_function_at(image, (uint32_t)rva, &function))
        return false;
    for (int depth = 0; image->arch == UNSPOOL_ARCH_X86_64 && depth <= LONGEST_UNWIND_CHAIN &&
                        us_pe_read_unwind_info(image, function, &info) && info.is_chained;
         depth++)
        function = info.parent;
    *start = image->base + function.start;
    return true;
}

static enum lookup find_at_pc(const void *table, uint64_t link_address, struct row *row)
{
    const struct pe_image *image = &((const struct pdata_table *)table)->image;
    return us_object_is_code(image->context, link_address)
               ? find_as(table, link_address, UNSPOOL_ADDRESS_PC, row)
               : LOOKUP_NOT_COVERED;
}

static bool is_continued_by(const struct row *row, const struct row *next)
{
    return row->end == next->start && row->function_start == next->function_start &&
           row->is_signal_frame == next->is_signal_frame &&
           memcmp(&row->cfa, &next->cfa, sizeof row->cfa) == 0 &&
           memcmp(row->registers, next->registers, sizeof row->registers) == 0;
}

/* 0 where there is no code. Data among the code passes a byte at a time. */
static uint32_t size_of_instruction(const struct pe_image *image, uint32_t rva)
{
    struct bytes bytes = image->bytes_at(image->context, rva);
    struct cursor code = cursor_over(bytes);
    struct instruction instruction = {0};
    us_arch(image->arch)->decode(&code, rva, &instruction);
    return code.failed ? bytes.size != 0 : (uint32_t)cursor_offset(&code, bytes);
}

static void warn_of_damage(const struct pe_image *image, uint32_t rva)
{
    const struct object *binary = image->context;
    us_warn(&binary->warner, "%s: its .pdata entry for %#" PRIx64 " is damaged", binary->path,
            image->base + rva);
}

/* The table has no ranges for epilogues, so each instruction is asked about, up to `limit`. */
static bool visit_run(const struct pdata_table *table, uint32_t *reached, uint32_t limit,
                      row_fn *visit, void *context)
{
    const struct pe_image *image = &table->image;
    uint32_t rva = *reached;
    struct row row = {0}, next;
    struct pe_function function;
    for (uint32_t size; rva < limit && us_pe_function_at(image, rva, &function); rva += size) {
        size = size_of_instruction(image, rva);
        size = MIN(size, MIN(limit, function.end) - rva);
        enum lookup result = us_pdata_row(image, function, rva, UNSPOOL_ADDRESS_PC, &next);
        if (result == LOOKUP_DAMAGED)
            warn_of_damage(image, function.start);
        if (result == LOOKUP_DAMAGED || !size)
            break;
        if (result != LOOKUP_FOUND)
            continue;
        name_unread_version(table, &next);
        if (!is_continued_by(&row, &next)) {
            if (row.end && !visit(context, &row))
                return false;
            row = next;
        }
        row.end = next.start + size;
    }
    *reached = rva;
    return !row.end || visit(context, &row);
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct pdata_table *table = opened;
    const struct pe_image *image = &table->image;
    uint32_t reached = 0;
    for (size_t i = 0; i < pe_function_count(image); i++) {
        struct pe_function function = us_pe_function(image, i);
        uint32_t limit = us_pe_function(image, i + 1).start;
        if (function.is_damaged || limit < function.start) {
            warn_of_damage(image, function.start);
            continue;
        }
        reached = MAX(reached, function.start);
        if (!visit_run(table, &reached, limit, visit, context))
            return false;
    }
    return true;
}

static bool open_table(unspool_module *module, void *room)
{
    _Static_assert(sizeof(struct pdata_table) <= sizeof(struct table_room), "it must fit");
    struct pdata_table *table = room;
    struct pe_image *image = &table->image;
    atomic_init(&table->has_named_version, false);
    *image = us_pe_image_of(module->binary);
    return image->table.size && us_arch(image->arch);
}

const struct table_format us_pdata_format = {.open = open_table,
                                             .find = find,
                                             .each_row = each_row,
                                             .find_at_pc = find_at_pc,
                                             .find_function = find_function};
