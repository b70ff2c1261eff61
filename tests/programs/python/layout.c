/* Prints what one version of CPython's headers say of each field of our struct python_layout. */
#define Py_BUILD_CORE 1
#include <stddef.h>

#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(name, value) printf("%s %zu\n", #name, (size_t)(value))
#define FIELD(name, type, field) SHOW(name, offsetof(type, field))

static void show_threads(void)
{
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_pthread, PyThreadState, thread_id);
#if PY_MINOR_VERSION == 10
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_previous, CFrame, previous);
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(thread_native_id, PyThreadState, native_thread_id);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(cframe_previous, _PyCFrame, previous);
#elif PY_MINOR_VERSION >= 13
    FIELD(thread_frame, PyThreadState, current_frame);
#endif
#if PY_MINOR_VERSION >= 15
    FIELD(thread_base_frame, PyThreadState, base_frame);
#endif
}

static void show_gil(void)
{
#if PY_MINOR_VERSION <= 11
    FIELD(gil_holder, _PyRuntimeState, ceval.gil.last_holder);
    FIELD(gil_locked, _PyRuntimeState, ceval.gil.locked);
#elif PY_MINOR_VERSION == 12
    FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
    FIELD(gil_locked, struct _gil_runtime_state, locked);
#else
    FIELD(gil_holder, PyInterpreterState, _gil.last_holder);
    FIELD(gil_locked, PyInterpreterState, _gil.locked);
#endif
#ifdef Py_GIL_DISABLED
    FIELD(gil_enabled, PyInterpreterState, _gil.enabled);
#endif
}

static void show_frames(void)
{
#if PY_MINOR_VERSION == 10
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#elif PY_MINOR_VERSION <= 12
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 12
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    _Static_assert(FRAME_OWNED_BY_FRAME_OBJECT == 2, "owners from 3 on are C calls");
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD(frame_copy_index, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
    _Static_assert(offsetof(_PyCodeArray, entries) == 8, "the copies follow their count");
#endif
}

static void show_objects(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_lines, PyCodeObject, co_linetable);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 10
    FIELD(code_name, PyCodeObject, co_name);
#else
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION >= 12
    FIELD(code_version, PyCodeObject, co_version);
#endif
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_length, PyVarObject, ob_size);
    FIELD(object_length, PyASCIIObject, length);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_state, PyASCIIObject, state);
    SHOW(ascii_data, sizeof(PyASCIIObject));
    SHOW(compact_data, sizeof(PyCompactUnicodeObject));

    PyASCIIObject string = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    SHOW(string_kind_shift, state >> __builtin_ctz(state) == 0x19 ? __builtin_ctz(state) : 99);
}

int main(void)
{
    SHOW(minor, PY_MINOR_VERSION);
    show_threads();
    show_gil();
    show_frames();
    show_objects();
    return 0;
}
