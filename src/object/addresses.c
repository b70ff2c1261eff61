/* What lies at a link-time address, and which address a file offset has. */
#include "object/object.h"

const struct segment *us_object_segment_at(const struct object *object, uint64_t link_address)
{
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (link_address - segment->link_address < segment->memory_size)
            return segment;
    }
    return NULL;
}

struct bytes us_object_bytes_at(const struct object *object, uint64_t link_address)
{
    const struct segment *segment = us_object_segment_at(object, link_address);
    if (!segment)
        return (struct bytes){0};
    struct cursor cursor = cursor_at(segment->contents, link_address - segment->link_address);
    return cursor_rest(&cursor);
}

struct bytes us_object_bytes_before(const struct object *object, uint64_t link_address)
{
    const struct segment *segment = us_object_segment_at(object, link_address - 1);
    return segment ? bytes_slice(segment->contents, 0, link_address - segment->link_address)
                   : (struct bytes){0};
}

bool us_object_is_code(const struct object *object, uint64_t link_address)
{
    bool has_code_sections = false;
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        if (section->executable && link_address - section->link_address < section->size)
            return true;
        has_code_sections |= section->executable;
    }
    const struct segment *segment = us_object_segment_at(object, link_address);
    return !has_code_sections && segment && segment->executable;
}

bool us_object_is_fixed_at(const struct object *object, uint64_t start, uint64_t end)
{
    for (size_t i = 0; object->has_fixed_addresses && i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (segment->executable && (segment->link_address - start < end - start ||
                                    start - segment->link_address < segment->memory_size))
            return true;
    }
    return false;
}

bool us_object_link_address_of(const struct object *object, uint64_t file_offset, uint64_t size,
                               uint64_t *link_address)
{
    if (!object->format) {
        *link_address = file_offset;
        return true;
    }
    file_offset -= object->image_offset;
    /* lld packs segments with different biases into one file page, so permissions must decide. */
    const struct segment *best = NULL;
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        bool overlaps = segment->file_offset - file_offset < size ||
                        file_offset - segment->file_offset < segment->memory_size;
        if (overlaps && (!best || (segment->executable && !best->executable)))
            best = segment;
    }
    if (best)
        *link_address = best->link_address - best->file_offset + file_offset;
    return best != NULL;
}
