#include "jit/code.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/stamp.h"
#include "demangle/schemes.h"
#include "unwind/tables/cfi.h"

enum {
    MOST_FUNCTIONS = 1 << 26,
};

/* Lays copies out after a struct. With no `memory`, it only measures them. */
struct packer {
    char *memory;
    size_t size;
};

static void *pack(struct packer *packer, const void *data, size_t size)
{
    size_t offset = packer->size;
    packer->size += size;
    if (packer->memory && data)
        memcpy(packer->memory + offset, data, size);
    return packer->memory ? packer->memory + offset : NULL;
}

static const char *pack_string(struct packer *packer, const char *string)
{
    return string ? pack(packer, string, strlen(string) + 1) : NULL;
}

/* Neighbours mostly have the same strings, and then share them. */
static void pack_strings(struct packer *packer, const unspool_code *given, unspool_code_line *lines)
{
    const char *file = NULL, *function = NULL;
    for (size_t i = 0; i < given->line_count; i++) {
        const unspool_code_line *line = &given->lines[i];
        if (!i || line->file != line[-1].file)
            file = pack_string(packer, line->file);
        if (!i || line->function != line[-1].function)
            function = pack_string(packer, line->function);
        if (lines)
            lines[i] = (unspool_code_line){line->offset, line->line, file, function};
    }
}

static int compare_lines(const void *a, const void *b)
{
    const unspool_code_line *first = a, *second = b;
    return (first->offset > second->offset) - (first->offset < second->offset);
}

/* Each begins with the address of its function. */
static int compare_functions(const void *a, const void *b)
{
    uint32_t first, second;
    memcpy(&first, a, sizeof first);
    memcpy(&second, b, sizeof second);
    return (first > second) - (first < second);
}

static void pack_functions(struct packer *packer, const unspool_code *given,
                           struct dynamic_table *table)
{
    size_t entry_size = pe_entry_size(given->arch);
    size_t size = given->function_count * entry_size;
    void *entries = pack(packer, given->function_table, size);
    if (!entries || !size)
        return;
    qsort(entries, given->function_count, entry_size, compare_functions);
    *table = (struct dynamic_table){
        given->arch, given->function_table_base, {entries, size}, given->read, given->context};
}

static void pack_code(struct packer *packer, const unspool_code *given, struct bytes instructions,
                      uint8_t address_size)
{
    struct generated_code *code = pack(packer, NULL, sizeof *code);
    struct table_room *table = pack(packer, NULL, given->eh_frame_size ? sizeof *table : 0);
    struct dynamic_table *functions =
        pack(packer, NULL, given->function_count ? sizeof *functions : 0);
    unspool_code_line *lines = pack(packer, NULL, given->line_count * sizeof *lines);
    pack_functions(packer, given, functions);
    pack_strings(packer, given, lines);
    const char *name = pack_string(packer, given->name ? given->name : "");
    instructions.data = pack(packer, instructions.data, instructions.size);
    struct cfi_section eh_frame = {
        .bytes = {pack(packer, given->eh_frame, given->eh_frame_size), given->eh_frame_size},
        .link_address =
            given->eh_frame_address ? given->eh_frame_address : (uintptr_t)given->eh_frame,
        .address_size = address_size,
        .is_eh_frame = true,
        .text_address = given->start,
    };
    if (!code)
        return;
    qsort(lines, given->line_count, sizeof *lines, compare_lines);
    *code = (struct generated_code){
        .holders = 1,
        .stamp = us_new_stamp(),
        .start = given->start,
        .name = name,
        .lines = lines,
        .line_count = given->line_count,
        .instructions = instructions,
        .eh_frame = eh_frame.bytes.size && us_cfi_open_section(eh_frame, table) ? table : NULL,
        .functions = given->function_count ? functions : NULL,
        .find_rule = given->find_rule,
        .context = given->context,
    };
}

struct generated_code *us_code_new(const unspool_code *description, struct bytes instructions,
                                   uint8_t address_size, unspool_error *error)
{
    struct packer measure = {0};
    pack_code(&measure, description, instructions, address_size);
    struct packer packer = {malloc(measure.size), 0};
    if (packer.memory)
        pack_code(&packer, description, instructions, address_size);
    else
        us_fail_memory(error);
    return (struct generated_code *)packer.memory;
}

struct generated_code *us_code_named(uint64_t start, struct bytes name)
{
    struct generated_code *code = calloc(1, sizeof *code + name.size + 1);
    if (!code)
        return NULL;
    *code = (struct generated_code){
        .holders = 1, .stamp = us_new_stamp(), .start = start, .name = (char *)(code + 1)};
    if (name.size)
        memcpy(code + 1, name.data, name.size);
    return code;
}

unspool_code_line us_code_source(const struct generated_code *code, uint64_t link_address)
{
    size_t low = 0;
    for (size_t high = code->line_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (code->lines[middle].offset <= link_address - code->start)
            low = middle + 1;
        else
            high = middle;
    }
    unspool_code_line source = low ? code->lines[low - 1] : (unspool_code_line){0};
    source.function = source.function ? source.function : code->name;
    return source;
}

static uint8_t address_size_of(unspool_arch arch)
{
    return !arch ? sizeof(void *) : arch == UNSPOOL_ARCH_X86 || arch == UNSPOOL_ARCH_ARM ? 4 : 8;
}

static bool check_function_table(const unspool_code *code, unspool_error *error)
{
    unspool_arch arch = code->arch;
    if (!code->function_table || !code->read || code->function_count > MOST_FUNCTIONS ||
        (arch != UNSPOOL_ARCH_X86_64 && arch != UNSPOOL_ARCH_AARCH64))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "a function table needs at most %d entries, for x86-64 or aarch64, and a "
                       "way to read memory",
                       MOST_FUNCTIONS);
#if UNSPOOL_WITH_PE
    return true;
#else
    return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build cannot read function tables");
#endif
}

bool unspool_space_add_code(unspool_space *space, const unspool_code *given, unspool_error *error)
{
    unspool_code description;
    if (!us_read_options(&description, sizeof description, given, error))
        return false;
    if (description.start >= description.end)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a range of code must end after it starts");
    if ((description.line_count && !description.lines) ||
        (description.eh_frame_size && !description.eh_frame))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "a range of code has a size for lines or a table that it lacks");
    if (description.function_count && !check_function_table(&description, error))
        return false;

    struct region region = {
        .start = description.start,
        .end = description.end,
        .code =
            us_code_new(&description, (struct bytes){0}, address_size_of(description.arch), error),
        .tag = description.tag,
    };
    bool is_added = region.code != NULL;
    if (is_added && description.eh_frame_size && !region.code->eh_frame)
        is_added = us_fail(error, UNSPOOL_ERROR_FORMAT,
                           "%s at %#" PRIx64 ": its .eh_frame has no entry that can be read",
                           region.code->name, region.start);
    is_added = is_added && us_space_add(space, LAYER_CODE, &region, error);
    if (is_added)
        region.code->release = description.release;
    us_code_release(region.code);
    return is_added;
}

bool unspool_space_remove_code(unspool_space *space, uint64_t start, uint64_t end,
                               unspool_error *error)
{
    return us_space_remove(space, LAYER_CODE, start, end, error);
}

bool unspool_space_find_code(const unspool_space *space, uint64_t runtime_address,
                             unspool_code_line *source)
{
    const struct region *region = us_space_region(space, runtime_address);
    if (region && region->code)
        *source = us_code_source(region->code, runtime_address - region->load_bias);
    return region && region->code;
}

struct bytes us_readable_jit_name(struct bytes name, struct jit_name_room *room)
{
    char raw[sizeof room->text];
    if (!name.size || name.data[0] != 'L' || name.size >= sizeof raw)
        return name;
    memcpy(raw, name.data, name.size);
    raw[name.size] = '\0';
    return us_demangle_java(raw, room->text, sizeof room->text) ? bytes_of_string(room->text)
                                                                : name;
}
