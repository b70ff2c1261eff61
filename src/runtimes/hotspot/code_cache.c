#include "runtimes/hotspot/code_cache.h"

enum {
    FREE_SEGMENT = 0xff,
    MOST_HOPS = 1024,
    LARGEST_BLOB = 16 << 20,
    LARGEST_FRAME = 1 << 20,
    MOST_STUBS = 2048,
    NOT_OSR = -1,
};

static const struct {
    const char *name_part;
    enum blob_kind kind;
} kinds[] = {
    {"native nmethod", BLOB_WRAPPER},
    {"nmethod", BLOB_COMPILED},
    {"Interpreter", BLOB_INTERPRETER},
    {"adapters", BLOB_ADAPTERS},
    {"vtable chunks", BLOB_FRAMELESS},
    {"InlineCacheBuffer", BLOB_FRAMELESS},
    {"signature handlers", BLOB_FRAMELESS},
    {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
    {"UncommonTrapBlob", BLOB_DEOPTIMIZER},
    {"ExceptionBlob", BLOB_UNWINDER},
    {"rethrow", BLOB_UNWINDER},
    {"unwind_exception", BLOB_UNWINDER},
    {"continuation", BLOB_CONTINUATION},
};

static enum blob_kind kind_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strstr(name, kinds[i].name_part))
            return kinds[i].kind;
    }
    return BLOB_STUBS;
}

/* Each segment of a heap has a byte, which says how far to go back towards its block's first. */
static uint64_t start_of_blob(const struct jvm *jvm, uint64_t address)
{
    const struct code_heap *heap = jvm->heaps, *end = heap + jvm->heap_count;
    while (heap < end && (address < heap->start || address >= heap->end))
        heap++;
    if (heap == end)
        return 0;
    uint64_t segment = (address - heap->start) >> heap->segment_shift;
    for (int i = 0; i < MOST_HOPS; i++) {
        uint8_t hop;
        if (!jvm_read(jvm, heap->segment_map + segment, &hop, 1) || hop == FREE_SEGMENT ||
            hop > segment)
            break;
        if (!hop)
            return heap->start + (segment << heap->segment_shift) + jvm->layout.at[SIZE_OF_BLOCK];
        segment -= hop;
    }
    return 0;
}

/* Reads the heap's block along with the blob in it. Returns false if the block is free. */
static bool read_header(const struct jvm *jvm, uint64_t start, enum jvm_field size,
                        struct jvm_struct *header)
{
    uint64_t block_size = jvm->layout.at[SIZE_OF_BLOCK];
    if (!jvm_read_struct(jvm, start - block_size, block_size + jvm->layout.at[size], header) ||
        !struct_field(header, BLOCK_IS_USED, 1) || block_size > header->size)
        return false;
    header->size -= (size_t)block_size;
    memmove(header->data, header->data + block_size, header->size);
    return true;
}

static void note_recent(struct jvm *jvm, struct blob *blob)
{
    jvm->recent_blobs[jvm->recent_count++ % RECENT_BLOBS] =
        (struct recent_blob){blob->start, blob->start + blob->size, blob};
}

/* Reads its header again. Returns false if it is no longer there. */
static bool check_blob(struct jvm *jvm, struct blob *blob)
{
    struct jvm_struct header;
    /* An nmethod whose class is unloaded may lose its method some time before it is freed. */
    bool is_there =
        read_header(jvm, blob->start, is_nmethod(blob) ? SIZE_OF_NMETHOD : SIZE_OF_BLOB, &header) &&
        struct_field(&header, BLOB_SIZE, 4) == blob->size &&
        struct_field(&header, BLOB_NAME, JVM_WORD) == blob->name_address &&
        (!is_nmethod(blob) || (struct_field(&header, NMETHOD_COMPILE_ID, 4) == blob->compile_id &&
                               struct_field(&header, NMETHOD_METHOD, JVM_WORD) == blob->method));
    if (is_there && !blob->lifetime.is_freed && blob->lifetime.seen.end < jvm->stack->time_now) {
        extend_lifetime(&blob->lifetime, jvm->stack);
        note_recent(jvm, blob);
    }
    /* When a process ends, its code becomes unreadable, but nothing takes its place. */
    blob->lifetime.is_freed |= !is_there && jvm_field(jvm, 0, JVM_CODE_START, JVM_WORD);
    return is_there;
}

bool us_jvm_was_blob_there(struct jvm *jvm, struct blob *blob)
{
    if (jvm->stack->time > blob->lifetime.seen.end && !blob->lifetime.is_freed)
        check_blob(jvm, blob);
    /* Nearly all stubs stay for good, but one may have taken the place of an nmethod. */
    return is_nmethod(blob) || jvm->stack->time < blob->lifetime.seen.start
               ? us_jvm_was_there(&jvm->code_unloadings, &blob->lifetime, jvm->stack->time)
               : !blob->lifetime.is_freed;
}

/* ---- Reading a blob ---- */

/* A place that older versions point to, and newer ones give as an offset from `base`. */
static uint64_t place_of(const struct jvm_struct *header, enum jvm_field field, uint64_t base,
                         size_t offset_size)
{
    return header->layout->version.has_split_nmethods
               ? base + struct_field(header, field, offset_size)
               : struct_field(header, field, JVM_WORD);
}

/* Returns false if the range is unreadable, or is no range. */
static bool copy_range(struct jvm *jvm, uint64_t start, uint64_t end, struct bytes *copy)
{
    if (end - start > LARGEST_BLOB)
        return false;
    *copy = us_jvm_keep_memory(jvm, start, (size_t)(end - start));
    return copy->size == end - start;
}

static bool read_points(struct jvm *jvm, struct blob *blob, uint64_t start, uint64_t end)
{
    const uint64_t *at = jvm->layout.at;
    uint64_t stride = at[SIZE_OF_PC_DESC];
    struct bytes descs;
    if (stride < sizeof(struct debug_point) || !copy_range(jvm, start, end, &descs))
        return false;
    /* The points take the place of the PcDescs, which are no smaller. */
    struct debug_point *points = (struct debug_point *)descs.data;
    size_t count = 0;
    for (struct cursor cursor = cursor_over(descs); cursor_left(&cursor) >= stride;) {
        struct bytes desc = cursor_bytes(&cursor, stride);
        struct cursor offset = cursor_at(desc, at[PC_DESC_OFFSET]);
        struct cursor scope = cursor_at(desc, at[PC_DESC_SCOPE]);
        struct debug_point point = {cursor_u32(&offset), cursor_u32(&scope)};
        if (point.scope && (!count || point.offset > points[count - 1].offset))
            points[count++] = point;
    }
    blob->points = points;
    blob->point_count = count;
    return true;
}

/* No table says in which order these lie, and so where each ends. */
static bool read_debug_info(struct jvm *jvm, const struct jvm_struct *header, struct blob *blob)
{
    if (!jvm->layout.version.has_split_nmethods) {
        uint64_t metadata = blob->start + struct_field(header, NMETHOD_METADATA, 4);
        uint64_t scopes = struct_field(header, NMETHOD_SCOPES, JVM_WORD);
        uint64_t points = blob->start + struct_field(header, NMETHOD_PC_DESCS, 4);
        return copy_range(jvm, metadata, scopes, &blob->metadata) &&
               copy_range(jvm, scopes, points, &blob->scopes) &&
               read_points(jvm, blob, points,
                           blob->start + struct_field(header, NMETHOD_DEPENDENCIES, 4));
    }
    uint64_t mutable = struct_field(header, BLOB_MUTABLE_DATA, JVM_WORD);
    uint64_t immutable = struct_field(header, NMETHOD_IMMUTABLE_DATA, JVM_WORD);
    uint64_t scopes = immutable + struct_field(header, NMETHOD_SCOPES, 4);
    return copy_range(jvm, mutable + struct_field(header, BLOB_RELOCATION_SIZE, 4),
                      mutable + struct_field(header, BLOB_MUTABLE_SIZE, 4), &blob->metadata) &&
           read_points(jvm, blob, immutable + struct_field(header, NMETHOD_PC_DESCS, 4), scopes) &&
           copy_range(jvm, scopes, immutable + struct_field(header, NMETHOD_IMMUTABLE_SIZE, 4),
                      &blob->scopes);
}

static bool read_nmethod(struct jvm *jvm, struct blob *blob)
{
    struct jvm_struct header;
    if (!read_header(jvm, blob->start, SIZE_OF_NMETHOD, &header))
        return false;
    bool is_split = jvm->layout.version.has_split_nmethods;
    uint64_t start = blob->start, code = blob->code_start;
    blob->compile_id = struct_field(&header, NMETHOD_COMPILE_ID, 4);
    blob->method = struct_field(&header, NMETHOD_METHOD, JVM_WORD);
    blob->entry = place_of(&header, NMETHOD_VERIFIED_ENTRY, code, 2) - code;
    blob->frame_complete = struct_field(&header, BLOB_FRAME_COMPLETE, is_split ? 2 : 4);
    blob->stubs = start + struct_field(&header, NMETHOD_STUBS, 4) - code;
    if (blob->kind == BLOB_WRAPPER)
        return true;

    blob->is_osr = (int32_t)struct_field(&header, NMETHOD_ENTRY_BCI, 4) != NOT_OSR;
    blob->osr_entry = struct_field(&header, NMETHOD_OSR_ENTRY, JVM_WORD) - code;
    blob->deopt_handlers[0] = place_of(&header, NMETHOD_DEOPT_HANDLER, start, 4) - code;
    blob->deopt_handlers[1] = place_of(&header, NMETHOD_DEOPT_MH_HANDLER, start, 4) - code;
    blob->original_pc_slot = (int32_t)struct_field(&header, NMETHOD_ORIGINAL_PC, 4);
    return read_debug_info(jvm, &header, blob);
}

static struct blob *read_blob(struct jvm *jvm, uint64_t start, uint64_t address)
{
    struct jvm_struct header;
    if (!read_header(jvm, start, SIZE_OF_BLOB, &header))
        return NULL;
    uint64_t frame_size = struct_field(&header, BLOB_FRAME_SIZE, 4) * JVM_WORD;
    uint64_t code_end = start + struct_field(&header, BLOB_CODE_END, 4);
    struct blob blob = {
        .start = start,
        .size = struct_field(&header, BLOB_SIZE, 4),
        .name_address = struct_field(&header, BLOB_NAME, JVM_WORD),
        .code_start = place_of(&header, BLOB_CODE, start, 4),
        .frame_size = frame_size <= LARGEST_FRAME ? (uint32_t)frame_size : 0,
    };
    if (blob.size > LARGEST_BLOB || blob.code_start < start || address < blob.code_start ||
        address >= code_end || code_end - start > blob.size ||
        !(blob.name = us_jvm_keep_string(jvm, blob.name_address)))
        return NULL;
    blob.kind = kind_of(blob.name);
    if (is_nmethod(&blob) && !read_nmethod(jvm, &blob))
        return NULL;
    blob.code = us_jvm_keep_memory(jvm, blob.code_start, (size_t)(code_end - blob.code_start));
    blob.lifetime = us_jvm_begin_lifetime(&jvm->code_unloadings, jvm->stack);
    /* The copies are the blob's own only if it is still there afterwards. */
    struct blob *kept =
        blob.code.size && check_blob(jvm, &blob) ? us_jvm_keep(jvm, &blob, sizeof blob) : NULL;
    if (kept)
        note_recent(jvm, kept);
    return kept;
}

static bool holds(const struct blob *blob, uint64_t address)
{
    return address - blob->code_start < blob->code.size;
}

static struct blob *present_blob(struct jvm *jvm, uint64_t address)
{
    uint64_t start = start_of_blob(jvm, address);
    if (!start)
        return NULL;
    struct blob *blob = us_map_get(&jvm->blobs, start);
    if (!blob || !check_blob(jvm, blob))
        return us_jvm_cache(jvm, &jvm->blobs, start, read_blob(jvm, start, address));
    return holds(blob, address) ? blob : NULL;
}

struct blob *us_jvm_blob(struct jvm *jvm, uint64_t address)
{
    struct blob *likeliest = present_blob(jvm, address);
    if (likeliest && us_jvm_was_blob_there(jvm, likeliest))
        return likeliest;
    for (size_t age = 1; age <= MIN(jvm->recent_count, RECENT_BLOBS); age++) {
        const struct recent_blob *recent =
            &jvm->recent_blobs[(jvm->recent_count - age) % RECENT_BLOBS];
        if (address < recent->start || address >= recent->end || !holds(recent->blob, address))
            continue;
        if (us_jvm_was_blob_there(jvm, recent->blob))
            return recent->blob;
        likeliest = likeliest ? likeliest : recent->blob;
    }
    return likeliest;
}

/* ---- Names of stubs ---- */

struct stub {
    const struct stub *next;
    uint64_t start, end;
    const char *name;
};

/* VMStructs does not describe StubCodeDesc. Only those whose ranges fit the blob are believed. */
static void list_stubs(struct jvm *jvm, struct blob *blob)
{
    struct {
        uint64_t next, group, name, start, end;
    } desc = {.next = jvm->stub_list ? runtime_word(&jvm->stack->memory, jvm->stub_list) : 0};
    for (int i = 0; i < MOST_STUBS && desc.next && jvm_read(jvm, desc.next, &desc, sizeof desc);
         i++) {
        if (!holds(blob, desc.start) || !holds(blob, desc.end - 1))
            continue;
        struct stub stub = {blob->stub_list, desc.start, desc.end,
                            us_jvm_keep_string(jvm, desc.name)};
        const struct stub *kept = stub.name ? us_jvm_keep(jvm, &stub, sizeof stub) : NULL;
        if (kept)
            blob->stub_list = kept;
    }
}

const char *us_jvm_stub_name(struct jvm *jvm, struct blob *blob, uint64_t address)
{
    if (!blob->has_listed_stubs &&
        (strstr(blob->name, "StubRoutines") || strstr(blob->name, "MethodHandles")))
        list_stubs(jvm, blob);
    blob->has_listed_stubs = true;
    for (const struct stub *stub = blob->stub_list; stub; stub = stub->next) {
        if (stub->start <= address && address < stub->end)
            return stub->name;
    }
    return blob->name;
}
