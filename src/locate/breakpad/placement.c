/*
 * A symbol file has no segments. But a mapping of code begins with either the binary's header or
 * the page of its first code, and has room for all the rest.
 */
#include "locate/breakpad/placement.h"

#include "base/words.h"
#include "object/breakpad/breakpad.h"

/* lld puts .plt last and gives it no rules, so the records do not show where its segment ends. */
static bool may_end_with_plt(struct breakpad_file *file)
{
    size_t count = file->index.records[RECORD_PUBLIC].count;
    if (!file->index.marks_sections || !count)
        return true;
    struct record last = us_record_at(file, RECORD_PUBLIC, count - 1);
    return bytes_begin_with(cursor_rest(&last.rest), "<.plt");
}

/* lld maps a small binary's code from offset 0 too, but one page higher, of its largest size. */
static bool may_skip_header(struct breakpad_file *file, uint64_t code_page)
{
    unspool_arch arch = file->object->arch;
    uint64_t largest_page =
        arch == UNSPOOL_ARCH_AARCH64 || arch == UNSPOOL_ARCH_ARM ? 64 << 10 : 4 << 10;
    return (code_page == largest_page || (arch == UNSPOOL_ARCH_AARCH64 && code_page == 16 << 10)) &&
           may_end_with_plt(file);
}

bool us_match_by_records(struct breakpad_file *file, struct file_mapping mapping,
                         uint64_t page_size, uint64_t *load_bias)
{
    const struct breakpad_index *index = us_breakpad_index(file);
    uint64_t size = mapping.end - mapping.start, start = index->code_start & -page_size;
    if (!mapping.file_offset && index->code_end <= size && !may_skip_header(file, start))
        start = 0;
    uint64_t needed = index->code_end - start;
    bool fits =
        index->code_start < index->code_end && start >= mapping.file_offset && needed <= size;
    *load_bias = mapping.start - start;
    /* Code never lies below its offset. Otherwise, room to spare may be for unknown code before. */
    return fits &&
           (start == mapping.file_offset || size - needed < page_size || index->marks_sections);
}
