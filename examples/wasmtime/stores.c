/*
 * wasmtime_stores [--perfmap | --jitdump] STORE:MODULE...
 *
 * Embeds Wasmtime. Each argument, such as A:guest.wat, is a call of a module in a store, and each
 * is made from within the one before. The innermost prints each store's backtrace, as unspool and
 * as Wasmtime give it, and then the whole stack.
 */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <unspool/guest.h>
#include <wasmtime.h>

enum {
    MOST_CALLS = 16,
    MOST_FRAMES = 1024,
};

static struct call {
    const char *path;
    struct store {
        char name;
        wasmtime_store_t *handle;
    } * store;
    wasmtime_module_t *module;
    wasmtime_instance_t instance;
} calls[MOST_CALLS];

static struct store stores[MOST_CALLS];
static unspool_range guest_code[MOST_CALLS];
static size_t call_count, store_count, module_count, depth;

static void require(bool condition, const char *subject, const char *trouble)
{
    if (!condition) {
        fprintf(stderr, "%s: %s\n", subject, trouble);
        exit(EXIT_FAILURE);
    }
}

static void check(wasmtime_error_t *error, const char *subject)
{
    wasm_name_t message;
    if (!error)
        return;
    wasmtime_error_message(error, &message);
    fprintf(stderr, "%s: %.*s\n", subject, (int)message.size, message.data);
    exit(EXIT_FAILURE);
}

/* ---- Telling unspool of a module's code ---- */

/* Wasmtime's image is an ELF file. Returns the range of the functions, without the trampolines. */
static unspool_range register_code(const wasmtime_module_t *module, const char *path)
{
    void *start, *end;
    unspool_error error;
    unspool_section text, tables, symbols, names;
    wasmtime_module_image_range(module, &start, &end);
    unspool_module *image =
        unspool_module_from_image(path, start, (size_t)((char *)end - (char *)start), NULL, &error);
    require(image, path, error.message);
    require(unspool_module_section(image, ".text", &text) &&
                unspool_module_section(image, ".eh_frame", &tables) &&
                unspool_module_section(image, ".symtab", &symbols) &&
                unspool_module_section(image, ".strtab", &names),
            path, "its image lacks a section");

    size_t count = 0, symbol_count = symbols.data_size / sizeof(Elf64_Sym);
    unspool_code_line *lines = calloc(symbol_count, sizeof *lines);
    require(lines, path, "out of memory");
    unspool_range functions = {(uintptr_t)text.data, (uintptr_t)text.data};
    for (size_t i = 0; i < symbol_count; i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)symbols.data + i;
        const char *name = (const char *)names.data + symbol->st_name;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            lines[count++] = (unspool_code_line){(uint32_t)symbol->st_value, .function = name};
        if (strstr(name, "]::function["))
            functions.end = functions.start + symbol->st_value + symbol->st_size;
    }
    unspool_code code = {
        .size = sizeof code,
        .start = functions.start,
        .end = functions.start + text.data_size,
        .name = path,
        .lines = lines,
        .line_count = count,
        .eh_frame = tables.data,
        .eh_frame_size = tables.data_size,
    };
    require(unspool_self_add_code(&code, &error), path, error.message);
    free(lines);
    unspool_module_close(image);
    return functions;
}

/* ---- Crossing into a guest, and out of one ---- */

static wasm_trap_t *call_export(const struct call *call, const char *name)
{
    wasmtime_context_t *context = wasmtime_store_context(call->store->handle);
    wasmtime_val_t argument = {WASMTIME_I32, {.i32 = (int32_t)(call - calls)}};
    wasmtime_extern_t item;
    wasm_trap_t *trap = NULL;
    require(wasmtime_instance_export_get(context, &call->instance, name, strlen(name), &item) &&
                item.kind == WASMTIME_EXTERN_FUNC,
            call->path, "it must export the functions 'run' and 'trap'");
    check(wasmtime_func_call(context, &item.of.func, &argument, 1, NULL, 0, &trap), call->path);
    return trap;
}

static bool enter_guest(void *call)
{
    return !call_export(call, "run");
}

static void print_stacks(void);

static bool make_next_call(__attribute__((unused)) void *nothing)
{
    if (depth == call_count) {
        print_stacks();
        return true;
    }
    struct call *call = &calls[depth++];
    require(unspool_call_guest(call->store, enter_guest, call), call->path, "it trapped");
    depth--;
    return true;
}

static wasm_trap_t *serve_import(__attribute__((unused)) void *environment,
                                 __attribute__((unused)) wasmtime_caller_t *caller,
                                 __attribute__((unused)) wasmtime_val_raw_t *values,
                                 __attribute__((unused)) size_t value_count)
{
    unspool_call_host(make_next_call, NULL);
    return NULL;
}

/* ---- Backtraces ---- */

/* With NULL, all frames are printed. */
static void print_our_stack(const struct store *store)
{
    static unspool_frame frames[MOST_FRAMES];
    unspool_guest_options options = {sizeof options, store, guest_code, module_count};
    unspool_end end;
    size_t count = unspool_guest_backtrace(NULL, &options, frames, MOST_FRAMES, &end);
    for (size_t i = 0; i < count; i++) {
        const struct store *owner = frames[i].tag;
        unspool_source_info info;
        unspool_self_symbolize(&frames[i], UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
        printf("  %c %s\n", owner ? owner->name : '-', info.symbol ? info.symbol : "?");
    }
    if (end != UNSPOOL_END_ROOT)
        printf("  cut: %s\n", unspool_end_name(end));
}

/* Its C API gives a backtrace only with a trap, whose own frame comes first. */
static void print_wasmtimes_stack(const struct store *store)
{
    const struct call *call = calls;
    while (call->store != store)
        call++;
    wasm_trap_t *trap = call_export(call, "trap");
    require(trap, call->path, "its 'trap' returned");
    wasm_frame_vec_t frames;
    wasm_trap_trace(trap, &frames);
    for (size_t i = 1; i < frames.size; i++)
        printf("  %c function[%u]\n", store->name, wasm_frame_func_index(frames.data[i]));
    wasm_frame_vec_delete(&frames);
    wasm_trap_delete(trap);
}

static void print_stacks(void)
{
    for (const struct store *store = stores; store < stores + store_count; store++) {
        printf("Store %c, by unspool:\n", store->name);
        print_our_stack(store);
        printf("Store %c, by Wasmtime:\n", store->name);
        print_wasmtimes_stack(store);
    }
    puts("All frames:");
    print_our_stack(NULL);
}

/* ---- Setting up ---- */

static wasmtime_module_t *module_at(wasm_engine_t *engine, const char *path)
{
    for (size_t i = 0; i < call_count; i++) {
        if (strcmp(calls[i].path, path) == 0)
            return calls[i].module;
    }
    struct stat status;
    FILE *file = fopen(path, "rb");
    require(file && fstat(fileno(file), &status) == 0 && status.st_size, path, "cannot read it");
    wasm_byte_vec_t bytes;
    wasm_byte_vec_new_uninitialized(&bytes, (size_t)status.st_size);
    require(fread(bytes.data, bytes.size, 1, file) == 1, path, "cannot read it");
    fclose(file);
    if (bytes.data[0] != '\0') {
        wasm_byte_vec_t text = bytes;
        check(wasmtime_wat2wasm(text.data, text.size, &bytes), path);
        wasm_byte_vec_delete(&text);
    }
    wasmtime_module_t *module;
    check(wasmtime_module_new(engine, (uint8_t *)bytes.data, bytes.size, &module), path);
    wasm_byte_vec_delete(&bytes);
    guest_code[module_count++] = register_code(module, path);
    return module;
}

static struct store *store_named(wasm_engine_t *engine, char name)
{
    for (size_t i = 0; i < store_count; i++) {
        if (stores[i].name == name)
            return &stores[i];
    }
    stores[store_count] = (struct store){name, wasmtime_store_new(engine, NULL, NULL)};
    return &stores[store_count++];
}

static void add_call(wasm_engine_t *engine, const wasmtime_linker_t *linker, const char *word)
{
    require(word[0] && word[1] == ':', word, "write a store's letter and a module, as A:guest.wat");
    require(call_count < MOST_CALLS, word, "too many calls");
    struct call call = {word + 2, store_named(engine, word[0]),
                        .module = module_at(engine, word + 2)};
    wasm_trap_t *trap = NULL;
    check(wasmtime_linker_instantiate(linker, wasmtime_store_context(call.store->handle),
                                      call.module, &call.instance, &trap),
          call.path);
    require(!trap, call.path, "it trapped");
    calls[call_count++] = call;
}

int main(int argc, char **argv)
{
    unspool_error error;
    require(argc > 1, "usage", "wasmtime_stores [--perfmap | --jitdump] STORE:MODULE...");
    require(unspool_self_open(NULL, &error), argv[0], error.message);

    wasm_config_t *config = wasm_config_new();
    bool writes_map = strcmp(argv[1], "--perfmap") == 0;
    bool writes_log = writes_map || strcmp(argv[1], "--jitdump") == 0;
    if (writes_log)
        wasmtime_config_profiler_set(config, writes_map ? WASMTIME_PROFILING_STRATEGY_PERFMAP
                                                        : WASMTIME_PROFILING_STRATEGY_JITDUMP);
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    wasmtime_linker_t *linker = wasmtime_linker_new(engine);
    wasm_functype_t *type = wasm_functype_new_0_0();
    check(wasmtime_linker_define_func_unchecked(linker, "host", strlen("host"), "next",
                                                strlen("next"), type, serve_import, NULL, NULL),
          argv[0]);
    wasm_functype_delete(type);
    for (int i = 1 + writes_log; i < argc; i++)
        add_call(engine, linker, argv[i]);
    wasmtime_linker_delete(linker);

    make_next_call(NULL);
    wasm_engine_delete(engine);
    return EXIT_SUCCESS;
}
