/* From a trace of CPython's frames to their names, and their places among the native frames. */
#include "runtimes/python/python.h"

#include <stdlib.h>

#include "object/elf/elf.h"
#include "object/module.h"
#include "runtimes/python/code.h"
#include "runtimes/python/threads.h"
#include "runtimes/python/versions.h"

enum {
    LONGEST_LINKING = 512, /* Bytes of code, at the start of the evaluator. */
};

struct python {
    bool is_known, is_embedded;
    uint64_t evaluator; /* Its address, in the versions whose CFrames hold the innermost frame. */
    struct python_layout layout;
    struct python_codes codes;
    struct python_threads threads;
    struct python_trace trace;
    VEC(struct python_entry) entries;
};

static bool is_in(unspool_module *module, const char *path)
{
    return us_holds_python(module->binary, path);
}

static void *open_python(const struct runtime_image *image)
{
    struct python *python = calloc(1, sizeof *python);
    if (!python)
        return NULL;
    unspool_error reason;
    python->is_known = us_find_python_layout(image->module->binary, &python->layout, &reason);
    if (!python->is_known)
        us_warn(&image->warner, "%s: %s, so only its native frames are shown", image->path,
                reason.message);
    python->is_embedded = !us_is_named_like_python(image->path);
    move_python_layout(&python->layout, image->load_bias);
    if (python->is_known && !python->layout.thread_frame)
        python->evaluator = us_elf_find_symbol(image->module->binary, "_PyEval_EvalFrameDefault") +
                            image->load_bias;
    python->codes = (struct python_codes){&python->layout, .image = image};
    return python;
}

static void close_python(void *state)
{
    struct python *python = state;
    us_python_codes_free(&python->codes);
    us_python_threads_free(&python->threads);
    free(python->entries.items);
    free(python);
}

static size_t size_of_python(const void *state)
{
    const struct python *python = state;
    return sizeof *python + us_python_codes_size(&python->codes) + vec_size(&python->entries);
}

/* ---- Traces ---- */

/* Returns false if the sample has none. */
static bool read_trace_heading(struct python *python, const struct runtime_memory *memory)
{
    return python->is_known && memory->read_exact &&
           memory->read_exact(memory->context, PYTHON_TRACE_ADDRESS, &python->trace,
                              sizeof python->trace) &&
           python->trace.runtime == python->layout.runtime &&
           python->trace.count <= MOST_TRACE_ENTRIES;
}

static void read_trace_entries(struct python *python, const struct runtime_memory *memory)
{
    size_t count = python->trace.count;
    python->entries.count = 0;
    if (!vec_reserve(&python->entries, count))
        python->codes.is_out_of_memory = true;
    else if (count &&
             memory->read_exact(memory->context, PYTHON_TRACE_ADDRESS + sizeof python->trace,
                                python->entries.items, count * sizeof *python->entries.items))
        python->entries.count = count;
}

static bool learn(void *state, const struct runtime_memory *memory)
{
    struct python *python = state;
    if (!read_trace_heading(python, memory) || !python->trace.has_new_code)
        return true;
    read_trace_entries(python, memory);
    for (size_t i = 0; i < python->entries.count; i++) {
        if (python->entries.items[i].offset != PYTHON_ANCHOR)
            us_python_code(&python->codes, memory, python->entries.items[i]);
    }
    return !python->codes.is_out_of_memory;
}

static void trace_stopped_thread(struct python *python, const struct runtime_memory *memory,
                                 uint64_t thread)
{
    struct python_walk walk;
    python->entries.count = 0;
    runtime_read(memory, thread, &walk.block, python->layout.thread_size);
    if (!begin_python_walk(&python->layout, memory, &walk))
        return;
    python->trace = (struct python_trace){.first_frame = walk.frame};
    while (walk.end == PYTHON_GOES_ON) {
        us_step_stopped_thread(&python->threads, &python->layout, memory, &walk);
        struct python_entry anchor = {walk.anchor, .offset = PYTHON_ANCHOR};
        python->codes.is_out_of_memory |=
            (walk.found.address && !vec_push(&python->entries, walk.found)) ||
            (walk.anchor && !vec_push(&python->entries, anchor));
    }
    python->trace.last_cframe = walk.cframe;
    python->trace.end = walk.end;
}

/* ---- Placing ---- */

static bool is_in_interpreter(const struct python *python, const unspool_frame *frame)
{
    return frame->address >= python->layout.image_start &&
           frame->address < python->layout.image_end;
}

/* The interpreter's native frame that holds an anchor, from `first` on, or BEYOND_NATIVE_FRAMES. */
static uint32_t frame_of_anchor(const struct python *python, const struct runtime_stack *stack,
                                size_t first, uint64_t anchor)
{
    for (size_t i = first; i < stack->native_count - 1; i++) {
        const unspool_frame *frame = &stack->native[i];
        if (anchor >= frame->sp && anchor < frame[1].sp && is_in_interpreter(python, frame))
            return (uint32_t)i;
    }
    return BEYOND_NATIVE_FRAMES;
}

static void add_frame(struct python *python, struct runtime_stack *stack, struct python_entry entry)
{
    const struct python_code *code = us_python_code(&python->codes, &stack->memory, entry);
    if (!code)
        add_language_frame(stack, (struct language_frame){.function = NULL});
    else if (!code->is_internal)
        add_language_frame(stack,
                           (struct language_frame){code->function, code->file,
                                                   .line = us_python_line(code, entry.offset)});
}

static void place_frames(struct runtime_stack *stack, size_t *first, uint32_t native_index)
{
    for (; *first < stack->frames.count; ++*first)
        stack->frames.items[*first].native_index = native_index;
}

/* Returns false if an anchor contradicts the native stack. */
static bool add_entries(struct python *python, struct runtime_stack *stack)
{
    size_t unplaced = stack->frames.count;
    uint32_t native_index = 0;
    bool fits = true;
    for (size_t i = 0; i < python->entries.count; i++) {
        struct python_entry entry = python->entries.items[i];
        if (entry.offset != PYTHON_ANCHOR) {
            add_frame(python, stack, entry);
            continue;
        }
        uint32_t found = fits ? frame_of_anchor(python, stack, native_index, entry.address) : 0;
        /* A walk that was cut has not reached the outer calls. */
        fits &= found != BEYOND_NATIVE_FRAMES ||
                (stack->end != UNSPOOL_END_ROOT &&
                 entry.address >= stack->native[stack->native_count - 1].sp);
        native_index = fits ? found : native_index;
        place_frames(stack, &unplaced, native_index);
    }
    /* In 3.10 we pair frames and calls by counting, which fails if a call has no frame yet. */
    if (python->layout.linkage == CFRAME_FOR_EACH_FRAME && python->trace.end == PYTHON_WHOLE)
        fits &=
            frame_of_anchor(python, stack, 0, python->trace.last_cframe) == BEYOND_NATIVE_FRAMES;
    if (python->trace.end != PYTHON_WHOLE)
        add_language_frame(stack, (struct language_frame){.function = "[cut: Python frames]"});
    /* Frames with no anchor stand at the next call of the interpreter. */
    while (native_index < stack->native_count &&
           !is_in_interpreter(python, &stack->native[native_index]))
        native_index++;
    place_frames(stack, &unplaced, native_index);
    return fits;
}

/* Whether the native stack is whole, and yet lacks the trace's outermost anchor. */
static bool is_foreign(const struct python *python, const struct runtime_stack *stack)
{
    const struct python_entry *last = &python->entries.items[python->entries.count - 1];
    return stack->end == UNSPOOL_END_ROOT && last->offset == PYTHON_ANCHOR &&
           frame_of_anchor(python, stack, 0, last->address) == BEYOND_NATIVE_FRAMES;
}

/*
 * 3.11 and 3.12 begin a C call by giving the thread a CFrame, which holds what an earlier call left
 * there until its frame is set. The true frame is in a register all that while.
 */
static bool has_leftover_frame(const struct python *python, const struct runtime_stack *stack)
{
    if (!python->evaluator || stack->native->address - python->evaluator >= LONGEST_LINKING)
        return false;
    const struct python_entry *first = python->entries.items, *anchor = first;
    while (anchor < first + python->entries.count - 1 && anchor->offset != PYTHON_ANCHOR)
        anchor++;
    if (anchor == first || frame_of_anchor(python, stack, 0, anchor->address) != 0)
        return false;
    for (unsigned number = 0; number < UNSPOOL_REGISTER_COUNT; number++) {
        if (stack->registers->known >> number & 1 &&
            stack->registers->value[number] == python->trace.first_frame)
            return false;
    }
    return true;
}

static void add_trace(struct python *python, struct runtime_stack *stack)
{
    size_t first = stack->frames.count;
    if (!python->entries.count)
        return;
    bool is_sound = add_entries(python, stack) && python->trace.end != PYTHON_TORN &&
                    !has_leftover_frame(python, stack);
    /* Then the thread has moved on, or the state that was traced is no longer its own. */
    if (!is_sound && (python->trace.is_late || is_foreign(python, stack)))
        stack->frames.count = first;
    for (size_t i = first; i < stack->frames.count; i++)
        stack->frames.items[i].may_be_stale = !is_sound || python->trace.is_late;
}

/* Returns false if `state` is NULL. */
static bool add_thread_state(struct python *python, struct runtime_stack *stack,
                             const struct python_thread *state)
{
    if (!state)
        return false;
    if (state->holds_gil)
        stack->remark = "holds the GIL";
    trace_stopped_thread(python, &stack->memory, state->address);
    add_trace(python, stack);
    return true;
}

static void add_stopped_thread(struct python *python, struct runtime_stack *stack)
{
    if (!python->threads.is_listed &&
        !us_list_python_threads(&python->threads, &python->layout, &stack->memory)) {
        stack->is_out_of_memory = true;
        return;
    }
    /* A thread has a state for each interpreter that it is in. */
    bool has_state = false;
    for (size_t i = 0; i + 1 < stack->native_count; i++) {
        const unspool_frame *frame = &stack->native[i];
        if (is_in_interpreter(python, frame))
            has_state |= add_thread_state(
                python, stack, us_python_thread_within(&python->threads, frame->sp, frame[1].sp));
    }
    if (!has_state)
        add_thread_state(python, stack, us_python_thread_off_stack(&python->threads, stack));
}

static void hide_if_in_interpreter(const struct python *python, struct runtime_stack *stack,
                                   size_t index)
{
    if (index < stack->native_count && is_in_interpreter(python, &stack->native[index]))
        us_set_native_role(stack, index, NATIVE_INTERNAL);
}

/* In a program with Python linked in, only the calls that run frames are surely Python's. */
static void hide_interpreter(const struct python *python, struct runtime_stack *stack)
{
    for (size_t i = 0; python->is_embedded && i < stack->frames.count; i++)
        hide_if_in_interpreter(python, stack, stack->frames.items[i].native_index);
    for (size_t i = 0; !python->is_embedded && stack->frames.count && i < stack->native_count; i++)
        hide_if_in_interpreter(python, stack, i);
}

static void find_frames(void *state, struct runtime_stack *stack)
{
    struct python *python = state;
    if (!python->is_known || !stack->native_count)
        return;
    if (!stack->is_sample) {
        add_stopped_thread(python, stack);
    } else if (read_trace_heading(python, &stack->memory)) {
        read_trace_entries(python, &stack->memory);
        add_trace(python, stack);
    }
    hide_interpreter(python, stack);
    stack->is_out_of_memory |= python->codes.is_out_of_memory;
}

const struct runtime us_python_runtime = {
    .name = PYTHON_NAME,
    .is_in = is_in,
    .is_named_like = us_is_named_like_python,
    .open = open_python,
    .close = close_python,
    .size = size_of_python,
    .learn = learn,
    .find_frames = find_frames,
};
