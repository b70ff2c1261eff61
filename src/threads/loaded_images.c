/* What can be learnt of a binary from the memory that it is loaded in. */
#include "object/elf/elf.h"
#include "object/pe/pe.h"
#include "threads/target.h"

enum {
    LARGEST_NOTES = 4096,
    LARGEST_LOADED_FILE = 1 << 30,
};

struct loaded {
    struct target *target;
    uint64_t load_bias;
    struct object *header;
    uint8_t *file;
    uint64_t file_size;
};

typedef struct object *parse_fn(const char *name, struct bytes file, struct warner warner,
                                unspool_error *error);

/* Takes over the arena that holds the file. An empty file gives NULL. */
static struct object *object_in_arena(struct target *target, parse_fn *parse, const char *name,
                                      struct arena *arena, struct bytes file, struct warner warner)
{
    unspool_error error = {0};
    struct object *object = file.size ? parse(name, file, warner, &error) : NULL;
    allocated(target, error.status != UNSPOOL_ERROR_NO_MEMORY);
    if (object)
        object->image_memory = *arena;
    else
        us_arena_free(arena);
    return object;
}

/* Room for the copy of a whole binary. NULL if memory or the target's budget has run out. */
static uint8_t *room_for_copy(struct target *target, struct arena *arena, uint64_t size)
{
    if (size > target->copy_budget)
        return NULL;
    target->copy_budget -= size;
    uint8_t *room = us_arena_alloc(arena, (size_t)size);
    allocated(target, room);
    return room;
}

/* ---- ELF ---- */

/* Looks in a segment of notes, which patchelf moves far from the header. False ends the visit. */
static bool lacks_build_id(void *context, const struct program_header *header)
{
    struct loaded *loaded = context;
    uint8_t notes[LARGEST_NOTES];
    size_t size = (size_t)MIN(header->file_size, sizeof notes);
    if (header->type != PT_NOTE ||
        !us_read_target(loaded->target, loaded->load_bias + header->segment.link_address, notes,
                        size))
        return true;
    struct bytes id = us_elf_build_id_in((struct bytes){notes, size});
    id.data = id.size ? us_arena_copy(&loaded->header->image_memory, id.data, id.size) : NULL;
    if (id.size && allocated(loaded->target, id.data))
        loaded->header->build_id = id;
    return !id.data;
}

/* lld maps a small file from offset 0 several times, so only its segments tell the base. */
static void correct_base(struct image *image, const struct object *header)
{
    const struct file_mapping *code = image->ranges.items;
    uint64_t link_address;
    if (image->has_file_offsets && image->ranges.count && !code->file_offset &&
        us_object_link_address_of(header, 0, code->end - code->start, &link_address))
        image->base = code->start - link_address + us_link_base(header);
}

struct object *us_read_loaded_header(struct target *target, struct image *image)
{
    struct arena arena = {0};
    uint8_t *page = us_arena_alloc(&arena, SMALLEST_PAGE);
    bool is_read =
        allocated(target, page) && us_read_target(target, image->base, page, SMALLEST_PAGE);
    struct object *header =
        object_in_arena(target, us_object_from_image, image->path, &arena,
                        (struct bytes){page, is_read ? SMALLEST_PAGE : 0}, (struct warner){0});
    if (!header || header->format != &us_elf_format || !header->segments.count) {
        us_object_close(header);
        return NULL;
    }
    correct_base(image, header);
    struct loaded loaded = {target, image->base - us_link_base(header), .header = header};
    if (!header->build_id.size)
        us_elf_visit_program_headers(header->image, lacks_build_id, &loaded);
    return header;
}

/* Fails if a segment's last byte cannot be read: most dumps lack code, and then need no copy. */
static bool measure_segment(void *context, const struct program_header *header)
{
    struct loaded *loaded = context;
    const struct segment *segment = &header->segment;
    if (header->type != PT_LOAD || !header->file_size)
        return true;
    loaded->file_size = MAX(loaded->file_size, segment->file_offset + header->file_size);
    uint64_t last_address = loaded->load_bias + segment->link_address + header->file_size - 1;
    return MAX(segment->file_offset, header->file_size) <= LARGEST_LOADED_FILE / 2 &&
           us_read_target(loaded->target, last_address, &(char){0}, 1);
}

static bool copy_segment(void *context, const struct program_header *header)
{
    struct loaded *loaded = context;
    return header->type != PT_LOAD || !header->file_size ||
           us_read_target(loaded->target, loaded->load_bias + header->segment.link_address,
                          loaded->file + header->segment.file_offset, (size_t)header->file_size);
}

static bool copy_segments(struct loaded *loaded, const struct object *header)
{
    size_t word = header->address_size, section_table_field = 24 + 2 * word;
    memset(loaded->file, 0, (size_t)loaded->file_size);
    if (loaded->file_size < section_table_field + word ||
        !us_elf_visit_program_headers(header->image, copy_segment, loaded))
        return false;
    memset(loaded->file + section_table_field, 0, word); /* Section headers are not loaded. */
    return true;
}

struct object *us_read_loaded_elf(struct target *target, const struct image *image,
                                  const struct object *header)
{
    struct loaded loaded = {target, .load_bias = image->base - us_link_base(header)};
    if (!us_elf_visit_program_headers(header->image, measure_segment, &loaded))
        return NULL;
    /* The kernel maps the whole of a vdso's file. */
    bool is_whole = image->is_vdso && image->has_file_offsets && image->ranges.count;
    if (is_whole)
        loaded.file_size = image->ranges.items->end - image->base;
    struct arena arena = {0};
    loaded.file = room_for_copy(target, &arena, loaded.file_size);
    size_t size = (size_t)loaded.file_size;
    bool is_copied =
        loaded.file && (is_whole ? us_read_target(target, image->base, loaded.file, size)
                                 : copy_segments(&loaded, header));
    return object_in_arena(target, us_object_from_image, image->path, &arena,
                           (struct bytes){loaded.file, is_copied ? size : 0}, target->warner);
}

/* ---- PE ---- */

struct object *us_read_loaded_pe(struct target *target, const struct image *image)
{
#if UNSPOOL_WITH_PE
    if (!us_saved_memory_at(target, image->base).size)
        return NULL;
    struct arena arena = {0};
    size_t size = image->evidence.image_size;
    uint8_t *copy = room_for_copy(target, &arena, size);
    bool is_copied = copy && us_read_saved_memory(target, image->base, copy, size);
    return object_in_arena(target, us_pe_from_loaded_image, image->path, &arena,
                           (struct bytes){copy, is_copied ? size : 0}, target->warner);
#else
    (void)target, (void)image;
    return NULL;
#endif
}
