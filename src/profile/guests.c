/*
 * Wasmtime logs all of a module's functions in their order, and then its trampolines. So a module
 * is known by that whole run of names.
 */
#include "profile/guests.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/words.h"
#include "object/wasm/wasm.h"
#include "profile/batch.h"
#include "profile/locations.h"

enum {
    WIDEST_PADDING = 256, /* Between two functions. A page or more lies between two modules. */
};

enum match {
    MATCH_NONE,
    MATCH_SO_FAR,
    MATCH_WHOLE,
};

bool us_guests_init(struct guests *guests, const unspool_module *const *modules, size_t count,
                    unspool_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!modules || !modules[i] || !modules[i]->binary->wasm_file)
            return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: a guest must be a wasm module",
                           modules && modules[i] ? modules[i]->binary->path : "NULL");
    }
    *guests = (struct guests){count, modules, calloc(count + 1, sizeof *guests->are_found)};
    return guests->are_found || us_fail_memory(error);
}

/* Wasmtime demangles in its own way, and even takes "f" for "float". */
static bool may_be_demangled(const char *name)
{
    return strlen(name) <= 2 || string_begins_with(name, "_Z") || string_begins_with(name, "_R");
}

/* An entry has the function's name, or else "wasm[0]::function[3]::name". */
static bool is_entry_of(const char *entry, size_t core_module, uint64_t index, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "wasm[%zu]::function[%" PRIu64 "]", core_module, index);
    if (string_begins_with(entry, "wasm["))
        return string_begins_with(entry, symbol) &&
               (entry[strlen(symbol)] != '\0') == (name != NULL);
    return name && (strcmp(entry, name) == 0 || may_be_demangled(name));
}

/* In a component, the adapters that Wasmtime writes come first. */
static bool follows_functions(const char *entry, const struct wasm_file *file)
{
    if (!string_begins_with(entry, "wasm["))
        return string_begins_with(entry, "signatures[");
    return !strstr(entry, "]::function[") ||
           strtoul(entry + strlen("wasm["), NULL, 10) >= file->core_count;
}

/* Moves `*at` past the entries that match. */
static enum match match_module(const struct wasm_file *file, const struct jit_changes *log,
                               size_t *at)
{
    for (size_t i = 0; i < file->core_count; i++) {
        const struct wasm_core *core = &file->cores[i];
        for (size_t j = 0; j < core->function_count; j++, ++*at) {
            if (*at == log->list.count)
                return MATCH_SO_FAR;
            if (!is_entry_of(log->list.items[*at].code->name, i, (uint64_t)core->first_index + j,
                             core->functions[j].name))
                return MATCH_NONE;
        }
    }
    return *at == log->list.count                                     ? MATCH_SO_FAR
           : follows_functions(log->list.items[*at].code->name, file) ? MATCH_WHOLE
                                                                      : MATCH_NONE;
}

/* No module matches without an entry for which follows_functions() holds. */
bool us_may_list_guests(const struct jit_changes *log)
{
    for (size_t i = 0; i < log->list.count; i++) {
        const char *name = log->list.items[i].code->name;
        if (string_begins_with(name, "wasm[") || string_begins_with(name, "signatures["))
            return true;
    }
    return false;
}

size_t us_mark_guests(struct guests *guests, const struct jit_changes *log, size_t first)
{
    const struct jit_change *entries = log->list.items;
    for (; guests->count && first < log->list.count; first++) {
        if (first && entries[first].start - entries[first - 1].start - entries[first - 1].size <
                         WIDEST_PADDING)
            continue;
        bool is_undecided = false;
        for (size_t i = 0; i < guests->count; i++) {
            size_t end = first;
            enum match match = match_module(guests->modules[i]->binary->wasm_file, log, &end);
            is_undecided |= match == MATCH_SO_FAR;
            while (match == MATCH_WHOLE && end > first) {
                entries[--end].code->is_chosen_guest = true;
                guests->are_found[i] = true;
            }
        }
        if (is_undecided)
            break;
    }
    return first;
}

void us_narrow_to_guests(struct batch *batch)
{
    size_t sample_count = 0, frame_count = 0;
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct sample sample = batch->samples.items[i];
        size_t first = frame_count;
        for (size_t j = sample.first_frame; j < sample.first_frame + sample.frame_count; j++) {
            const struct location *location = batch->frames.items[j].tag;
            if (location->code && location->code->is_chosen_guest)
                batch->frames.items[frame_count++] = batch->frames.items[j];
        }
        sample.first_frame = first;
        sample.frame_count = frame_count - first;
        sample.kernel_frame_count = 0;
        if (sample.frame_count)
            batch->samples.items[sample_count++] = sample;
    }
    batch->samples.count = sample_count;
    batch->frames.count = frame_count;
    batch->needs_kernel_names = false;
}

void us_warn_of_absent_guests(const struct guests *guests, const struct warner *warner)
{
    for (size_t i = 0; i < guests->count; i++) {
        if (!guests->are_found[i])
            us_warn(warner,
                    "%s: no perf map or jitdump of Wasmtime's lists this module's functions",
                    guests->modules[i]->binary->path);
    }
}

void us_guests_free(struct guests *guests)
{
    free(guests->are_found);
    *guests = (struct guests){0};
}
