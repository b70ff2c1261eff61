#include "self/windows/function_tables.h"

#include <windows.h>

#include "base/stamp.h"
#include "self/windows/probe.h"

enum {
    LONGEST_UNWIND_INFO = 528,
};

static struct bytes readable_bytes_at(const void *context, uint32_t rva)
{
    struct table_code *room = (struct table_code *)context;
    uint64_t address = room->image.base + rva;
    if (!window_holds(room->readable, address, LONGEST_UNWIND_INFO)) {
        room->readable = us_readable_from(address);
        if (!room->readable.high)
            return (struct bytes){0};
        if (!window_holds(room->readable, address, LONGEST_UNWIND_INFO))
            room->readable.high =
                MAX(room->readable.high, us_readable_from(room->readable.high).high);
    }
    return (struct bytes){pointer_to(address), room->readable.high - address};
}

static bool ask_windows(uint64_t address, uint64_t *base, struct pe_function *function)
{
    DWORD saved_error = GetLastError();
    const RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(address, base, NULL);
    SetLastError(saved_error);
    if (!entry)
        return false;
    uint32_t rva = (uint32_t)(address - *base);
    *function =
        (struct pe_function){entry->BeginAddress, entry->EndAddress, entry->UnwindData, false};
    /* Windows has followed an entry that points at another. */
    if (!pe_function_covers(*function, rva))
        *function = (struct pe_function){
            rva, rva + 1, (uint32_t)((uintptr_t)entry - *base) | RUNTIME_FUNCTION_INDIRECT, false};
    return true;
}

/* For the target of a jump, which may be another part of the same function. */
static bool find_function(const struct pe_image *image, uint32_t rva, struct pe_function *function)
{
    uint64_t base;
    return ask_windows(image->base + rva, &base, function) && base == image->base;
}

static enum lookup find_table_row(void *context, uint64_t address, unspool_address_kind kind,
                                  struct row *row)
{
    const struct table_code *room = context;
    return us_pdata_row(&room->image, room->function, (uint32_t)(address - room->image.base), kind,
                        row);
}

/* No table says that unknown code is a leaf, so its row is labelled as a guess, and checked. */
static enum lookup find_leaf_row(void *context, uint64_t address, unspool_address_kind kind,
                                 struct row *row)
{
    struct table_code *room = context;
    if (kind != UNSPOOL_ADDRESS_PC)
        return LOOKUP_NOT_COVERED;
    room->image.base = address - INT32_MAX; /* So that every jump's target has an RVA. */
    enum lookup result = us_pdata_leaf_row(&room->image, INT32_MAX, row);
    row->method = UNSPOOL_METHOD_INSTRUCTIONS;
    return result;
}

static void begin_view(struct table_code *room, find_row_fn *find_row)
{
    *room = (struct table_code){
        .region.code = &room->code,
        .code = {.stamp = us_new_stamp(), .name = "", .find_row = find_row, .context = room},
        .image = {.arch = UNSPOOL_ARCH_X86_64, .bytes_at = readable_bytes_at, .context = room},
    };
}

const struct region *us_view_table_code(struct table_code *room, const struct region *registered,
                                        uint64_t address)
{
    begin_view(room, find_table_row);
    if (!ask_windows(address, &room->image.base, &room->function))
        return NULL;
    room->image.find_function = find_function;
    room->code.start = room->image.base + room->function.start;
    if (registered) {
        room->code.start = registered->code->start;
        room->code.name = registered->code->name;
        room->code.lines = registered->code->lines;
        room->code.line_count = registered->code->line_count;
    }
    return &room->region;
}

const struct region *us_view_unknown_code(struct table_code *room)
{
    begin_view(room, find_leaf_row);
    return &room->region;
}
