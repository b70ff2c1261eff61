/* The layouts are those of PKWARE's APPNOTE, section 4.3. An APK is never in the 64-bit form. */
#include "object/archive.h"

enum {
    DIRECTORY_END = 0x06054b50,
    DIRECTORY_END_SIZE = 22,
    DIRECTORY_ENTRY = 0x02014b50,
    LONGEST_COMMENT = UINT16_MAX,
    STORED = 0,
};

static struct bytes find_directory(struct bytes archive)
{
    for (uint64_t comment = 0; comment <= LONGEST_COMMENT; comment++) {
        struct cursor end = cursor_at(archive, archive.size - comment - DIRECTORY_END_SIZE);
        if (cursor_u32(&end) == DIRECTORY_END) {
            cursor_skip(&end, 8);
            uint32_t size = cursor_u32(&end);
            return bytes_slice(archive, cursor_u32(&end), size);
        }
    }
    return (struct bytes){0};
}

/* The padding that aligns a member is in its own header, not in the directory. */
static struct bytes contents_after_header(struct bytes archive, uint64_t header, uint32_t size)
{
    struct cursor cursor = cursor_at(archive, header + 26);
    uint32_t name_size = cursor_u16(&cursor), extra_size = cursor_u16(&cursor);
    cursor_skip(&cursor, name_size + extra_size);
    return cursor_bytes(&cursor, size);
}

const char *us_archive_member(struct bytes archive, const char *name, uint64_t offset,
                              struct bytes *member)
{
    struct cursor entries = cursor_over(find_directory(archive));
    if (!cursor_left(&entries))
        return "the archive is cut short or damaged";
    while (cursor_u32(&entries) == DIRECTORY_ENTRY) {
        cursor_skip(&entries, 6);
        uint16_t method = cursor_u16(&entries);
        cursor_skip(&entries, 8);
        uint32_t size = cursor_u32(&entries);
        cursor_skip(&entries, 4);
        uint32_t name_size = cursor_u16(&entries), extra_size = cursor_u16(&entries),
                 comment_size = cursor_u16(&entries);
        cursor_skip(&entries, 8);
        uint32_t header = cursor_u32(&entries);
        struct bytes its_name = cursor_bytes(&entries, name_size);
        cursor_skip(&entries, extra_size + comment_size);
        if (name ? !bytes_equal(its_name, bytes_of_string(name)) : offset < header)
            continue;
        *member = contents_after_header(archive, header, size);
        if (name || (member->size && offset - (uint64_t)(member->data - archive.data) < size))
            return method == STORED ? NULL : "it is compressed in the archive";
    }
    return name ? "the archive has no such member" : "it is an archive; name a member after '!/'";
}
