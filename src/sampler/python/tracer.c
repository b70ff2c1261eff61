#include "sampler/python/tracer.h"

#include <stdlib.h>

#include "runtimes/python/chain.h"
#include "sampler/held_pieces.h"

enum {
    REMEMBERED_THREADS = 1 << 8,
    REMEMBERED_CODES = 1 << 11,
    CACHED_PAGES = 8,
    PAGE = 4096,
    COMPARED_FRAMES = 4,
    /* Code that has lasted this long is unlikely to be gone when the doubts are settled. */
    AGE_OF_TRUST = 50 * MILLISECOND,
};

struct known_thread {
    int32_t tid;
    uint64_t near_pthread, state;
};

/* A code object that has been sent. */
struct known_code {
    uint64_t hash; /* Of its process and its address. */
    uint64_t since, length;
    uint32_t key;
};

/* A frame whose code object was taken to be unchanged, without being read. */
struct doubt {
    int32_t pid;
    struct python_entry frame;
    size_t trace_offset;
};

struct python_tracer {
    struct interpreter interpreter;
    struct traced_sample sample;
    uint64_t now;
    struct runtime_memory memory, paged_memory;
    struct python_walk walk;
    struct {
        struct python_trace heading;
        struct python_entry entries[MOST_TRACE_ENTRIES];
    } trace;

    /* Frames lie close together, and a system call costs more than copying a page. */
    size_t page_count; /* The last CACHED_PAGES are kept. */
    uint64_t page_addresses[CACHED_PAGES];
    uint8_t pages[CACHED_PAGES][PAGE];

    /* Anything here may be overwritten, which costs only time. */
    struct known_thread threads[REMEMBERED_THREADS];
    struct known_code codes[REMEMBERED_CODES];
};

/* ---- Memory ---- */

static bool read_thread(void *context, uint64_t address, void *out, size_t size)
{
    const struct python_tracer *tracer = context;
    return read_memory_of(tracer->sample.tid, address, out, size) == size;
}

static bool read_through_pages(void *context, uint64_t address, void *out, size_t size)
{
    struct python_tracer *tracer = context;
    size_t offset = address % PAGE, slot = 0, kept_count = MIN(tracer->page_count, CACHED_PAGES);
    if (offset + size > PAGE)
        return read_thread(tracer, address, out, size);
    while (slot < kept_count && tracer->page_addresses[slot] != address - offset)
        slot++;
    if (slot == kept_count) {
        slot = tracer->page_count % CACHED_PAGES;
        if (!read_thread(tracer, address - offset, tracer->pages[slot], PAGE))
            return false;
        tracer->page_addresses[slot] = address - offset;
        tracer->page_count++;
    }
    memcpy(out, tracer->pages[slot] + offset, size);
    return true;
}

size_t us_python_tracer_size(void)
{
    return sizeof(struct python_tracer);
}

struct python_tracer *us_init_python_tracer(void *zeros)
{
    struct python_tracer *tracer = zeros;
    if (tracer) {
        tracer->memory = (struct runtime_memory){read_thread, NULL, tracer};
        tracer->paged_memory = (struct runtime_memory){read_through_pages, NULL, tracer};
    }
    return tracer;
}

/* ---- Pieces. perf/pieces.h has their layout. ---- */

static void add_object(struct python_tracer *tracer, uint64_t address, uint64_t exact_size,
                       struct text *out)
{
    const size_t reserved = LARGEST_CODE_PART + sizeof tracer->trace + PAGE;
    if (exact_size > LARGEST_CODE_PART ||
        (tracer->sample.must_not_grow && out->capacity - out->size < reserved))
        return;
    size_t size = ((size_t)exact_size + 7) / 8 * 8;
    size_t start = begin_held_piece_at(address, tracer->sample.is_cut, out);
    if (size && text_reserve(out, size) &&
        read_thread(tracer, address, out->data + out->size, size)) {
        out->size += size;
        end_record(out, start);
    } else if (!out->failed) {
        out->size = start;
    }
}

/* ---- Code objects ---- */

/* Adds the code object that was just read. Returns false if it was freed meanwhile. */
static bool add_code(struct python_tracer *tracer, struct text *out)
{
    const struct python_layout *layout = &tracer->interpreter.layout;
    struct python_walk *walk = &tracer->walk;
    size_t start = out->size;
    uint32_t key = walk->last_key;
    add_object(tracer, walk->last_code, layout->code_size, out);
    for (enum code_part part = 0; part < CODE_PARTS; part++)
        add_object(tracer, address_of_part(layout, &walk->code, part),
                   size_of_part(layout, &tracer->memory, walk, part), out);
    bool is_same =
        read_code_object(layout, &tracer->memory, walk, walk->last_code) && walk->last_key == key;
    tracer->trace.heading.has_new_code |= is_same;
    out->size = is_same ? out->size : start;
    return is_same;
}

static struct known_code *slot_of_code(struct python_tracer *tracer, uint64_t address,
                                       uint64_t *hash)
{
    *hash = mix_word(mix_word((uint32_t)tracer->sample.pid, tracer->interpreter.since), address);
    return &tracer->codes[*hash % REMEMBERED_CODES];
}

/* Makes the code object at this address the walk's last. Returns false if there is none. */
static bool take_code(struct python_tracer *tracer, uint64_t address, struct text *out)
{
    struct python_walk *walk = &tracer->walk;
    uint64_t hash;
    struct known_code *known = slot_of_code(tracer, address, &hash);
    if (tracer->sample.doubts && known->hash == hash && tracer->now - known->since > AGE_OF_TRUST &&
        !walk->copy_index) {
        walk->last_code = address;
        walk->last_key = known->key;
        walk->code_length = known->length;
        struct doubt doubt = {tracer->sample.pid, .frame = {address, .key = known->key}};
        text_add(tracer->sample.doubts, &doubt, sizeof doubt);
        return true;
    }
    if (!read_code_object(&tracer->interpreter.layout, &tracer->memory, walk, address))
        return false;
    if (known->hash == hash && known->key == walk->last_key)
        return true;
    if (!add_code(tracer, out))
        return false;
    *known = (struct known_code){hash, tracer->now, walk->code_length, walk->last_key};
    return true;
}

void us_distrust_python_code(struct python_tracer *tracer)
{
    uint64_t now = monotonic_time();
    for (size_t i = 0; i < REMEMBERED_CODES; i++)
        tracer->codes[i].since = now;
}

/* This tracer's table serves only to read each code object once. */
static bool is_unchanged(struct python_tracer *tracer, struct interpreters *interpreters,
                         const struct doubt *doubt)
{
    if (tracer->sample.pid != doubt->pid &&
        !us_find_interpreter(interpreters, doubt->pid, &tracer->interpreter))
        return false;
    tracer->sample = (struct traced_sample){.pid = doubt->pid, .tid = doubt->pid};
    uint64_t hash;
    struct known_code *known = slot_of_code(tracer, doubt->frame.address, &hash);
    if (known->hash != hash || known->since != tracer->now) {
        if (!read_code_object(&tracer->interpreter.layout, &tracer->memory, &tracer->walk,
                              doubt->frame.address))
            return false;
        *known = (struct known_code){hash, tracer->now, .key = tracer->walk.last_key};
    }
    return known->key == doubt->frame.key;
}

bool us_settle_doubts(struct python_tracer *tracer, struct interpreters *interpreters,
                      struct bytes doubts, char *traces)
{
    bool are_unchanged = true;
    tracer->now = monotonic_time();
    tracer->sample.pid = 0;
    for (struct cursor rest = cursor_over(doubts); cursor_left(&rest);) {
        struct doubt doubt;
        cursor_copy(&rest, &doubt, sizeof doubt);
        if (!is_unchanged(tracer, interpreters, &doubt)) {
            traces[doubt.trace_offset + offsetof(struct python_trace, is_late)] = true;
            are_unchanged = false;
        }
    }
    return are_unchanged;
}

/* ---- Threads and frames ---- */

/* glibc keeps the head of this list in its struct pthread. Unlike a tid, it has no namespace. */
static uint64_t address_in_pthread(int32_t tid)
{
    void *head = NULL;
    size_t size;
    return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? (uintptr_t)head : 0;
}

static bool find_thread(struct python_tracer *tracer)
{
    const struct python_layout *layout = &tracer->interpreter.layout;
    struct python_walk *walk = &tracer->walk;
    int32_t tid = tracer->sample.tid;
    struct known_thread *known = &tracer->threads[(uint32_t)tid % REMEMBERED_THREADS];
    struct python_thread_id id = {known->near_pthread, (uint32_t)tid};
    walk->thread = known->state;
    if (known->tid == tid && try_python_thread(layout, &tracer->paged_memory, walk, &id))
        return true;
    id.near_pthread = address_in_pthread(tid);
    begin_python_search(layout, &tracer->memory, walk);
    for (size_t i = 0; i < MOST_PYTHON_THREADS; i++) {
        if (!walk->thread && !enter_interpreter(layout, &tracer->memory, walk))
            break;
        if (walk->thread && try_python_thread(layout, &tracer->memory, walk, &id)) {
            *known = (struct known_thread){tid, id.near_pthread, walk->thread};
            return true;
        }
    }
    return false;
}

static void trace_frames(struct python_tracer *tracer, struct text *out)
{
    const struct python_layout *layout = &tracer->interpreter.layout;
    struct python_walk *walk = &tracer->walk;
    struct python_trace *heading = &tracer->trace.heading;
    *heading = (struct python_trace){layout->runtime, .first_frame = walk->frame};
    while (walk->end == PYTHON_GOES_ON && heading->count + 2 <= MOST_TRACE_ENTRIES) {
        uint64_t code = read_python_frame(layout, &tracer->paged_memory, walk);
        bool is_at_hand = code == walk->last_code && !walk->copy_index;
        finish_python_step(layout, &tracer->paged_memory, walk,
                           code && (is_at_hand || take_code(tracer, code, out)));
        if (walk->found.address)
            tracer->trace.entries[heading->count++] = walk->found;
        if (walk->anchor)
            tracer->trace.entries[heading->count++] =
                (struct python_entry){walk->anchor, .offset = PYTHON_ANCHOR};
    }
    heading->end = walk->end;
    heading->last_cframe = walk->cframe;
}

/* A hash of where a thread is, in Python. A frame that has just ended is told by its callers. */
static uint64_t position_of(const struct python_tracer *tracer, uint64_t frame)
{
    const struct python_layout *layout = &tracer->interpreter.layout;
    const struct runtime_memory *memory = &tracer->paged_memory;
    uint64_t hash = 0;
    for (int i = 0; frame && i < COMPARED_FRAMES; i++) {
        hash = mix_word(mix_word(hash, frame),
                        runtime_word(memory, frame + layout->frame_instruction));
        frame = runtime_word(memory, frame + layout->frame_previous);
    }
    return hash;
}

/* Another processor may have taken the thread, and it may have run before the trace began. */
static bool has_stood_still(struct python_tracer *tracer, uint64_t position)
{
    const struct python_layout *layout = &tracer->interpreter.layout;
    struct python_walk *walk = &tracer->walk;
    tracer->page_count = 0;
    if (!read_thread(tracer, walk->thread, &walk->block, layout->thread_size) ||
        !begin_python_walk(layout, &tracer->paged_memory, walk))
        return false;
    uint8_t now[PEEKED_STACK_SIZE];
    struct bytes then = tracer->sample.stack;
    return position == position_of(tracer, walk->frame) &&
           read_through_pages(tracer, tracer->sample.sp, now, then.size) &&
           bytes_equal(then, (struct bytes){now, then.size});
}

void us_hold_python_trace(struct python_tracer *tracer, const struct traced_sample *sample,
                          struct text *out)
{
    tracer->sample = *sample;
    tracer->now = monotonic_time();
    tracer->page_count = 0;
    tracer->interpreter = *sample->interpreter;
    if (!find_thread(tracer))
        return;
    uint64_t position = position_of(tracer, tracer->walk.frame);
    size_t first_doubt = sample->doubts ? sample->doubts->size : 0;
    trace_frames(tracer, out);
    struct python_trace *heading = &tracer->trace.heading;
    heading->is_late =
        !sample->is_held || (sample->stack.size && !has_stood_still(tracer, position));
    size_t start = begin_held_piece_at(PYTHON_TRACE_ADDRESS, tracer->sample.is_cut, out);
    size_t offset = out->size;
    text_add(out, &tracer->trace, sizeof *heading + heading->count * sizeof *tracer->trace.entries);
    end_record(out, start);
    for (size_t at = first_doubt; sample->doubts && at < sample->doubts->size;
         at += sizeof(struct doubt))
        text_patch(sample->doubts, at + offsetof(struct doubt, trace_offset), &offset,
                   sizeof offset);
}
