/* The descriptors are Type, StructType, StructField and PtrType of Go's package internal/abi. */
#include "runtimes/go/go.h"

enum {
    KIND_MASK = 31,
    KIND_POINTER = 22,
    KIND_STRUCT = 25,
    MOST_FIELDS = 256,
};

/* A type begins with two words, eight bytes that end in its kind, two words, and its name. */

static size_t offset_of_kind(const struct go_state *go)
{
    return 2 * go->word_size + 7;
}

static size_t offset_of_name(const struct go_state *go)
{
    return 4 * go->word_size + 8;
}

/* What each kind adds begins here. */
static size_t size_of_type(const struct go_state *go)
{
    return 4 * go->word_size + 16;
}

static bool has_kind(const struct go_state *go, uint64_t type, unsigned kind)
{
    return type && (us_go_uint(go, type + offset_of_kind(go), 1) & KIND_MASK) == kind;
}

/* A name is a byte of flags, a length and the text. */
static bool is_name(struct cursor name, const char *wanted)
{
    cursor_skip(&name, 1);
    return bytes_equal(cursor_bytes(&name, cursor_uleb(&name)), bytes_of_string(wanted));
}

/* The fields that this reads are not pointers, so the file has them even if it is relocated. */
static uint64_t find_struct(const struct go_state *go, const char *name)
{
    struct go_section section = go->sections.types;
    struct bytes types = bytes_surviving(us_object_bytes_at(go->binary, section.start), 0,
                                         section.end - section.start);
    for (size_t offset = 0; offset + size_of_type(go) <= types.size; offset += go->word_size) {
        struct cursor kind = cursor_at(types, offset + offset_of_kind(go));
        if ((cursor_u8(&kind) & KIND_MASK) != KIND_STRUCT)
            continue;
        struct cursor name_offset = cursor_at(types, offset + offset_of_name(go));
        if (is_name(cursor_at(types, cursor_u32(&name_offset)), name))
            return go->image.load_bias + section.start + offset;
    }
    return 0;
}

struct member {
    uint64_t type, offset; /* The type is 0 if there is no such member. */
};

static struct member member_of(const struct go_state *go, struct member outer, const char *name)
{
    if (!has_kind(go, outer.type, KIND_STRUCT))
        return (struct member){0};
    size_t word = go->word_size;
    uint64_t field = go_word(go, outer.type + size_of_type(go) + word);
    uint64_t count = go_word(go, outer.type + size_of_type(go) + 2 * word);
    for (count = MIN(count, MOST_FIELDS); count--; field += 3 * word) {
        uint64_t its_name = go_word(go, field) - go->image.load_bias;
        if (is_name(cursor_over(us_object_bytes_at(go->binary, its_name)), name))
            return (struct member){go_word(go, field + word),
                                   outer.offset + go_word(go, field + 2 * word)};
    }
    return (struct member){0};
}

struct reading {
    const struct go_state *go;
    unsigned offset_shift;
    bool lacks_field;
};

static struct go_field optional(const struct reading *reading, struct member outer,
                                const char *name)
{
    struct member member = member_of(reading->go, outer, name);
    uint64_t offset = member.offset >> reading->offset_shift;
    uint64_t size = member.type ? go_word(reading->go, member.type) : 0;
    return size <= sizeof(uint64_t) && offset <= UINT32_MAX
               ? (struct go_field){(uint32_t)offset, (uint32_t)size}
               : (struct go_field){0};
}

static struct go_field required(struct reading *reading, struct member outer, const char *name)
{
    struct go_field field = optional(reading, outer, name);
    reading->lacks_field |= !field.size;
    return field;
}

static void read_g(struct reading *reading, struct member g, struct go_layout *layout)
{
    const struct go_state *go = reading->go;
    struct member stack = member_of(go, g, "stack"), saved = member_of(go, g, "sched");
    /* Go 1.18 keeps a flag in the lowest bit of each offset. */
    reading->offset_shift = member_of(go, stack, "hi").offset == 2 * go->word_size;
    uint64_t size = go_word(go, g.type);
    layout->g.size = (size_t)MIN(size, LARGEST_G);
    layout->g.stack_bottom = required(reading, stack, "lo");
    layout->g.stack_top = required(reading, stack, "hi");
    layout->g.m = required(reading, g, "m");
    layout->g.self = required(reading, saved, "g");
    layout->g.sp = required(reading, saved, "sp");
    layout->g.pc = required(reading, saved, "pc");
    layout->g.lr = required(reading, saved, "lr");
    layout->g.syscall_sp = required(reading, g, "syscallsp");
    layout->g.syscall_pc = required(reading, g, "syscallpc");
    layout->g.status = required(reading, g, "atomicstatus");
    layout->g.id = required(reading, g, "goid");
    layout->g.wait_reason = required(reading, g, "waitreason");
    layout->g.creator_pc = required(reading, g, "gopc");
    layout->g.wait_start = optional(reading, g, "waitsince");
    layout->g.locked_m = optional(reading, g, "lockedm");
    layout->g.parent_id = optional(reading, g, "parentGoid");
}

static void read_m(struct reading *reading, struct member m, struct go_layout *layout)
{
    layout->m.system_g = required(reading, m, "g0");
    layout->m.signal_g = required(reading, m, "gsignal");
    layout->m.current_g = required(reading, m, "curg");
    layout->m.next = optional(reading, m, "alllink");
    layout->m.dying = optional(reading, m, "dying");
    layout->m.vdso_sp = optional(reading, m, "vdsoSP");
    layout->m.vdso_pc = optional(reading, m, "vdsoPC");
}

static void read_p(const struct reading *reading, struct member p, struct go_layout *layout)
{
    layout->p.last_collection = optional(reading, p, "gcMarkWorkerStartTime");
    layout->p.pool = member_of(reading->go, p, "sudogcache").offset >> reading->offset_shift;
    layout->p.pool_room = member_of(reading->go, p, "sudogbuf").offset >> reading->offset_shift;
}

static bool read_layout(struct go_state *go)
{
    struct reading reading = {.go = go};
    struct member g = {.type = find_struct(go, "*runtime.g")};
    uint64_t pointer = member_of(go, g, "m").type;
    if (!has_kind(go, pointer, KIND_POINTER))
        return false;
    read_g(&reading, g, &go->layout);
    read_m(&reading, (struct member){.type = go_word(go, pointer + size_of_type(go))}, &go->layout);
    read_p(&reading, (struct member){.type = find_struct(go, "*runtime.p")}, &go->layout);
    return !reading.lacks_field;
}

bool us_go_has_layout(struct go_state *go)
{
    if (!go->has_sought_layout)
        go->has_layout = us_go_sections(go->binary, &go->sections) && read_layout(go);
    go->has_sought_layout = true;
    return go->has_layout;
}
