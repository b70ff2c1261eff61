/* Prints the layout that we find for a CPython binary, as tests/programs/python/layout.c does. */
#include <stdio.h>

#include "object/module.h"
#include "runtimes/python/versions.h"

/* clang-format off */
#define FIELDS(F)                                                                                 \
    F(minor) F(runtime_interpreters) F(interpreter_next) F(interpreter_threads)                   \
    F(interpreter_gil) F(gil_holder) F(gil_locked) F(gil_enabled)                                 \
    F(thread_next) F(thread_pthread) F(thread_native_id) F(thread_frame) F(thread_cframe)         \
    F(thread_base_frame) F(cframe_frame) F(cframe_previous)                                       \
    F(frame_previous) F(frame_code) F(frame_instruction) F(frame_owner) F(frame_copy_index)       \
    F(code_name) F(code_file) F(code_lines) F(code_first_line) F(code_version) F(code_copies)     \
    F(code_bytecode) F(object_type) F(object_length) F(bytes_data) F(string_state)                \
    F(string_kind_shift) F(ascii_data) F(compact_data)
/* clang-format on */

int main(int argc, char **argv)
{
    unspool_error error = {.message = "usage: python_layout BINARY"};
    unspool_module *module = argc == 2 ? unspool_module_open(argv[1], NULL, &error) : NULL;
    struct python_layout layout;
    bool is_found = module && us_find_python_layout(module->binary, &layout, &error);
    unspool_module_close(module);
    if (!is_found) {
        puts(error.message);
        return 1;
    }
#define PRINT(field) printf(#field " %u\n", (unsigned)layout.field);
    FIELDS(PRINT)
    return 0;
}
