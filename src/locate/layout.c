#include "locate/layout.h"

#include "locate/breakpad/placement.h"
#include "object/elf/elf.h"

static const uint64_t page_sizes[] = {4 << 10, 16 << 10, 64 << 10};

/* The whole pages that a loader maps for a segment. */
struct pages {
    uint64_t link_address, file_offset, size;
};

uint64_t us_link_base(const struct object *binary)
{
    const struct segment *first = binary->segments.items;
    return is_elf(binary) && binary->segments.count ? first->link_address - first->file_offset
                                                    : binary->link_base;
}

bool us_lacks_code(const struct object *file)
{
    bool describes_code = false;
    for (size_t i = 0; is_elf(file) && i < file->sections.count; i++) {
        const struct section *section = &file->sections.items[i];
        if (section->executable && section->type != SHT_NOBITS)
            return false;
        describes_code |= section->executable;
    }
    return describes_code;
}

static const struct segment *largest_code_segment(const struct object *file)
{
    const struct segment *largest = NULL;
    for (size_t i = 0; i < file->segments.count; i++) {
        const struct segment *segment = &file->segments.items[i];
        if (segment->executable && (!largest || segment->memory_size > largest->memory_size))
            largest = segment;
    }
    return largest;
}

static struct pages pages_of(const struct segment *segment, uint64_t page_size)
{
    uint64_t lead = segment->link_address % page_size;
    return (struct pages){segment->link_address - lead, segment->file_offset - lead,
                          (lead + segment->memory_size + page_size - 1) & -page_size};
}

/* Nothing records the size of a page. The smallest is always tried. */
static bool may_have_pages_of(struct file_mapping mapping, uint64_t page_size)
{
    return page_size == page_sizes[0] || (mapping.start | mapping.end) % page_size == 0;
}

/*
 * A mapping may be a part of a segment. It may also be longer: loaders begin by mapping the whole
 * span of a binary, and the kernel merges neighbours that have the same rights.
 */
static bool has_offsets_of(struct file_mapping mapping, struct pages pages, bool is_code)
{
    uint64_t size = mapping.end - mapping.start, skipped = mapping.file_offset - pages.file_offset;
    bool is_inside = skipped < pages.size && size <= pages.size - skipped;
    bool covers = mapping.file_offset < pages.file_offset && size >= pages.size &&
                  pages.file_offset - mapping.file_offset <= size - pages.size;
    return !skipped || is_inside || (is_code && covers);
}

static bool agrees_with_segment(const struct object *file, struct file_mapping mapping,
                                bool is_code)
{
    mapping.file_offset -= file->image_offset;
    for (size_t i = 0; i < file->segments.count; i++) {
        const struct segment *segment = &file->segments.items[i];
        for (size_t j = 0; segment->executable == is_code && j < COUNT_OF(page_sizes); j++) {
            if (may_have_pages_of(mapping, page_sizes[j]) &&
                has_offsets_of(mapping, pages_of(segment, page_sizes[j]), is_code))
                return true;
        }
    }
    return false;
}

/* Only the largest segment counts: a mapping as large as another could be a part of that one. */
static bool match_by_size(const struct object *file, struct file_mapping mapping,
                          uint64_t *load_bias)
{
    const struct segment *code = largest_code_segment(file);
    uint64_t size = mapping.end - mapping.start;
    for (size_t i = 0; code && i < COUNT_OF(page_sizes); i++) {
        struct pages pages = pages_of(code, page_sizes[i]);
        bool is_whole_span =
            code == file->segments.items && !code->file_offset && !mapping.file_offset;
        if (may_have_pages_of(mapping, page_sizes[i]) && (size == pages.size || is_whole_span)) {
            *load_bias = mapping.start - pages.link_address;
            return true;
        }
    }
    return false;
}

bool us_place_by_mapping(const struct object *file, struct file_mapping mapping,
                         struct placement *placement)
{
#if UNSPOOL_WITH_BREAKPAD
    if (file->breakpad) {
        *placement = (struct placement){PLACED_BY_SIZE, mapping, 0};
        /* Only Arm's systems have pages of the larger sizes. */
        for (size_t i = file->arch == UNSPOOL_ARCH_AARCH64 ? COUNT_OF(page_sizes) : 1; i--;) {
            if (may_have_pages_of(mapping, page_sizes[i]) &&
                us_match_by_records(file->breakpad, mapping, page_sizes[i], &placement->load_bias))
                return true;
        }
        return false;
    }
#endif
    *placement = (struct placement){PLACED_BY_OFFSETS, mapping, 0};
    if (!is_elf(file) || !largest_code_segment(file) ||
        us_object_is_fixed_at(file, mapping.start, mapping.end))
        return true;
    bool has_offsets = !us_lacks_code(file);
    /* No kernel maps from within a page: perf inject made that up, for a file of its own. */
    bool is_made_up = mapping.file_offset % page_sizes[0] != 0;
    if (has_offsets && (is_made_up || agrees_with_segment(file, mapping, true)))
        return true;
    if (match_by_size(file, mapping, &placement->load_bias)) {
        placement->method = PLACED_BY_SIZE;
        return true;
    }
    return has_offsets && agrees_with_segment(file, mapping, false);
}

bool us_place_by_base(const struct object *file, const struct object *header, uint64_t base,
                      struct placement *placement)
{
    *placement = (struct placement){.method = PLACED_BY_BASE};
    if (!header) {
        /* patchelf puts the header of a fixed program a page lower. */
        placement->load_bias = file->has_fixed_addresses ? 0 : base - us_link_base(file);
        return true;
    }
    placement->load_bias = base - us_link_base(header);
    const struct segment *ours = largest_code_segment(file), *loaded = largest_code_segment(header);
    if (!ours || !loaded || ours->link_address == loaded->link_address ||
        ours->link_address + ours->memory_size == loaded->link_address + loaded->memory_size)
        return true;
    /* prelink moves even the link-time addresses. */
    placement->load_bias += loaded->link_address - ours->link_address;
    return ours->memory_size == loaded->memory_size;
}

static bool is_part_of(struct file_mapping part, struct file_mapping whole)
{
    uint64_t skipped = part.file_offset - whole.file_offset, size = whole.end - whole.start;
    return skipped < size && part.end - part.start <= size - skipped;
}

bool us_load_bias_of(const struct object *file, const struct placement *placement,
                     struct file_mapping mapping, uint64_t *load_bias)
{
    struct file_mapping first = placement->first;
    *load_bias = placement->load_bias;
    if (placement->method == PLACED_BY_BASE)
        return true;
    *load_bias = 0;
    if (us_object_is_fixed_at(file, mapping.start, mapping.end))
        return true;
    if (placement->method == PLACED_BY_SIZE && is_part_of(mapping, first)) {
        *load_bias = placement->load_bias + (mapping.start - mapping.file_offset) -
                     (first.start - first.file_offset);
        return true;
    }
    /* The file at a path may be rearranged between two runs, so each mapping is judged. */
    struct placement own;
    bool fits = us_place_by_mapping(file, mapping, &own);
    *load_bias = own.load_bias;
    if (own.method == PLACED_BY_SIZE)
        return fits;
    uint64_t link_address;
    if (placement->method == PLACED_BY_SIZE || us_lacks_code(file) ||
        !us_object_link_address_of(file, mapping.file_offset, mapping.end - mapping.start,
                                   &link_address))
        return false;
    *load_bias = mapping.start - link_address;
    return true;
}
