#include "object/module.h"

#include <stdlib.h>

#include "base/stamp.h"

unspool_module *us_module_new(struct object *binary, const struct finder *finder,
                              unspool_error *error)
{
    if (!binary)
        return NULL;
    unspool_module *module = calloc(1, sizeof *module);
    if (!module) {
        us_object_close(binary);
        us_fail_memory(error);
        return NULL;
    }
    atomic_init(&module->holders, 1);
    module->stamp = us_new_stamp();
    module->binary = binary;
    module->finder = finder;
    return module;
}

static struct warner warner_of(const unspool_module_options *options)
{
    return (struct warner){options->warn, options->warn_context};
}

unspool_module *unspool_module_open(const char *path, const unspool_module_options *given,
                                    unspool_error *error)
{
    unspool_module_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    struct wanted_part wanted = {options.offset_in_archive, .slice = options.slice};
    return us_module_new(us_object_open(path, &wanted, warner_of(&options), error),
                         (const struct finder *)options.locator, error);
}

unspool_module *unspool_module_from_image(const char *name, const void *data, size_t data_size,
                                          const unspool_module_options *given, unspool_error *error)
{
    unspool_module_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    struct bytes image = {data, data_size};
    struct wanted_part wanted = {.slice = options.slice};
    return us_module_new(us_object_from_part(name, image, &wanted, warner_of(&options), error),
                         (const struct finder *)options.locator, error);
}

unspool_module *unspool_module_from_sections(const char *name, unspool_arch arch,
                                             const unspool_section *sections, size_t section_count,
                                             const unspool_module_options *given,
                                             unspool_error *error)
{
    unspool_module_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    return us_module_new(
        us_object_from_sections(name, arch, sections, section_count, warner_of(&options), error),
        (const struct finder *)options.locator, error);
}

unspool_module *us_module_hold(unspool_module *module)
{
    if (module)
        atomic_fetch_add_explicit(&module->holders, 1, memory_order_relaxed);
    return module;
}

static void free_derived(unspool_module *module)
{
    if (module->unwind_tables.data)
        module->unwind_tables.release(module->unwind_tables.data);
    us_symbol_index_free(&module->symbols);
    us_object_close(module->mini_debug);
    us_object_close(module->debug);
}

size_t us_module_size(const unspool_module *module)
{
    return sizeof *module + us_object_size(module->binary) + heap_count_get(&module->index_size) +
           us_object_size(once_is_done(&module->debug_sought) ? module->debug : NULL) +
           us_object_size(once_is_done(&module->mini_debug_sought) ? module->mini_debug : NULL);
}

void us_module_trim(unspool_module *module)
{
    free_derived(module);
    module->debug = module->mini_debug = NULL;
    module->unwind_tables.data = NULL;
    once_reset(&module->debug_sought);
    once_reset(&module->mini_debug_sought);
    once_reset(&module->symbols_indexed);
    once_reset(&module->unwind_tables.made);
    heap_count_set(&module->index_size, 0);
    us_object_trim(module->binary);
    module->stamp = us_new_stamp();
}

void unspool_module_close(unspool_module *module)
{
    if (!module || atomic_fetch_sub_explicit(&module->holders, 1, memory_order_acq_rel) > 1)
        return;
    free_derived(module);
    us_object_close(module->binary);
    free(module);
}

bool unspool_module_is_intact(unspool_module *module, unspool_error *error)
{
    struct object *debug = once_is_done(&module->debug_sought) ? module->debug : NULL;
    bool is_debug_intact = us_object_is_intact(debug, error);
    return us_object_is_intact(module->binary, error) && is_debug_intact;
}

unspool_arch unspool_module_arch(const unspool_module *module)
{
    return module->binary->arch;
}

bool unspool_module_section(const unspool_module *module, const char *name,
                            unspool_section *section)
{
    for (size_t i = 0; i < module->binary->sections.count; i++) {
        const struct section *found = &module->binary->sections.items[i];
        if (strcmp(found->name, name) == 0) {
            bool is_at_hand = !found->compression && found->stored.size == found->size;
            *section =
                (unspool_section){found->name, found->link_address,
                                  is_at_hand ? found->stored.data : NULL, (size_t)found->size};
            return true;
        }
    }
    return false;
}

const uint8_t *unspool_module_build_id(const unspool_module *module, size_t *id_size)
{
    *id_size = module->binary->build_id.size;
    return *id_size ? module->binary->build_id.data : NULL;
}

struct object *us_module_debug_file(unspool_module *module)
{
    if (once_begin(&module->debug_sought)) {
        unspool_error error = {.status = UNSPOOL_ERROR_NO_FILE};
        struct file_query query = {.role = FILE_DEBUG, .referrer = module->binary};
        /* Each core module of a wasm file has its own, in which the offsets differ. */
        if (module->finder && module->binary->arch != UNSPOOL_ARCH_WASM &&
            !module->binary->breakpad)
            module->debug = module->finder->find(module->finder, &query, &error);
        module->debug_status = module->debug ? UNSPOOL_OK : error.status;
        us_once_end(&module->debug_sought);
    }
    return module->debug;
}

struct object *us_module_mini_debug(unspool_module *module)
{
    if (once_begin(&module->mini_debug_sought)) {
        const struct object *binary = module->binary;
        struct bytes image = object_section_bytes(binary, ".gnu_debugdata");
        unspool_error error;
        if (image.size) {
            struct wanted_part any = {.guard = binary->guard};
            module->mini_debug =
                us_object_from_part(binary->path, image, &any, binary->warner, &error);
            if (!module->mini_debug)
                us_warn(&binary->warner, "%s (in .gnu_debugdata)", error.message);
        }
        us_once_end(&module->mini_debug_sought);
    }
    return module->mini_debug;
}

const struct symbol_index *us_module_symbols(unspool_module *module)
{
    if (once_begin(&module->symbols_indexed)) {
        struct object *debug = us_module_debug_file(module);
        struct object *files[] = {debug ? debug : us_module_mini_debug(module), module->binary};
        if (!us_symbol_index_build(&module->symbols, files, COUNT_OF(files)))
            us_object_lacks_memory(module->binary, "its symbols");
        heap_count_add(&module->index_size, us_symbol_index_size(&module->symbols));
        us_once_end(&module->symbols_indexed);
    }
    return &module->symbols;
}
