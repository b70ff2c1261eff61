/* From a Linux process's mappings to the binaries that it has loaded. */
#include "jit/changes.h"
#include "jit/paths.h"
#include "threads/target.h"
#include "unwind/lookup.h"

enum {
    FARTHEST_HEADER = 64, /* In mappings. */
};

void us_parse_maps(struct target *target, struct bytes text, struct mapping_list *list)
{
    for (struct cursor lines = cursor_over(text); cursor_left(&lines);) {
        struct maps_line line = cursor_maps_line(&lines);
        if (line.start < line.end)
            allocated(target, vec_push(&list->lines, line));
    }
}

static bool has_elf_header(struct target *target, const struct maps_line *line)
{
    char magic[4];
    return us_read_target(target, line->start, magic, sizeof magic) &&
           memcmp(magic, "\177ELF", sizeof magic) == 0;
}

/* The nearest mapping of the same file that has its start, or in an APK that of a library. */
static const struct maps_line *find_header(struct target *target, const struct mapping_list *list,
                                           const struct maps_line *code, size_t index)
{
    bool is_archive =
        bytes_equal(bytes_slice(code->path, code->path.size - 4, 4), bytes_of_string(".apk"));
    for (size_t back = 0; back <= MIN(index, FARTHEST_HEADER); back++) {
        const struct maps_line *line = &list->lines.items[index - back];
        if (bytes_equal(line->path, code->path) &&
            (!line->file_offset || (is_archive && has_elf_header(target, line))))
            return line;
    }
    return NULL;
}

/* Some programs move their code to huge pages, which leaves a hole among the file's mappings. */
static struct maps_line see_through_overlay(const struct mapping_list *list, size_t index)
{
    const struct maps_line *line = &list->lines.items[index];
    if (index == 0 || index + 1 == list->lines.count || !line[-1].path.size)
        return *line;
    uint64_t bias = line[-1].start - line[-1].file_offset;
    bool fills_hole = line[-1].end == line->start && line[1].start == line->end &&
                      bytes_equal(line[-1].path, line[1].path) &&
                      line[1].start - line[1].file_offset == bias;
    if (!fills_hole)
        return *line;
    return (struct maps_line){
        .start = line->start,
        .end = line->end,
        .file_offset = line->start - bias,
        .inode = line[-1].inode,
        .is_executable = true,
        .path = line[-1].path,
        .is_readable = true,
    };
}

static struct image *image_of_line(struct target *target, const struct mapping_list *list,
                                   const struct maps_line *line, size_t index)
{
    const char *path = us_keep_bytes(target, line->path);
    if (us_names_jitdump(path)) {
        allocated(target, vec_push(&target->jitdump_paths, path));
        return NULL;
    }
    if (!*path || us_names_anonymous_memory(path, true))
        return NULL;
    const struct maps_line *header = find_header(target, list, line, index);
    if (us_names_anonymous_memory(path, false) && !(header && has_elf_header(target, header)))
        return NULL;
    struct image *image =
        us_image_at(target, line->path, header ? header->start : line->start - line->file_offset);
    if (image) {
        image->has_file_offsets = true;
        image->evidence.inode = line->inode;
    }
    return image;
}

/* qemu's trampoline starts its page, but a return address is looked up at minus one. */
static bool needs_byte_before(struct target *target, uint64_t start)
{
    struct row row = {0};
    return us_find_trampoline_row(us_arch(target->arch), us_saved_memory_at(target, start), 0,
                                  UNSPOOL_ADDRESS_RETURN, &row) &&
           start && !us_space_region(target->space, start - 1);
}

void us_add_mappings(struct target *target, const struct mapping_list *list)
{
    for (size_t i = 0; i < list->lines.count; i++) {
        if (!list->lines.items[i].is_executable)
            continue;
        struct maps_line line = see_through_overlay(list, i);
        line.start -= !line.path.size && needs_byte_before(target, line.start);
        us_add_code_range(target, image_of_line(target, list, &line, i),
                          (struct file_mapping){line.start, line.end, line.file_offset});
    }
}
