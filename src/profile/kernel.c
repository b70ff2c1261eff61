#include "profile/kernel.h"

#include "base/file.h"
#include "base/words.h"
#include "demangle/schemes.h"
#include "locate/locator.h"
#include "object/elf/elf.h"

enum {
    LARGEST_NOTES = 1 << 20,
};

static bool is_running_now(const struct kernel_identity *identity, bool has_our_release)
{
    struct text notes = {0};
    struct bytes ours = {0}, recorded = kernel_build_id(identity);
#if UNSPOOL_WITH_ELF
    if (us_file_read("/sys/kernel/notes", LARGEST_NOTES, &notes, NULL))
        ours = us_elf_build_id_in(text_bytes(&notes));
#endif
    bool is_same =
        ours.size && recorded.size ? us_build_id_matches(recorded, ours) : has_our_release;
    us_text_free(&notes);
    return is_same;
}

/* Replaces the kernel's table with the one at `path`, unless that cannot be used. */
static bool try_table(struct kernel *kernel, const char *path, enum kallsyms_author author,
                      unspool_error *error)
{
    const struct kernel_identity *identity = &kernel->identity;
    struct kallsyms table = {0};
    bool is_anchored = identity->anchor[0] && identity->anchor_address;
    bool is_usable =
        us_kallsyms_read(&table, path, author, identity->anchor, error) &&
        (!is_anchored || table.anchor_address ||
         us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: it does not list %s", path, identity->anchor));
    us_kallsyms_free(is_usable ? &kernel->table : &table);
    if (is_usable) {
        kernel->table = table;
        kernel->shift = is_anchored ? identity->anchor_address - table.anchor_address : 0;
    }
    return is_usable;
}

static bool try_known_tables(struct kernel *kernel, const unspool_locator *locator,
                             bool has_our_release, unspool_error *error)
{
    struct bytes build_id = kernel_build_id(&kernel->identity);
    struct text path = {0};
    if (build_id.size) {
        us_add_build_id_path(&path, locator->build_id_cache, build_id);
        text_add_string(&path, "/kallsyms");
    }
    bool is_cached =
        path.size && try_table(kernel, us_text_string(&path), KALLSYMS_BY_KERNEL, NULL);
    us_text_free(&path);
    /* A copy from an earlier boot cannot name modules, so the live table may be better. */
    if (is_cached && !kernel->shift)
        return true;
    if (is_running_now(&kernel->identity, has_our_release))
        return try_table(kernel, "/proc/kallsyms", KALLSYMS_BY_KERNEL, error) || is_cached;
    return is_cached ||
           us_fail(error, UNSPOOL_ERROR_NO_FILE,
                   "the running kernel is not known to be the recorded one; use --kallsyms");
}

void us_kernel_load(struct kernel *kernel, const unspool_recording_options *options,
                    bool has_our_release, bool is_needed)
{
    if (kernel->recorded.count || (kernel->stored && !kernel->stored->is_unfinished))
        return;
    is_needed &= !kernel->stored;
    unspool_error error;
    bool is_loaded = options->kallsyms
                         ? try_table(kernel, options->kallsyms, KALLSYMS_BY_ANYONE, &error)
                         : try_known_tables(kernel, options->locator, has_our_release, &error);
    if (!is_loaded && (is_needed || options->kallsyms || error.status == UNSPOOL_ERROR_NO_MEMORY))
        us_warn(&(struct warner){options->warn, options->warn_context},
                "kernel frames have no names: %s", error.message);
}

/* The table has "nf_nat" where the recording has "[nf_nat]" or ".../nf-nat.ko.xz". */
static bool is_module_named(const struct binary *binary, struct bytes name)
{
    const char *file = us_path_base_name(binary->path);
    file += *file == '[';
    for (struct cursor rest = cursor_over(name); cursor_left(&rest); file++) {
        char letter = (char)cursor_u8(&rest);
        if (letter != *file && !(letter == '_' && *file == '-'))
            return false;
    }
    return *file == '.' || *file == ']';
}

static bool find_symbol(const struct kernel *kernel, const struct binary *binary,
                        uint64_t runtime_address, struct kernel_symbol *symbol)
{
    uint64_t address = runtime_address - kernel->shift;
    if (!us_kallsyms_before(&kernel->table, address, symbol))
        return false;
    if (binary->kind == BINARY_KERNEL)
        return !symbol->module.size && address <= kernel->table.last_core_address;
    return symbol->module.size && !kernel->shift && symbol->address >= binary->start &&
           is_module_named(binary, symbol->module);
}

static void write_name(const void *context, struct text *name)
{
    const struct kernel_symbol *symbol = context;
    text_add(name, symbol->name.data, symbol->name.size);
}

static const char *recorded_function(const struct recorded_symbols *symbols,
                                     uint64_t runtime_address, uint64_t *start)
{
    const struct recorded_symbol *symbol = recorded_symbol_at(symbols, runtime_address);
    if (!symbol)
        return NULL;
    *start = symbol->address - symbols->bias;
    return symbol->name;
}

static const char *stored_function(struct stored_names *names, struct code_place place,
                                   uint64_t *start)
{
    const struct stored_symbol *symbol = us_stored_symbol(names, place);
    if (!symbol)
        return NULL;
    *start = place.file_offset - symbol->offset;
    return symbol->name;
}

const char *us_kernel_symbol(struct kernel *kernel, const struct binary *binary,
                             uint64_t runtime_address, bool is_return, uint64_t *start)
{
    struct code_place place = {binary->path, runtime_address, is_return};
    const char *name = kernel->stored ? stored_function(kernel->stored, place, start) : NULL;
    name = name ? name : recorded_function(&binary->symbols, runtime_address - is_return, start);
    if (name || kernel->recorded.count)
        return name ? name
                    : recorded_function(&kernel->recorded, runtime_address - is_return, start);

    /*
     * The kernel's chain does not tell an interrupted pc from a return address, so an address at a
     * function's start is taken for a pc. Padding never runs, so there it is a return address.
     */
    struct kernel_symbol symbol;
    bool is_found = find_symbol(kernel, binary, runtime_address, &symbol);
    if (is_return && is_found && symbol.address + kernel->shift == runtime_address &&
        us_is_kernel_padding(symbol.name))
        is_found = find_symbol(kernel, binary, runtime_address - 1, &symbol);
    if (!is_found)
        return NULL;
    *start = symbol.address + kernel->shift;
    return us_names_composed(&kernel->names, symbol.name.data, NULL, write_name, &symbol);
}

const char *us_kernel_function(struct kernel *kernel, const struct binary *binary,
                               uint64_t runtime_address, bool is_return, uint64_t *start)
{
    if (binary->kind == BINARY_KERNEL_FUNCTION) {
        *start = binary->start;
        return binary->path;
    }
    const char *name = us_kernel_symbol(kernel, binary, runtime_address, is_return, start);
    /* Only Rust mangles names in the kernel. */
    return name && is_of_cpp_or_rust(name) ? us_names_readable(&kernel->names, name) : name;
}

void us_kernel_free(struct kernel *kernel)
{
    us_names_free(&kernel->names);
    us_kallsyms_free(&kernel->table);
}
