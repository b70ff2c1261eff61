/*
 * Following one thread's chain of CPython frames. Frames change within nanoseconds, so this runs
 * wherever a sample is taken: in the BPF program and in the sampler, and for a stopped process too.
 * It is written in steps that a verifier accepts, with no loops of its own over the target's lists.
 *
 * The result is a trace, which names no function yet. A sample carries it as one more piece of
 * memory, along with the code objects that no earlier sample has carried.
 */
#ifndef UNSPOOL_RUNTIMES_PYTHON_CHAIN_H
#define UNSPOOL_RUNTIMES_PYTHON_CHAIN_H

#include "runtimes/python/layout.h"

#ifdef __bpf__
struct runtime_memory;
#define CHAIN_FUNCTION static __always_inline
#define read_python(memory, address, out, size) \
    ((void)(memory), bpf_probe_read_user(out, size, (const void *)(address)) == 0)
/* The compiler would drop a mask that it finds needless, and that the verifier needs. */
#define forget_range(value) barrier_var(value)
/* BPF has unaligned stores, but the compiler would use one for each byte. */
#define clear_bytes(start, size) __builtin_memset(__builtin_assume_aligned(start, 8), 0, size)
#else
#include "runtimes/memory.h"
#define forget_range(value) (void)(value)
#define clear_bytes(start, size) memset(start, 0, size)
#define CHAIN_FUNCTION static inline
#define read_python(memory, address, out, size) \
    (runtime_read(memory, address, out, size) != MEMORY_ABSENT)
#endif

/* ---- Traces ---- */

/* No process has memory here. */
#define PYTHON_TRACE_ADDRESS 0xffff000000000000ULL

enum {
    MOST_TRACE_ENTRIES = 1900,     /* With the rest, they fit in a per-processor value of BPF's. */
    MOST_PYTHON_THREADS = 1 << 14, /* That are searched for the sampled one. */
    LARGEST_CODE_PART = 7 << 12,   /* Of a name or a table of lines, in a sample. */
    HASHED_SIZE = 112,             /* Of such a part. */
    PYTHON_ANCHOR = -(1 << 30),
};

/* A frame, or an anchor: an address on the stack of the C call that runs the frames before it. */
struct python_entry {
    uint64_t address; /* Of the code object. */
    uint32_t key;     /* Tells apart the code objects that an address has had. */
    int32_t offset;   /* In the bytecode, or else PYTHON_ANCHOR. */
};

enum python_end {
    PYTHON_GOES_ON, /* In a finished trace: there was no room for more. */
    PYTHON_WHOLE,
    PYTHON_TORN, /* The chain was being changed, or a part could not be read. */
};

/* Its entries follow it, leaf first. It has no `bool`, as it is read from input. */
struct python_trace {
    uint64_t runtime;     /* The layout's. */
    uint64_t first_frame; /* The address of the innermost. */
    uint64_t last_cframe; /* The walk's `cframe` at its end. */
    uint32_t count;
    uint8_t end;          /* An enum python_end. */
    uint8_t is_late;      /* The thread may have run on between the sample and the trace. */
    uint8_t has_new_code; /* The sample carries some. */
    uint8_t unused;
};

/* ---- Reading structs ---- */

/* Any field at an offset of one byte lies within it. */
struct python_block {
    _Alignas(8) uint8_t bytes[256 + HASHED_SIZE];
};

CHAIN_FUNCTION uint64_t word_in(const struct python_block *block, uint8_t offset)
{
    return ((const uint64_t *)(const void *)block->bytes)[offset / 8];
}

CHAIN_FUNCTION int32_t int_in(const struct python_block *block, uint8_t offset)
{
    return (int32_t)(word_in(block, offset) >> (offset & 4) * 8);
}

CHAIN_FUNCTION uint64_t mix_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

struct python_walk {
    uint64_t interpreter, thread; /* During the search for a thread. */
    uint64_t frame, base_frame;
    /* A chain that comes back to the frame at the last power of two is a circle. */
    uint64_t step_count, marked_frame;
    uint64_t cframe, outer_cframe, outer_frame;
    uint64_t instruction; /* Of the frame in hand. */
    uint32_t copy_index;
    /* Of the last code object that was read. */
    uint32_t last_key;
    uint64_t last_code, code_length, code_copies;
    uint8_t end; /* An enum python_end. */

    /* What the last step found. Either may be absent, with an address of 0. */
    struct python_entry found;
    uint64_t anchor;

    struct python_block block, code;
};

/* ---- Code objects ---- */

enum code_part {
    CODE_NAME,
    CODE_FILE,
    CODE_LINES,
    CODE_PARTS,
};

CHAIN_FUNCTION uint64_t address_of_part(const struct python_layout *layout,
                                        const struct python_block *code, enum code_part part)
{
    return word_in(code, part == CODE_NAME   ? layout->code_name
                         : part == CODE_FILE ? layout->code_file
                                             : layout->code_lines);
}

/* How a string or a bytes object keeps its contents. */
struct python_contents {
    uint64_t length;
    uint8_t start, unit_size; /* The size is 0 if they lie elsewhere. */
};

/* `head` must hold the object up to the end of a string's state. */
CHAIN_FUNCTION struct python_contents contents_of(const struct python_layout *layout,
                                                  const struct python_block *head,
                                                  enum code_part part)
{
    struct python_contents contents = {word_in(head, layout->object_length), layout->bytes_data, 1};
    if (part != CODE_LINES) {
        /* Three bits of kind, and then the bits `compact` and `ascii`. */
        uint32_t state = (uint32_t)int_in(head, layout->string_state) >> layout->string_kind_shift;
        contents.start = state & 16 ? layout->ascii_data : layout->compact_data;
        contents.unit_size = state & 8 ? state & 7 : 0;
    }
    return contents;
}

/* The size of the whole object, or 0. This overwrites `walk->block`. */
CHAIN_FUNCTION uint64_t size_of_part(const struct python_layout *layout,
                                     const struct runtime_memory *memory, struct python_walk *walk,
                                     enum code_part part)
{
    if (!read_python(memory, address_of_part(layout, &walk->code, part), &walk->block,
                     part == CODE_LINES ? layout->bytes_data : layout->ascii_data))
        return 0;
    struct python_contents contents = contents_of(layout, &walk->block, part);
    return contents.start + contents.length * contents.unit_size;
}

/* Hashes the length of a part and its first bytes, with no branch that a verifier must follow. */
CHAIN_FUNCTION uint64_t hash_of_part(const struct python_layout *layout,
                                     const struct runtime_memory *memory, struct python_walk *walk,
                                     enum code_part part)
{
    const uint64_t page = 4096;
    uint64_t address = address_of_part(layout, &walk->code, part);
    uint64_t size = page - address % page; /* The next page may be absent. */
    uint8_t wanted = (uint8_t)(layout->compact_data + HASHED_SIZE);
    size = size < wanted ? size : wanted;
    forget_range(size);
    if (size < layout->compact_data || !read_python(memory, address, &walk->block, (uint8_t)size))
        return 0;
    struct python_contents contents = contents_of(layout, &walk->block, part);
    uint64_t end = contents.start + contents.length * contents.unit_size, hash = contents.length;
    end = end < size ? end : size;
    forget_range(end);
    /* What lies past the end belongs to another object, and may change. */
    clear_bytes(walk->block.bytes + (uint8_t)end, HASHED_SIZE);
    const uint64_t *words = (const uint64_t *)(const void *)walk->block.bytes + contents.start / 8;
    for (unsigned i = 0; i < HASHED_SIZE / 8; i++)
        hash = hash * 0x1e35a7bd + words[i];
    return hash;
}

/* Reads a code object into `walk->code`, and works out its key. Returns false if it is none. */
CHAIN_FUNCTION bool read_code_object(const struct python_layout *layout,
                                     const struct runtime_memory *memory, struct python_walk *walk,
                                     uint64_t address)
{
    const struct python_block *code = &walk->code;
    walk->last_code = 0;
    if (!read_python(memory, address, &walk->code, layout->code_size) ||
        word_in(code, layout->object_type) != layout->code_type)
        return false;
    uint64_t key = (uint32_t)int_in(code, layout->code_first_line);
    key = mix_word(key, address_of_part(layout, code, CODE_NAME));
    key = mix_word(key, address_of_part(layout, code, CODE_FILE));
    key = mix_word(key, address_of_part(layout, code, CODE_LINES));
    /* New code often gets the addresses of what was just freed, for itself and all its parts. */
    if (layout->code_version) {
        key = mix_word(key, (uint32_t)int_in(code, layout->code_version));
    } else if (address < layout->image_start || address >= layout->image_end) {
        for (enum code_part part = 0; part < CODE_PARTS; part++)
            key = mix_word(key, hash_of_part(layout, memory, walk, part));
    }
    walk->last_code = address;
    walk->last_key = (uint32_t)key;
    walk->code_length = word_in(code, layout->object_length);
    walk->code_copies = word_in(code, layout->code_copies);
    return true;
}

/* ---- Threads ---- */

/* Reads the CFrame that is outside `walk->cframe`. */
CHAIN_FUNCTION void read_outer_cframe(const struct python_layout *layout,
                                      const struct runtime_memory *memory, struct python_walk *walk)
{
    walk->outer_frame = 0;
    if (walk->outer_cframe && read_python(memory, walk->outer_cframe, &walk->block, 24))
        walk->outer_frame = word_in(&walk->block, layout->cframe_frame);
}

/* Starts at the thread state that is in `walk->block`. Returns false if it runs no frame. */
CHAIN_FUNCTION bool begin_python_walk(const struct python_layout *layout,
                                      const struct runtime_memory *memory, struct python_walk *walk)
{
    const struct python_block *block = &walk->block;
    walk->end = PYTHON_GOES_ON;
    walk->last_code = walk->outer_cframe = walk->step_count = 0;
    walk->frame = layout->thread_frame ? word_in(block, layout->thread_frame) : 0;
    walk->base_frame = layout->thread_base_frame ? word_in(block, layout->thread_base_frame) : 0;
    walk->cframe = layout->thread_cframe ? word_in(block, layout->thread_cframe) : 0;
    if (!layout->thread_frame && read_python(memory, walk->cframe, &walk->block, 24)) {
        walk->frame = word_in(block, layout->cframe_frame);
        walk->outer_cframe = word_in(block, layout->cframe_previous);
    }
    return walk->frame && walk->frame != walk->base_frame;
}

/* A thread as the kernel knows it. */
struct python_thread_id {
    uint64_t near_pthread; /* Its thread pointer, or an address in its struct pthread, or 0. */
    uint64_t tid;
};

/* Begins the walk if `walk->thread` is this thread's state and runs a frame. Moves on otherwise. */
CHAIN_FUNCTION bool try_python_thread(const struct python_layout *layout,
                                      const struct runtime_memory *memory, struct python_walk *walk,
                                      const struct python_thread_id *id)
{
    const uint64_t pthread_size = 4096; /* At most. */
    const struct python_block *block = &walk->block;
    if (!read_python(memory, walk->thread, &walk->block, layout->thread_size)) {
        walk->thread = 0;
        return false;
    }
    uint64_t next = word_in(block, layout->thread_next);
    bool is_own =
        id->near_pthread
            ? id->near_pthread - word_in(block, layout->thread_pthread) < pthread_size
            : layout->thread_native_id && word_in(block, layout->thread_native_id) == id->tid;
    if (is_own && begin_python_walk(layout, memory, walk))
        return true;
    walk->thread = next;
    return false;
}

CHAIN_FUNCTION uint64_t python_word(const struct runtime_memory *memory, uint64_t address)
{
    uint64_t word; /* A read that fails gives zeros. */
    (void)read_python(memory, address, &word, sizeof word);
    return word;
}

CHAIN_FUNCTION void begin_python_search(const struct python_layout *layout,
                                        const struct runtime_memory *memory,
                                        struct python_walk *walk)
{
    walk->interpreter = python_word(memory, layout->runtime + layout->runtime_interpreters);
    walk->thread = 0;
}

/* Sets `walk->thread` to the next interpreter's first, which may be 0. False after the last. */
CHAIN_FUNCTION bool enter_interpreter(const struct python_layout *layout,
                                      const struct runtime_memory *memory, struct python_walk *walk)
{
    if (!walk->interpreter)
        return false;
    walk->thread = python_word(memory, walk->interpreter + layout->interpreter_threads);
    walk->interpreter = python_word(memory, walk->interpreter + layout->interpreter_next);
    return true;
}

/* ---- Frames ---- */

CHAIN_FUNCTION uint64_t bytecode_of(const struct python_layout *layout,
                                    const struct runtime_memory *memory,
                                    const struct python_walk *walk)
{
    /* The array of copies starts with its size. */
    return walk->copy_index
               ? python_word(memory, walk->code_copies + 8 + (uint64_t)walk->copy_index * 8)
               : walk->last_code + layout->code_bytecode;
}

/* Returns false if the frame's instruction is not one of its code's. */
CHAIN_FUNCTION bool describe_frame(const struct python_layout *layout,
                                   const struct runtime_memory *memory, struct python_walk *walk)
{
    uint64_t offset = walk->instruction * 2; /* 3.10 has a 32-bit index. */
    if (layout->code_bytecode) {
        offset = walk->instruction - bytecode_of(layout, memory, walk);
        /* A frame that has not begun points just before its code. */
        if (offset + 2 > 2 * walk->code_length + 2)
            return false;
    }
    if ((int32_t)offset < -2)
        return false;
    walk->found = (struct python_entry){walk->last_code, walk->last_key, (int32_t)offset};
    return true;
}

/* Gives the anchor if the C call ends with the frame that was just left, or else 0. */
CHAIN_FUNCTION uint64_t leave_cframe(const struct python_layout *layout,
                                     const struct runtime_memory *memory, struct python_walk *walk)
{
    uint64_t left = walk->cframe;
    if (layout->linkage == CFRAME_FOR_EACH_FRAME) {
        walk->cframe = python_word(memory, left + layout->cframe_previous);
        return walk->cframe ? left : 0; /* The last belongs to the thread, not to a call. */
    }
    if (layout->linkage != CFRAME_FOR_EACH_RUN || walk->frame != walk->outer_frame)
        return 0;
    walk->cframe = walk->outer_cframe;
    walk->outer_cframe = python_word(memory, walk->cframe + layout->cframe_previous);
    read_outer_cframe(layout, memory, walk);
    return left;
}

/* 3.12 may show a new entry frame before its link is set. Its CFrames say what that must be. */
CHAIN_FUNCTION bool leave_entry_frame(struct python_walk *walk)
{
    bool is_linked = !walk->outer_cframe || walk->frame == walk->outer_frame;
    walk->outer_cframe = 0; /* Only the innermost can be new. */
    return is_linked;
}

/* The first half of a step. Gives the address of the frame's code object, or 0 if it has none. */
CHAIN_FUNCTION uint64_t read_python_frame(const struct python_layout *layout,
                                          const struct runtime_memory *memory,
                                          struct python_walk *walk)
{
    const unsigned first_owner_in_c = 3; /* FRAME_OWNED_BY_CSTACK or FRAME_OWNED_BY_INTERPRETER */
    if (!walk->step_count++)
        read_outer_cframe(layout, memory, walk);
    walk->found.address = walk->anchor = 0;
    uint64_t frame = walk->frame;
    if (!(walk->step_count & (walk->step_count - 1)))
        walk->marked_frame = frame;
    if (!read_python(memory, frame, &walk->block, layout->frame_size))
        return 0;
    walk->frame = word_in(&walk->block, layout->frame_previous);
    walk->instruction = word_in(&walk->block, layout->frame_instruction);
    walk->copy_index =
        layout->frame_copy_index ? (uint32_t)int_in(&walk->block, layout->frame_copy_index) : 0;
    if (!layout->frame_owner || walk->block.bytes[layout->frame_owner] < first_owner_in_c)
        return word_in(&walk->block, layout->frame_code) & ~3ULL; /* From 3.14 it has tags. */
    walk->anchor = frame;
    return 0;
}

/* The second half. `has_code` says that the frame's code object is the last that was read. */
CHAIN_FUNCTION void finish_python_step(const struct python_layout *layout,
                                       const struct runtime_memory *memory,
                                       struct python_walk *walk, bool has_code)
{
    walk->end = PYTHON_TORN;
    if (has_code && describe_frame(layout, memory, walk))
        walk->anchor = leave_cframe(layout, memory, walk);
    else if (!walk->anchor || !leave_entry_frame(walk))
        return;
    if (walk->frame == walk->marked_frame)
        return;
    if (walk->frame && walk->frame != walk->base_frame)
        walk->end = PYTHON_GOES_ON;
    else if (walk->anchor) /* Every chain ends with a C call. */
        walk->end = PYTHON_WHOLE;
}

/* Call it while `walk->end` is PYTHON_GOES_ON. */
CHAIN_FUNCTION void step_python_walk(const struct python_layout *layout,
                                     const struct runtime_memory *memory, struct python_walk *walk)
{
    uint64_t code = read_python_frame(layout, memory, walk);
    finish_python_step(
        layout, memory, walk,
        code && (code == walk->last_code || read_code_object(layout, memory, walk, code)));
}

#endif
