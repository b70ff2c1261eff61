/* Naming this process's frames. */
#include "jit/code.h"
#include "names/frames.h"
#include "self/memory.h"
#include "self/self.h"
#include "symbols/symbolizer.h"

static uint64_t instruction_of(const unspool_frame *frame)
{
    return frame->address - (frame->kind == UNSPOOL_ADDRESS_RETURN);
}

static void locate(struct found_region found, uint64_t address, unspool_location *location)
{
    const struct region *region = found.region;
    uint64_t link_address = address - region->load_bias;
    unspool_code_line source = {0};
    if (region->code) {
        source = us_code_source(region->code, link_address);
    } else if (region->module->binary->is_generated) {
        const struct symbol *symbol = us_symbol_at(us_module_symbols(region->module), link_address);
        source.function = symbol ? symbol->name : NULL;
    } else {
        struct bytes id = region->module->binary->build_id;
        location->link_address = link_address;
        location->build_id_size = id.size <= sizeof location->build_id ? id.size : 0;
        us_copy_readable((uintptr_t)id.data, location->build_id, (size_t)location->build_id_size);
    }
    us_copy_library_path(found, true, location->module, sizeof location->module);
    us_copy_text(location->function, sizeof location->function, source.function);
    us_copy_text(location->file, sizeof location->file, source.file);
    location->line = source.line;
}

bool us_self_locate(struct self *self, const unspool_frame *frame, unspool_location *location)
{
    if (location->size < sizeof *location)
        return false;
    memset(&location->link_address, 0, sizeof *location - offsetof(unspool_location, link_address));
    struct workspace *workspace = self ? us_claim_workspace(self) : NULL;
    if (!workspace)
        return false;
    struct found_region found = us_find_region(self, workspace, instruction_of(frame));
    if (found.region)
        locate(found, instruction_of(frame), location);
    us_release_workspace(workspace);
    return found.region != NULL;
}

bool unspool_self_locate(const unspool_frame *frame, unspool_location *location)
{
    return us_self_locate(current_self(), frame, location);
}

/* A copy that lasts until the close. */
static const char *keep(struct self *self, const char *text, unspool_source_info *info)
{
    const struct dict_entry *entry =
        text ? us_dict_intern(&self->names, bytes_of_string(text)) : NULL;
    if (text && !entry)
        info->miss = UNSPOOL_MISS_NO_MEMORY;
    return entry ? entry->key : NULL;
}

/* The code may be removed at any time, so its strings are copied. */
static void name_generated_code(struct self *self, const struct region *region, uint64_t address,
                                unsigned want, unspool_source_frame *frames, size_t capacity,
                                unspool_source_info *info)
{
    us_describe_address((struct name_source){.code = region->code}, address - region->load_bias,
                        want, frames, capacity, info);
    info->symbol = keep(self, info->symbol, info);
    info->symbol_address += want & UNSPOOL_WANT_SYMBOL ? region->load_bias : 0;
    for (size_t i = 0; i < info->frame_count; i++) {
        frames[i].function = keep(self, frames[i].function, info);
        frames[i].file = keep(self, frames[i].file, info);
    }
}

/* `*symbolizer` is NULL if there is no file. Returns false if memory ran out. */
static bool open_symbolizer(struct self *self, unspool_module *module, const char *path,
                            unspool_symbolizer **symbolizer)
{
    struct found_binary found = {0};
    bool has_memory = true;
    if (module->binary->is_loaded)
        has_memory = us_open_library_file(self, path, module->binary, &found);
    else
        found.module = us_module_hold(module);
    unspool_module *file = module_for_names(&found);
    unspool_symbolizer_options options = {sizeof options, self->options.demangle,
                                          self->options.demangle_context, 1};
    *symbolizer = unspool_symbolizer_new(file, &options, NULL);
    unspool_module_close(file);
    return *symbolizer || (has_memory && !file);
}

/* One for each file, and for each object of a JIT. NULL if there is no file. */
static unspool_symbolizer *symbolizer_of(struct self *self, unspool_module *module,
                                         const char *path, unspool_miss *miss)
{
    const struct object *binary = module->binary;
    /* Each refresh makes a JIT's objects anew, so those go by their contents. */
    uint64_t identity[2] = {binary->is_generated ? us_hash_bytes(binary->image) : module->stamp};
    if (binary->is_loaded) {
        /* A PE may have no build id, but its headers have a time and a checksum. */
        identity[0] = us_hash_bytes(binary->build_id.size ? binary->build_id : binary->image);
        identity[1] = us_hash_bytes(bytes_of_string(path));
    }
    struct bytes key = {(uint8_t *)identity, sizeof identity};
    self->free_symbolizer = unspool_symbolizer_free;
    struct dict_entry *entry = us_dict_find(&self->symbolizers, key);
    unspool_symbolizer *opened;
    /* A lack of memory leaves no entry, so that the next call tries again. */
    if (!entry && open_symbolizer(self, module, path, &opened)) {
        entry = us_dict_intern(&self->symbolizers, key);
        if (entry)
            entry->value.pointer = opened;
        else
            unspool_symbolizer_free(opened);
    }
    *miss = entry ? UNSPOOL_MISS_NO_FILE : UNSPOOL_MISS_NO_MEMORY;
    return entry ? entry->value.pointer : NULL;
}

void us_self_symbolize(struct self *self, const unspool_frame *frame, unsigned want,
                       unspool_source_frame *frames, size_t capacity, unspool_source_info *info)
{
    *info = (unspool_source_info){.frames = frames, .miss = UNSPOOL_MISS_NOT_CODE};
    struct workspace *workspace = self ? us_claim_workspace(self) : NULL;
    if (!workspace)
        return;
    /* The loader is asked before the lock is taken, as we may be called under the loader's. */
    uint64_t address = instruction_of(frame);
    struct found_region found = us_find_region(self, workspace, address);
    const struct region *region = found.region;
    char path[LONGEST_PATH];
    unspool_symbolizer *symbolizer = NULL;
    uint64_t load_bias = 0;
    if (region) {
        us_copy_library_path(found, false, path, sizeof path);
        us_self_take_lock();
        if (region->code)
            name_generated_code(self, region, address, want, frames, capacity, info);
        else
            symbolizer = symbolizer_of(self, region->module, path, &info->miss);
        if (symbolizer)
            us_self_begin_naming();
        us_self_unlock();
    }
    /* Only its file knows the base that a PE was linked for. */
    if (symbolizer)
        load_bias = region->load_bias + region->module->binary->link_base -
                    symbolizer->module->binary->link_base;
    us_release_workspace(workspace);
    if (symbolizer) {
        uint64_t link_address = us_address_to_name(symbolizer->module, frame->address - load_bias,
                                                   frame_address_of(frame->kind));
        us_describe_address((struct name_source){.symbolizer = symbolizer}, link_address, want,
                            frames, capacity, info);
        info->symbol_address += info->symbol ? load_bias : 0;
        us_self_end_naming();
    }
}

void unspool_self_symbolize(const unspool_frame *frame, unsigned want, unspool_source_frame *frames,
                            size_t capacity, unspool_source_info *info)
{
    us_self_symbolize(current_self(), frame, want, frames, capacity, info);
}
