#include "profile/naming.h"

#include "base/file.h"
#include "base/words.h"
#include "names/frames.h"
#include "profile/language_locations.h"
#include "profile/profiler.h"
#include "unwind/lookup.h"

static bool wants_inlines(const struct profiler *profiler, const struct location *location)
{
    size_t inlining = profiler->options.inlining;
    return inlining == UNSPOOL_INLINE_UNWOUND
               ? location_is_unwound(location)
               : inlining == UNSPOOL_INLINE_ALWAYS && location->kind != LOCATION_LONE_PC;
}

static uint64_t address_to_name(const struct location *location, unspool_module *module)
{
    return us_address_to_name(module, location->link_address,
                              location_is_return(location) ? ADDRESS_OF_RETURN
                                                           : ADDRESS_OF_INSTRUCTION);
}

static void name_user_code(struct profiler *profiler, const struct location *location,
                           bool wants_lines, struct location_names *names)
{
    struct binary_file *file = location->is_in_module ? location->binary->file : NULL;
    struct name_source source = {file ? file->symbolizer : NULL, file ? NULL : location->code};
    /* Generated code has its lines at hand. */
    unsigned want = UNSPOOL_WANT_SYMBOL | (wants_lines || !file ? UNSPOOL_WANT_LINES : 0U) |
                    (wants_inlines(profiler, location) ? UNSPOOL_WANT_FUNCTIONS : 0U);
    uint64_t address = address_to_name(location, file ? file->module : NULL);
    unspool_source_info info;
    us_name_address(source, address, want, names->frames, &info);
    if (file)
        us_count_file(&profiler->binaries, file);
    names->frame_count = MAX(info.frame_count, 1);
    names->symbol = info.symbol;
    names->symbol_offset = location->link_address - info.symbol_address;
}

/* The source's symbols fill the gaps in a file's, and overrule a file that was taken on trust. */
static void name_from_recorded_symbols(struct profiler *profiler, const struct location *location,
                                       struct location_names *names)
{
    struct binary *binary = location->binary;
    const struct recorded_symbol *symbol =
        recorded_symbol_at(&binary->symbols, location->file_offset - location_is_return(location));
    if (!symbol) {
        binary->was_missed = true;
        return;
    }
    const char *name = us_names_readable(&profiler->kernel.names, symbol->name);
    uint64_t offset = location->file_offset + binary->symbols.bias - symbol->address;
    /* Another build may have another function at the very same address. */
    if (names->symbol && (binary->has_recorded_id ||
                          (names->symbol_offset == offset && strcmp(names->symbol, name) == 0)))
        return;
    if (!binary->has_recorded_id) {
        names->frame_count = 1;
        names->frames[0] = (unspool_source_frame){0};
    }
    names->symbol = name;
    names->symbol_offset = offset;
}

/* The vdso is the kernel's, so after a reboot it may be gone, or another may be taken on trust. */
static void name_vdso_from_stored_names(struct profiler *profiler, const struct location *location,
                                        struct location_names *names)
{
    const struct stored_symbol *symbol =
        us_stored_symbol(profiler->source->stored_names, place_of_location(location));
    if (!symbol) {
        location->binary->was_missed = true;
        return;
    }
    location->binary->has_stored_name = true;
    bool is_same = names->symbol && names->symbol_offset == symbol->offset &&
                   strcmp(names->symbol, symbol->name) == 0;
    if (is_same || (names->symbol && location->binary->has_recorded_id))
        return;
    names->frame_count = 1;
    names->frames[0] = (unspool_source_frame){0};
    names->symbol = symbol->name;
    names->symbol_offset = symbol->offset;
}

void us_name_location(struct profiler *profiler, const struct location *location, bool wants_lines,
                      struct location_names *names)
{
    names->symbol = NULL;
    names->frame_count = 1;
    names->frames[0] = (unspool_source_frame){0};
    if (location->is_in_module || location->code) {
        name_user_code(profiler, location, wants_lines, names);
    } else if (location_is_of_language(location)) {
        us_name_language_location(location, wants_inlines(profiler, location), names);
    } else if (location->binary && is_kernel_kind(location->binary->kind)) {
        uint64_t start = 0;
        names->symbol =
            us_kernel_function(&profiler->kernel, location->binary, location->file_offset,
                               location_is_return(location), &start);
        names->symbol_offset = location->file_offset - start;
    }
    if (location_is_in_file(location) && location->binary->symbols.count && !location->code)
        name_from_recorded_symbols(profiler, location, names);
    else if (location->binary && binary_is_vdso(location->binary))
        name_vdso_from_stored_names(profiler, location, names);
    if (names->symbol)
        names->frames[names->frame_count - 1].function = names->symbol;
}

void us_index_symbols_of_batch(const struct batch *batch)
{
    if (!batch->samples.count)
        return;
    const struct sample *last = &batch->samples.items[batch->samples.count - 1];
    for (size_t i = 0; i < last->frame_count; i++) {
        const struct location *location = frames_of_sample(batch, last)[i].tag;
        if (location_rendering(location) || !location->is_in_module)
            continue;
        unspool_module *module = location->binary->file->module;
        if (!once_is_running(&module->symbols_indexed))
            us_module_symbols(module);
    }
}

static bool find_start_of_function(const struct location *location, uint64_t *start)
{
    const struct binary *binary = location->binary;
    /* A file that was taken on trust, against the source's own symbols, may be another build. */
    if (!binary || !location->is_in_module || (binary->symbols.count && !binary->has_recorded_id))
        return false;
    unspool_module *module = binary->file->module;
    return us_find_table_function(module, address_to_name(location, module), start);
}

void us_add_stand_in_name(const struct location *location, bool is_inlined, struct text *text)
{
    const char *name = location->binary ? us_path_base_name(location->binary->name) : "unknown";
    uint64_t start;
    if (*name == '[') {
        text_add_string(text, name);
    } else if (!is_inlined && find_start_of_function(location, &start)) {
        text_add_string(text, name);
        text_add_string(text, "+0x");
        us_text_add_hex(text, start, 0, '0');
    } else {
        us_text_format(text, "[%s]", name);
    }
}

struct bytes us_binary_of_stand_in(const char *name)
{
    struct bytes whole = bytes_of_string(name);
    if (*name == '[' && name[whole.size - 1] == ']')
        return bytes_slice(whole, 1, whole.size - 2);
    const char *plus = strrchr(name, '+');
    const char *digits = plus && string_begins_with(plus, "+0x") ? plus + strlen("+0x") : "";
    bool has_address = *digits && !digits[strspn(digits, "0123456789abcdef")];
    return bytes_slice(whole, 0, has_address ? (size_t)(plus - name) : 0);
}

void us_add_name_of_thread(const struct dict_entry *name, int32_t tid, struct text *text)
{
    if (name) {
        text_add(text, name->key, name->key_size);
    } else {
        text_add_char(text, ':');
        us_text_add_signed(text, tid, 0);
    }
}

void us_add_name_of_end(unspool_end end, struct text *text)
{
    us_text_format(text, "[%s%s]",
                   end == UNSPOOL_END_NO_USER_STACK ? "" : "cut: ", unspool_end_name(end));
}
