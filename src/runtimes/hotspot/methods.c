#include "runtimes/hotspot/methods.h"

#include "base/utf8.h"

enum {
    HAS_LINE_TABLE = 1,
    LONGEST_SYMBOL = 2048,
    LARGEST_LINE_TABLE = 512 << 10,
    MOST_PREDECESSORS = 8,
    MOST_LOADERS = 1 << 16,
};

/* The parts of a method that lead to its names. */
struct method_parts {
    struct method_identity identity;
    struct jvm_struct const_method, pool;
    uint8_t class_name[LONGEST_SYMBOL];
    size_t class_name_size;
};

/* `room` has LONGEST_SYMBOL bytes. A longer name is cut. */
static struct bytes read_symbol(const struct jvm *jvm, uint64_t address, uint8_t *room)
{
    size_t size = (size_t)MIN(jvm_field(jvm, address, SYMBOL_LENGTH, 2), LONGEST_SYMBOL);
    bool is_read = size && jvm_read(jvm, address + jvm->layout.at[SYMBOL_BODY], room, size);
    /* No name has a zero byte, but memory that has been freed may. */
    return (struct bytes){room, is_read && !memchr(room, 0, size) ? size : 0};
}

static uint64_t symbol_in_pool(const struct jvm *jvm, const struct method_parts *parts,
                               uint64_t index)
{
    if (!index || index >= struct_field(&parts->pool, POOL_LENGTH, 4))
        return 0;
    return runtime_word(&jvm->stack->memory,
                        parts->identity.pool + jvm->layout.at[SIZE_OF_POOL] + index * JVM_WORD);
}

static bool read_parts(const struct jvm *jvm, uint64_t address, struct method_parts *parts)
{
    const uint64_t *at = jvm->layout.at;
    struct method_identity *identity = &parts->identity;
    identity->const_method = jvm_field(jvm, address, METHOD_CONST_METHOD, JVM_WORD);
    if (!jvm_read_struct(jvm, identity->const_method, at[SIZE_OF_CONST_METHOD],
                         &parts->const_method))
        return false;
    identity->pool = struct_field(&parts->const_method, CONST_METHOD_POOL, JVM_WORD);
    if (!jvm_read_struct(jvm, identity->pool, at[SIZE_OF_POOL], &parts->pool))
        return false;
    identity->name =
        symbol_in_pool(jvm, parts, struct_field(&parts->const_method, CONST_METHOD_NAME, 2));
    identity->class_name =
        jvm_field(jvm, struct_field(&parts->pool, POOL_HOLDER, JVM_WORD), CLASS_NAME, JVM_WORD);
    struct bytes class_name = read_symbol(jvm, identity->class_name, parts->class_name);
    parts->class_name_size = class_name.size;
    identity->class_name_hash = us_hash_bytes(class_name);
    return identity->name && class_name.size;
}

/* ---- Names ---- */

/* The JVM writes a character beyond U+FFFF as two surrogates, of three bytes each. */
static bool add_surrogate_pair(struct text *text, struct cursor *cursor)
{
    struct bytes pair = bytes_slice(cursor_rest(cursor), 0, 6);
    const uint8_t *b = pair.data;
    if (!pair.size || b[0] != 0xed || b[1] >> 4 != 0xa || b[3] != 0xed || b[4] >> 4 != 0xb)
        return false;
    uint32_t code = 0x10000 + ((b[1] & 0xfU) << 16 | (b[2] & 0x3fU) << 10 | (b[4] & 0xfU) << 6 |
                               (b[5] & 0x3fU));
    text_add_utf8(text, code);
    cursor_skip(cursor, pair.size);
    return true;
}

/* A class's name has dots for slashes, and a hidden class has a slash before its address. */
static void add_name(struct text *text, struct bytes name, bool is_class)
{
    for (struct cursor cursor = cursor_over(name); cursor_left(&cursor);) {
        if (add_surrogate_pair(text, &cursor))
            continue;
        char character = (char)cursor_u8(&cursor);
        if (is_class && character == '/')
            character = '.';
        else if (is_class && character == '+' &&
                 bytes_equal(bytes_slice(cursor_rest(&cursor), 0, 2), bytes_of_string("0x")))
            character = '/';
        text_add_char(text, character);
    }
}

static const char *keep_text(struct jvm *jvm, struct text *text)
{
    jvm->stack->is_out_of_memory |= text->failed;
    const char *kept = text->failed ? NULL : us_jvm_keep_name(jvm, text_bytes(text));
    us_text_free(text);
    return kept;
}

static const char *name_of(struct jvm *jvm, const struct method_parts *parts)
{
    uint8_t room[LONGEST_SYMBOL];
    struct bytes name = read_symbol(jvm, parts->identity.name, room);
    if (!name.size)
        return NULL;
    struct text text = {0};
    add_name(&text, (struct bytes){parts->class_name, parts->class_name_size}, true);
    text_add_char(&text, '.');
    add_name(&text, name, false);
    return keep_text(jvm, &text);
}

/* A class names only its file. By convention, that lies in the folder of its package. */
static const char *file_of(struct jvm *jvm, const struct method_parts *parts)
{
    uint8_t room[LONGEST_SYMBOL];
    uint64_t symbol = symbol_in_pool(jvm, parts, struct_field(&parts->pool, POOL_SOURCE_FILE, 2));
    struct bytes file = symbol ? read_symbol(jvm, symbol, room) : (struct bytes){0};
    if (!file.size)
        return NULL;
    struct bytes folder = {parts->class_name, parts->class_name_size};
    while (folder.size && folder.data[folder.size - 1] != '/')
        folder.size--;
    struct text text = {0};
    add_name(&text, folder, false);
    add_name(&text, file, false);
    return keep_text(jvm, &text);
}

/* ---- Lines ---- */

struct line_entry {
    uint32_t bci, line;
};

static uint32_t signed_number(const struct jvm *jvm, struct cursor *cursor)
{
    uint32_t number = us_jvm_compressed_number(jvm, cursor);
    return number >> 1 ^ (0 - (number & 1));
}

/* An entry is the difference from the last: in one byte, or else in two numbers after 0xff. */
static bool next_line(const struct jvm *jvm, struct cursor *cursor, struct line_entry *entry)
{
    uint8_t byte = cursor_u8(cursor);
    entry->bci += byte == 0xff ? signed_number(jvm, cursor) : byte >> 3;
    entry->line += byte == 0xff ? signed_number(jvm, cursor) : byte & 7U;
    return byte && !cursor->failed;
}

uint32_t us_jvm_line(const struct jvm *jvm, const struct method *method, uint32_t bci)
{
    struct cursor cursor = cursor_over(method->lines);
    struct line_entry entry = {0}, best = {0};
    while (bci < method->bytecode_size && next_line(jvm, &cursor, &entry)) {
        if (entry.bci == bci)
            return entry.line;
        if (entry.bci < bci && entry.bci >= best.bci)
            best = entry;
    }
    return best.line;
}

/* The table follows the bytecode. Others may follow it, up to the end of the ConstMethod. */
static struct bytes lines_of(struct jvm *jvm, const struct method_parts *parts,
                             const struct method *method)
{
    uint64_t start = method->bytecode + method->bytecode_size;
    uint64_t end = parts->identity.const_method +
                   struct_field(&parts->const_method, CONST_METHOD_SIZE, 4) * JVM_WORD;
    if (!(struct_field(&parts->const_method, CONST_METHOD_FLAGS, 2) & HAS_LINE_TABLE) ||
        end < start)
        return (struct bytes){0};
    return us_jvm_keep_memory(jvm, start, (size_t)MIN(end - start, LARGEST_LINE_TABLE));
}

/* ---- Classes that cannot be unloaded ---- */

static bool is_class_of_built_in_loader(const struct jvm *jvm, uint64_t klass)
{
    uint8_t room[LONGEST_SYMBOL];
    uint64_t symbol = klass ? jvm_field(jvm, klass, CLASS_NAME, JVM_WORD) : 0;
    struct bytes name = symbol ? read_symbol(jvm, symbol, room) : (struct bytes){0};
    return bytes_equal(name, bytes_of_string("jdk/internal/loader/ClassLoaders$AppClassLoader")) ||
           bytes_equal(name,
                       bytes_of_string("jdk/internal/loader/ClassLoaders$PlatformClassLoader"));
}

/*
 * The boot loader is the last in the JVM's list. VMStructs does not say where another keeps its own
 * class, which is in one of the two words after its link.
 */
static bool looks_built_in(const struct jvm *jvm, uint64_t loader)
{
    uint64_t words[3];
    return !jvm_field(jvm, loader, LOADER_IS_FOR_HIDDEN_CLASS, 1) &&
           jvm_read(jvm, loader + jvm->layout.at[LOADER_NEXT], words, sizeof words) &&
           (!words[0] || is_class_of_built_in_loader(jvm, words[1]) ||
            is_class_of_built_in_loader(jvm, words[2]));
}

/* The memory of a loader that has been freed may look like anything. */
static bool is_listed(const struct jvm *jvm, uint64_t loader)
{
    uint64_t listed = jvm_field(jvm, 0, JVM_LOADERS, JVM_WORD);
    for (int i = 0; i < MOST_LOADERS && listed && listed != loader; i++)
        listed = jvm_field(jvm, listed, LOADER_NEXT, JVM_WORD);
    return listed == loader;
}

static bool is_permanent(struct jvm *jvm, const struct method_parts *parts)
{
    uint64_t klass = struct_field(&parts->pool, POOL_HOLDER, JVM_WORD);
    uint64_t loader = jvm_field(jvm, klass, CLASS_LOADER, JVM_WORD);
    for (size_t i = 0; loader && i < BUILT_IN_LOADERS; i++) {
        uint64_t *known = &jvm->built_in_loaders[i];
        if (!*known && looks_built_in(jvm, loader) && is_listed(jvm, loader) &&
            looks_built_in(jvm, loader))
            *known = loader;
        if (!*known || *known == loader)
            return *known;
    }
    return false;
}

/* ---- The cache ---- */

static struct method *read_method(struct jvm *jvm, const struct method_parts *parts)
{
    struct method method = {
        .identity = parts->identity,
        .name = name_of(jvm, parts),
        .bytecode = parts->identity.const_method + jvm->layout.at[SIZE_OF_CONST_METHOD],
        .bytecode_size = (uint32_t)struct_field(&parts->const_method, CONST_METHOD_CODE_SIZE, 2),
    };
    if (!method.name)
        return NULL;
    method.file = file_of(jvm, parts);
    method.lines = lines_of(jvm, parts, &method);
    method.is_permanent = jvm->stack->is_sample && is_permanent(jvm, parts);
    /* If the process has ended meanwhile, the file and the lines only seem to be absent. */
    if (!jvm_field(jvm, parts->identity.pool, POOL_HOLDER, JVM_WORD))
        return NULL;
    method.lifetime = us_jvm_begin_lifetime(&jvm->class_unloadings, jvm->stack);
    return us_jvm_keep(jvm, &method, sizeof method);
}

/* Gives what lies at the address now, or else `cached`, which may be NULL. */
static struct method *refresh(struct jvm *jvm, uint64_t address, struct method *cached)
{
    /* The walk may have been held up since it began. */
    if (jvm->stack->read_clock)
        jvm->stack->time_now = jvm->stack->read_clock();
    struct method_parts parts;
    if (!read_parts(jvm, address, &parts))
        return cached;
    bool is_alike =
        cached && memcmp(&cached->identity, &parts.identity, sizeof parts.identity) == 0;
    if (is_alike) {
        /* Across an unloading, the class may have gone and come back, with others in between. */
        struct lifetime again = us_jvm_begin_lifetime(&jvm->class_unloadings, jvm->stack);
        if (cached->is_permanent ||
            us_jvm_is_undisturbed(&jvm->class_unloadings, &again, cached->lifetime.ran_at)) {
            extend_lifetime(&cached->lifetime, jvm->stack);
            return cached;
        }
    }
    struct method *method = us_jvm_cache(jvm, &jvm->methods, address, read_method(jvm, &parts));
    if (method && cached) {
        method->previous = cached;
        us_jvm_note_replacement(&jvm->class_unloadings,
                                (struct period){cached->lifetime.ran_at, jvm->stack->time_now});
    }
    return method ? method : cached;
}

static bool is_sure(const struct jvm *jvm, const struct method *method)
{
    const struct unloadings *unloadings = &jvm->class_unloadings;
    if (!jvm->stack->is_sample)
        return true;
    return us_jvm_was_there(unloadings, &method->lifetime, jvm->stack->time) &&
           (method->is_permanent ||
            us_jvm_is_undisturbed(unloadings, &method->lifetime, jvm->stack->time));
}

static const struct method *find_sure(const struct jvm *jvm, const struct method *method)
{
    for (int i = 0; method && i < MOST_PREDECESSORS; i++, method = method->previous) {
        if (is_sure(jvm, method))
            return method;
    }
    return NULL;
}

/* Whether a reading that was made now would hold for the sample. */
static bool is_provable(const struct jvm *jvm)
{
    const struct runtime_stack *stack = jvm->stack;
    struct lifetime reading = {.seen = {stack->time_now, stack->time_now}, .ran_at = stack->time};
    return us_jvm_is_undisturbed(&jvm->class_unloadings, &reading, stack->time);
}

const struct method *us_jvm_method(struct jvm *jvm, uint64_t address, bool *may_be_stale)
{
    struct method *latest = us_map_get(&jvm->methods, address);
    bool is_due = !latest || us_jvm_may_have_changed(&jvm->class_unloadings, &latest->lifetime,
                                                     jvm->stack->time);
    const struct method *sure = is_due ? NULL : find_sure(jvm, latest);
    if (is_due || (!sure && is_provable(jvm))) {
        latest = refresh(jvm, address, latest);
        sure = find_sure(jvm, latest);
    }
    *may_be_stale = !sure;
    return sure ? sure : latest;
}
