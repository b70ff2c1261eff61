/* HotSpot as a runtime: finding it in a binary, and taking part in walks. */
#include "runtimes/hotspot/hotspot.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/words.h"
#include "object/elf/elf.h"
#include "object/module.h"
#include "runtimes/hotspot/exits.h"
#include "runtimes/hotspot/steps.h"

enum {
    FIRST_GC_EPOCH = 2,
};

static bool is_in(unspool_module *module, const char *path)
{
    return string_begins_with(us_path_base_name(path), "libjvm.so") &&
           module->binary->format == &us_elf_format &&
           us_elf_find_symbol(module->binary, us_jvm_exports[EXPORT_FIELDS]);
}

static uint64_t find_variable(const struct runtime_image *image, const char *name)
{
    uint64_t link_address = us_elf_find_symbol(image->module->binary, name);
    return link_address ? link_address + image->load_bias : 0;
}

static void *open_jvm(const struct runtime_image *image)
{
    struct jvm *jvm = calloc(1, sizeof *jvm);
    if (!jvm)
        return NULL;
    jvm->warner = image->warner;
    jvm->path = image->path;
    for (size_t i = 0; i < JVM_EXPORT_COUNT; i++)
        jvm->exports[i] = find_variable(image, us_jvm_exports[i]);
    jvm->stub_list = find_variable(image, "_ZN12StubCodeDesc5_listE");
    jvm->unloaded_classes =
        find_variable(image, "_ZN19ClassLoadingService23_classes_unloaded_countE");
    /* The collector searches for unused code. In 17, a sweeper does. */
    if ((jvm->code_unloadings.counter = find_variable(image, "_ZN9CodeCache9_gc_epochE")))
        jvm->code_unloadings.count = FIRST_GC_EPOCH;
    else
        jvm->code_unloadings.counter = find_variable(image, "_ZN14NMethodSweeper11_traversalsE");
    unspool_arch arch = image->module->binary->arch;
    if (arch != UNSPOOL_ARCH_X86_64 || !us_arch(arch)) {
        us_warn(&image->warner, "%s: Java frames are not shown on %s, only on x86-64", image->path,
                arch == UNSPOOL_ARCH_AARCH64 ? "aarch64" : "this architecture");
        jvm->state = JVM_REFUSED;
    }
    return jvm;
}

static void close_jvm(void *state)
{
    struct jvm *jvm = state;
    us_arena_free(&jvm->arena);
    us_dict_free(&jvm->names);
    us_map_free(&jvm->methods);
    us_map_free(&jvm->blobs);
    for (size_t kind = 0; kind < COUNT_OF(jvm->sites); kind++)
        us_map_free(&jvm->sites[kind]);
    free(jvm->search);
    free(jvm);
}

static size_t size_of_jvm(const void *state)
{
    const struct jvm *jvm = state;
    return sizeof *jvm + arena_size(&jvm->arena) + dict_size(&jvm->names) +
           map_size(&jvm->methods) + map_size(&jvm->blobs) + map_size(&jvm->sites[0]) +
           map_size(&jvm->sites[1]) + (jvm->search ? us_jvm_exit_search_size() : 0);
}

static bool names_code(void *state, const struct runtime_memory *memory)
{
    return us_jvm_is_readable(state, memory);
}

static size_t walk(void *state, struct runtime_stack *stack, unspool_walker *walker,
                   const unspool_snapshot *snapshot, unspool_frame *frames, size_t capacity,
                   unspool_end *end)
{
    struct jvm *jvm = state;
    jvm->stack = stack;
    if (snapshot->arch == UNSPOOL_ARCH_X86_64 && us_jvm_start(jvm))
        walker->runtime = (struct runtime_steps){us_jvm_step, jvm};
    size_t count = unspool_walk(walker, snapshot, frames, capacity, end);
    walker->runtime = (struct runtime_steps){0};
    return count;
}

const struct runtime us_hotspot_runtime = {
    .name = "[java]",
    .is_in = is_in,
    .open = open_jvm,
    .close = close_jvm,
    .size = size_of_jvm,
    .walk = walk,
    .names_code = names_code,
};
