/* The Python frames of an allocation, if the program starts with an interpreter loaded. */
#include <stdlib.h>

#include "base/words.h"
#include "runtimes/python/versions.h"
#include "sampler/alloc/preload/originals.h"
#include "sampler/python/tracer.h"

enum {
    DESCRIPTION_SIZE = 2048, /* _PyRuntime is far larger than this, where it has one. */
    ROOM_FOR_PIECES = 512 << 10,
};

static struct interpreter interpreter;
static bool has_interpreter;

void us_find_python(void)
{
    const uint8_t *runtime = us_find_variable("_PyRuntime");
    if (!runtime)
        return;
    const unsigned long *version = us_find_variable("Py_Version");
    struct python_build build = {
        .version = version                         ? (uint32_t)*version
                   : us_find_variable("Py_NewRef") ? PYTHON_3_10
                                                   : 0,
        .address_size = sizeof runtime,
        .runtime = (uintptr_t)runtime,
        .code_type = (uintptr_t)us_find_variable("PyCode_Type"),
        .description = {runtime, DESCRIPTION_SIZE},
    };
    has_interpreter = us_lay_out_python(&build, &interpreter.layout, NULL);
}

bool us_python_uses_mimalloc(void)
{
    if (!has_interpreter)
        return false;
    const char *choice = getenv("PYTHONMALLOC");
    bool is_free_threaded = interpreter.layout.gil_enabled;
    return is_free_threaded || (choice && string_begins_with(choice, "mimalloc"));
}

/* The tracer reads through a system call, so no state of the interpreter can make it crash. */
struct bytes us_trace_python(void)
{
    struct process_state *process = us_process;
    if (LIKELY(!has_interpreter))
        return (struct bytes){0};
    if (!process->python_memory &&
        (process->python_memory = us_map_memory(ROOM_FOR_PIECES + us_python_tracer_size())))
        us_init_python_tracer(process->python_memory + ROOM_FOR_PIECES);
    if (!process->python_memory)
        return (struct bytes){0};
    struct text pieces = {process->python_memory, .capacity = ROOM_FOR_PIECES};
    struct traced_sample sample = {&interpreter, process->pid, us_thread.tid, .is_held = true,
                                   .must_not_grow = true};
    us_hold_python_trace((void *)(process->python_memory + ROOM_FOR_PIECES), &sample, &pieces);
    return text_bytes(&pieces);
}
