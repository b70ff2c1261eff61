#include "object/pe/functions.h"

#include "object/pe/pe.h"

enum {
    IS_INDIRECT = 1,
    IS_PACKED = 3,
    IS_CHAINED = 4 << 3,
};

static struct bytes bytes_of_object(const void *object, uint32_t rva)
{
    return pe_bytes_at(object, rva);
}

struct pe_image us_pe_image_of(const struct object *object)
{
    struct pe_image image = {object->arch, object->link_base, bytes_of_object, object, {0}, NULL};
    if (object->arch == UNSPOOL_ARCH_X86_64 || object->arch == UNSPOOL_ARCH_AARCH64)
        image.table = us_pe_directory(object, PE_FUNCTIONS);
    return image;
}

static void read_length_on_arm64(const struct pe_image *image, struct pe_function *function)
{
    uint32_t instructions = function->unwind >> 2 & 0x7ff;
    if (!(function->unwind & IS_PACKED)) {
        struct cursor header = cursor_over(image->bytes_at(image->context, function->unwind));
        instructions = cursor_u32(&header) & 0x3ffff;
        function->is_damaged = header.failed;
    }
    function->end = function->start + 4 * instructions;
}

struct pe_function us_pe_read_function(const struct pe_image *image, struct bytes entry)
{
    struct cursor cursor = cursor_over(entry);
    struct pe_function function = {.start = cursor_u32(&cursor)};
    if (image->arch == UNSPOOL_ARCH_X86_64)
        function.end = cursor_u32(&cursor);
    function.unwind = cursor_u32(&cursor);
    /* An incremental link leaves entries of zeros, as room to grow. */
    if (image->arch != UNSPOOL_ARCH_X86_64 && (function.start || function.unwind))
        read_length_on_arm64(image, &function);
    function.is_damaged |= cursor.failed || function.end < function.start;
    if (function.is_damaged)
        function.end = function.start;
    return function;
}

static struct bytes entry_of(const struct pe_image *image, size_t index)
{
    size_t size = pe_entry_size(image->arch);
    return bytes_slice(image->table, (uint64_t)index * size, size);
}

struct pe_function us_pe_function(const struct pe_image *image, size_t index)
{
    return index < pe_function_count(image)
               ? us_pe_read_function(image, entry_of(image, index))
               : (struct pe_function){.start = UINT32_MAX, .end = UINT32_MAX};
}

size_t us_pe_functions_up_to(const struct pe_image *image, uint32_t rva)
{
    size_t low = 0;
    for (size_t high = pe_function_count(image); low < high;) {
        size_t middle = low + (high - low) / 2;
        struct cursor entry = cursor_over(entry_of(image, middle));
        if (cursor_u32(&entry) <= rva)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool us_pe_read_unwind_info(const struct pe_image *image, struct pe_function function,
                            struct unwind_info *info)
{
    struct cursor cursor =
        cursor_over(image->bytes_at(image->context, function.unwind & ~(uint32_t)IS_INDIRECT));
    *info = (struct unwind_info){.version = 1, .is_chained = true};
    if (!(function.unwind & IS_INDIRECT)) {
        uint8_t first = cursor_u8(&cursor);
        info->version = first & 7;
        info->is_chained = first & IS_CHAINED;
        info->prologue_size = cursor_u8(&cursor);
        uint8_t code_count = cursor_u8(&cursor), frame = cursor_u8(&cursor);
        info->frame_register = frame & 0xf;
        info->frame_offset = frame & 0xf0;
        info->codes = cursor_array(&cursor, code_count, 2);
        cursor_skip(&cursor, info->is_chained && code_count % 2 ? 2 : 0);
    }
    if (info->is_chained)
        info->parent =
            us_pe_read_function(image, cursor_bytes(&cursor, pe_entry_size(image->arch)));
    return !cursor.failed && (info->version == 1 || info->version == 2);
}

bool us_pe_climb_to(const struct pe_image *image, uint32_t rva, struct pe_function *function)
{
    struct pe_function outer = *function;
    for (int depth = 0; !pe_function_covers(outer, rva); depth++) {
        struct unwind_info info;
        if (image->arch != UNSPOOL_ARCH_X86_64 || depth == LONGEST_UNWIND_CHAIN ||
            !us_pe_read_unwind_info(image, outer, &info) || !info.is_chained)
            return false;
        outer = info.parent;
    }
    *function = outer;
    return true;
}

bool us_pe_function_at(const struct pe_image *image, uint32_t rva, struct pe_function *function)
{
    if (image->find_function)
        return image->find_function(image, rva, function);
    size_t below = us_pe_functions_up_to(image, rva);
    *function = below ? us_pe_function(image, below - 1) : (struct pe_function){0};
    /* A function with no code shares its start with the next, and linkers sort them either way. */
    if (below > 1 && function->start == function->end && !function->is_damaged)
        *function = us_pe_function(image, below - 2);
    /* LLVM nests a chained range in its parent's, which goes on after it. */
    return below && us_pe_climb_to(image, rva, function);
}
