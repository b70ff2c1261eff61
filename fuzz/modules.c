/* Binaries, whole or as loose sections: everything that can be asked of a module is asked. */
#include <stdlib.h>

#include <unspool/symbolize.h>

#include "fuzz.h"
#include "object/archive.h"
#include "object/module.h"
#include "object/pe/pe.h"

enum {
    MOST_RULES = 2000,
    PROBES = 48,
    USUAL_CODE_START = 0x1000, /* A symbol file does not say. */
    USUAL_CODE_SIZE = 0x120,
    WANT_ALL = UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS,
};

static const unspool_module_options options = {.size = sizeof options, .warn = use_message};

struct probes {
    uint64_t addresses[PROBES];
    size_t count, rule_count;
};

static void add_probe(struct probes *probes, uint64_t address)
{
    probes->addresses[probes->count++ % PROBES] = address;
}

static bool use_rule(void *context, const unspool_rule *rule)
{
    struct probes *probes = context;
    use_string(rule->text);
    if (probes && probes->rule_count % 5 == 0)
        add_probe(probes, rule->start);
    return probes && ++probes->rule_count < MOST_RULES;
}

static void spread_probes_over_code(struct probes *probes, const struct object *binary)
{
    for (size_t i = 0; i < binary->segments.count; i++) {
        const struct segment *segment = &binary->segments.items[i];
        uint64_t start = binary->breakpad ? USUAL_CODE_START : segment->link_address;
        uint64_t size = binary->breakpad ? USUAL_CODE_SIZE : segment->memory_size;
        for (uint64_t step = 0; segment->executable && step < PROBES / 2; step++)
            add_probe(probes, start + size / (PROBES / 2) * step);
    }
}

static void symbolize(unspool_module *module, const uint64_t *addresses, size_t count)
{
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    unspool_symbol_cursor *cursor = unspool_symbol_cursor_new(symbolizer, NULL);
    for (size_t i = 0; i < count; i++) {
        unspool_source_frame frames[8];
        unspool_source_info info;
        unspool_symbol_cursor_seek(cursor, addresses[i], WANT_ALL, frames, COUNT_OF(frames), &info);
        use_string(info.symbol);
        use_frames(info.frames, info.frame_count);
    }
    unspool_symbol_cursor_free(cursor);
    unspool_symbolizer_free(symbolizer);
}

void use_module(unspool_module *module)
{
    if (!module)
        return;
    struct probes probes = {0};
    unspool_rules_each(module, use_rule, &probes);
    spread_probes_over_code(&probes, module->binary);
    size_t count = MIN(probes.count, PROBES);
    for (size_t i = 0; i < count; i++)
        unspool_rule_at(module, probes.addresses[i], use_rule, NULL);
    symbolize(module, probes.addresses, count);
    unspool_module_prepare(module);
    unspool_module_close(module);
}

void fuzz_image(struct bytes input)
{
    unspool_error error = {0};
    /* Only a symbol file's name lets it be gzipped. */
    use_module(unspool_module_from_image("input.sym", input.data, input.size, &options, &error));
    use_message(NULL, error.message);
}

/* As a file, and as Windows has loaded it into a process that a minidump holds. */
void fuzz_pe(struct bytes input)
{
    fuzz_image(input);
    struct warner warner = {use_message, NULL};
    use_module(us_module_new(us_pe_from_loaded_image("input", input, warner, NULL), NULL, NULL));
}

void fuzz_archive(struct bytes input)
{
    struct bytes member;
    if (!us_archive_member(input, "lib/abi/libsubject.so", 0, &member))
        use_output(NULL, member.data, member.size);
    if (!us_archive_member(input, NULL, input.size / 2, &member))
        use_output(NULL, member.data, member.size);
}

/* Any .dwo file, package or supplement that a module asks for has the sections after its own. */
static struct object *find_among_parts(const struct finder *finder, const struct file_query *query,
                                       unspool_error *error)
{
    const struct copies *copies = (const struct copies *)finder;
    struct object *file = NULL;
    if (query->role != FILE_DEBUG && copies->own_count < copies->count)
        file = us_object_from_sections(
            "other", query->referrer->arch, copies->sections + copies->own_count,
            copies->count - copies->own_count, query->referrer->warner, error);
    if (file && (!query->accept || query->accept(query->accept_context, file)))
        return file;
    us_object_close(file);
    us_fail(error, UNSPOOL_ERROR_NO_FILE, "no such file");
    return NULL;
}

/*
 * A byte for the architecture, then parts that each have a name, a NUL, an address and bytes. A
 * part named "other" begins the sections of a further file.
 */
unspool_module *module_from_parts(struct bytes input, struct copies *copies)
{
    *copies = (struct copies){{find_among_parts}, .own_count = MOST_PARTS};
    struct cursor rest = cursor_over(input);
    unspool_arch arch = cursor_u8(&rest) % (UNSPOOL_ARCH_ARM + 1);
    for (; copies->count < MOST_PARTS && cursor_left(&rest); copies->count++) {
        struct bytes stored = next_part(&rest);
        size_t size = stored.size;
        /* A block of its own lets ASan see a read past the section's end. */
        uint8_t *copy = copies->parts[copies->count] = malloc(MAX(size, 1));
        struct cursor part = cursor_over((struct bytes){memcpy(copy, stored.data, size), size});
        const char *name = cursor_string(&part);
        uint64_t address = cursor_u64(&part);
        struct bytes data = cursor_rest(&part);
        copies->sections[copies->count] = (unspool_section){name, address, data.data, data.size};
        if (strcmp(name, "other") == 0)
            copies->own_count = copies->count;
    }
    copies->own_count = MIN(copies->own_count, copies->count);
    struct object *binary =
        us_object_from_sections("input", arch, copies->sections, copies->own_count,
                                (struct warner){use_message, NULL}, NULL);
    return us_module_new(binary, &copies->finder, NULL);
}

void free_copies(struct copies *copies)
{
    while (copies->count)
        free(copies->parts[--copies->count]);
}

void fuzz_sections(struct bytes input)
{
    struct copies copies;
    use_module(module_from_parts(input, &copies));
    free_copies(&copies);
}
