#include "locate/vdso.h"

#include "base/system.h"

/* The kernel maps its whole vdso image, whose section headers come last. */
static struct bytes own_vdso(void)
{
    bool is_64_bit = sizeof(void *) == 8;
    const uint8_t *image = us_own_vdso();
    struct cursor header = cursor_at((struct bytes){image, image ? 64 : 0}, is_64_bit ? 40 : 32);
    uint64_t table_offset = cursor_uint(&header, sizeof(void *));
    cursor_skip(&header, 10);
    uint64_t entry_size = cursor_u16(&header), entry_count = cursor_u16(&header);
    return (struct bytes){image, (size_t)(table_offset + entry_size * entry_count)};
}

static struct object *read_32_bit_vdso(struct search *search, unspool_error *error)
{
    struct text image = {0};
    struct arena memory = {0};
#if CAN_READ_32_BIT_VDSO
    us_read_32_bit_vdso(&image);
#endif
    struct bytes copy = {us_arena_copy(&memory, image.data, image.size), image.size};
    struct object *vdso = NULL;
    if (image.failed || (copy.size && !copy.data))
        us_fail_memory(error);
    else
        vdso = us_object_from_image("this kernel's 32-bit vdso", copy, search->warner, error);
    if (vdso)
        vdso->image_memory = memory;
    else
        us_arena_free(&memory);
    us_text_free(&image);
    return vdso;
}

void us_search_try_running_vdso(struct search *search, bool is_32_bit)
{
    unspool_error error = {0};
    struct object *vdso =
        is_32_bit && sizeof(void *) == 8
            ? read_32_bit_vdso(search, &error)
            : us_object_from_image("our own vdso", own_vdso(), search->warner, &error);
    if (vdso)
        us_search_consider(search, vdso);
    else if (error.status == UNSPOOL_ERROR_NO_MEMORY)
        us_search_lacks_memory(search);
}
