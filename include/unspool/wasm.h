/*
 * WebAssembly. A module or a component opens as any other binary does. Its link-time addresses are
 * offsets in the file, as engines and disassemblers print them; other offsets are converted here.
 *
 * These are thread-safe and signal-safe. They give false if there is no such place, or no wasm.
 */
#ifndef UNSPOOL_WASM_H
#define UNSPOOL_WASM_H

#include <unspool/module.h>

/* What an offset counts from. */
typedef enum unspool_wasm_origin {
    UNSPOOL_WASM_FROM_FILE,     /* In a component, the component's. */
    UNSPOOL_WASM_FROM_CODE,     /* The contents of the code section, as in DWARF. */
    UNSPOOL_WASM_FROM_FUNCTION, /* A function's body, just after its size. */
} unspool_wasm_origin;

typedef struct unspool_wasm_offset {
    size_t size;
    size_t origin; /* An unspool_wasm_origin. */
    uint64_t offset;
    /* These two count only where the origin needs them. */
    uint32_t core_module; /* A component's, nested ones too, are numbered in the file's order. */
    uint32_t function;    /* Imported functions have the first numbers. */
} unspool_wasm_offset;

/* The pointers last as long as the module. */
typedef struct unspool_wasm_function {
    size_t size;
    const char *name; /* From the name section, or NULL. */
    const uint8_t *body;
    size_t body_size;
    uint64_t file_offset; /* Of the body. */
    uint64_t code_offset;
    uint32_t core_module;
    uint32_t index; /* UINT32_MAX if the module's imports cannot be read. */
} unspool_wasm_function;

/* Gives the link-time address of a place, which must lie in a function's body. */
UNSPOOL_API bool unspool_wasm_file_offset(const unspool_module *module,
                                          const unspool_wasm_offset *place, uint64_t *file_offset);

/* Finds the function whose body holds an offset. The caller sets `function->size`. */
UNSPOOL_API bool unspool_wasm_function_at(const unspool_module *module, uint64_t file_offset,
                                          unspool_wasm_function *function);

/* How many core modules the file has: 1 unless it is a component, and 0 if it is no wasm. */
UNSPOOL_API size_t unspool_wasm_core_module_count(const unspool_module *module);

#endif
