/* The dynamic loader's list of what it has loaded, which the program's DT_DEBUG leads to. */
#include "base/sort.h"
#include "threads/core.h"

enum {
    DT_DEBUG = 21,
    MOST_LIBRARIES = 1 << 13,
};

/* qemu leaves out read-only pages, such as the one where the program names its loader. */
static struct bytes string_at(const struct target *target, const struct image *program,
                              uint64_t address)
{
    struct bytes bytes = us_saved_memory_at(target, address);
    if (!bytes.size && program && program->module) {
        const struct object *binary = program->module->binary;
        bytes = us_object_bytes_at(binary, address - program->base + us_link_base(binary));
    }
    struct cursor cursor = cursor_over(bytes_surviving(bytes, 0, LONGEST_PATH));
    return cursor_until(&cursor, 0);
}

static uint64_t word_at(const struct core *core, uint64_t address)
{
    uint64_t word = 0;
    return us_read_saved_memory(core->target, address, &word, core->word_size) ? word : 0;
}

/* Gives an image the code from its base up to `last`. `budget` bounds the segments visited. */
static void claim_code(const struct core *core, struct image *image, uint64_t last, size_t *budget)
{
    const struct maps_line *segments = core->segments.lines.items;
    size_t count = core->segments.lines.count;
    for (size_t i = count_keys_up_to(segments, count, sizeof *segments, image->base - 1);
         i < count && segments[i].start <= last && *budget; i++, --*budget) {
        if (segments[i].is_executable)
            us_add_code_range(core->target, image,
                              (struct file_mapping){segments[i].start, segments[i].end, 0});
    }
}

static struct image *add_program(const struct core *core, size_t *budget)
{
    struct target *target = core->target;
    struct bytes path = string_at(target, NULL, core->auxiliary[AT_EXECFN]);
    struct cursor words = cursor_over(core->command_line);
    uint64_t base = core->auxiliary[AT_PHDR] / SMALLEST_PAGE * SMALLEST_PAGE;
    struct image *program =
        base ? us_image_at(target, path.size ? path : cursor_word(&words), base) : NULL;
    target->program = program;
    if (program) {
        program->evidence.entry_address = core->auxiliary[AT_ENTRY];
        claim_code(core, program, core->auxiliary[AT_ENTRY], budget);
        us_seek_image(target, program);
    }
    return program;
}

static uint64_t find_first_link(const struct core *core, const struct image *program)
{
    const struct object *binary = program->module->binary;
    const struct section *dynamic = us_object_section(binary, ".dynamic");
    size_t word = core->word_size;
    for (uint64_t offset = 0; dynamic && offset < dynamic->stored.size; offset += 2 * word) {
        uint64_t entry = program->base - us_link_base(binary) + dynamic->link_address + offset;
        if (word_at(core, entry) == DT_DEBUG)
            return word_at(core, word_at(core, entry + word) + word);
    }
    return 0;
}

void us_add_linked_images(const struct core *core)
{
    struct target *target = core->target;
    size_t word = core->word_size, budget = core->segments.lines.count;
    const struct image *program = add_program(core, &budget);
    uint64_t link = program && program->module ? find_first_link(core, program) : 0;
    for (size_t count = 0; link && count < MOST_LIBRARIES; count++) {
        uint64_t base = word_at(core, link), dynamic = word_at(core, link + 2 * word);
        struct bytes path = string_at(target, program, word_at(core, link + word));
        bool is_new = base && base != program->base && base != core->auxiliary[AT_SYSINFO_EHDR];
        struct image *library = is_new && path.size ? us_image_at(target, path, base) : NULL;
        if (library) {
            library->evidence.dynamic_address = dynamic;
            claim_code(core, library, dynamic, &budget);
        }
        link = word_at(core, link + 3 * word);
    }
}
