#include "perf/simpleperf/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vec.h"
#include "profile/binaries.h"
#include "symbols/kallsyms.h"

enum file_type {
    FILE_KERNEL,
    FILE_KERNEL_MODULE,
    FILE_ELF,      /* Also .oat and .odex files, and the ELF files that ART's JIT writes. */
    FILE_DEX,      /* Bytecode, alone or inside a .vdex, .jar or .apk. */
    FILE_PERF_MAP, /* Its path is "perf-PID.map". */
};

enum {
    PROTECTION_JIT_METHOD = 0x4000, /* Marks the mapping that simpleperf makes up for a method. */
};

#define UNKNOWN_OFFSET UINT64_MAX

struct simpleperf_file {
    uint32_t type;
    uint64_t code_address; /* The link-time address of the first code. */
    uint64_t code_offset;  /* Its offset in the file, or for a kernel module in the mapping. */
    struct recorded_symbols symbols;
};

/* One file's entry, while it is being read. */
struct entry {
    struct simpleperf_files *files;
    struct bytes path;
    struct simpleperf_file file;
    VEC(struct recorded_symbol) symbols;
    bool is_out_of_memory;
};

static void add_symbol(struct entry *entry, uint64_t address, uint64_t size, struct bytes name)
{
    /* The kernel's table calls a module's function "name [module]". */
    struct cursor words = cursor_over(name);
    name = entry->file.type == FILE_KERNEL ? cursor_until(&words, ' ') : name;
    if (!size || !name.size)
        return;
    struct recorded_symbol symbol = {address,
                                     us_arena_string(&entry->files->arena, name.data, name.size),
                                     (uint32_t)MIN(size, UINT32_MAX)};
    entry->is_out_of_memory |= !symbol.name || !vec_push(&entry->symbols, symbol);
}

static bool keep_entry(struct entry *entry)
{
    struct simpleperf_files *files = entry->files;
    struct recorded_symbols *symbols = &entry->file.symbols;
    size_t count = entry->symbols.count, size = sizeof *symbols->items;
    if (count) {
        if (!us_sort_by_key(entry->symbols.items, count, size) ||
            !(symbols->items = us_arena_copy(&files->arena, entry->symbols.items, count * size)))
            return false;
        symbols->count = count;
    }
    if (entry->file.type == FILE_KERNEL)
        files->kernel = *symbols;
    struct dict_entry *slot = us_dict_intern(&files->by_path, entry->path);
    return slot &&
           (slot->value.pointer = us_arena_copy(&files->arena, &entry->file, sizeof entry->file));
}

/* Returns false if memory ran out. */
static bool finish_entry(struct entry *entry, bool is_sound)
{
    bool is_done = !entry->is_out_of_memory && (!is_sound || keep_entry(entry));
    free(entry->symbols.items);
    return is_done;
}

/* ---- The feature "file" ---- */

static bool has_code_offset(uint32_t type)
{
    return type == FILE_ELF || type == FILE_KERNEL_MODULE;
}

static void read_plain_entry(struct entry *entry, struct cursor *cursor)
{
    entry->path = bytes_of_string(cursor_string(cursor));
    entry->file.type = cursor_u32(cursor);
    entry->file.code_address = cursor_u64(cursor);
    for (uint32_t count = cursor_u32(cursor); count && !cursor->failed; count--) {
        uint64_t address = cursor_u64(cursor);
        uint32_t size = cursor_u32(cursor);
        add_symbol(entry, address, size, bytes_of_string(cursor_string(cursor)));
    }
    bool has_offset = has_code_offset(entry->file.type) && cursor_left(cursor);
    entry->file.code_offset = has_offset ? cursor_u64(cursor) : UNKNOWN_OFFSET;
}

static void write_plain_entry(const char *path, const struct simpleperf_file *file,
                              struct text *out)
{
    size_t start = out->size;
    text_add_u32(out, 0);
    text_add(out, path, strlen(path) + 1);
    text_add_u32(out, file->type);
    text_add_u64(out, file->code_address);
    text_add_u32(out, (uint32_t)file->symbols.count);
    for (size_t i = 0; i < file->symbols.count; i++) {
        const struct recorded_symbol *symbol = &file->symbols.items[i];
        text_add_u64(out, symbol->address);
        text_add_u32(out, symbol->size);
        text_add(out, symbol->name, strlen(symbol->name) + 1);
    }
    if (file->type == FILE_DEX)
        text_add_u32(out, 0); /* An empty list of where its dex files begin. */
    else if (has_code_offset(file->type))
        text_add_u64(out, file->code_offset);
    uint32_t size = (uint32_t)(out->size - start - sizeof size);
    text_patch(out, start, &size, sizeof size);
}

void us_simpleperf_write_files(const struct simpleperf_files *files, struct text *out)
{
    for (const struct dict_entry *slot = files->by_path.newest; slot; slot = slot->older)
        write_plain_entry(slot->key, slot->value.pointer, out);
}

/* ---- The feature "file2", whose entries are protocol buffers ---- */

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_COUNTED = 2,
    WIRE_FIXED_32 = 5,
};

enum {
    FIELD_PATH = 1,
    FIELD_TYPE = 2,
    FIELD_CODE_ADDRESS = 3,
    FIELD_SYMBOL = 4,
    FIELD_ELF = 6,
    FIELD_KERNEL_MODULE = 7,
    FIELD_CODE_OFFSET = 1, /* Inside either of the last two. */
    FIELD_SYMBOL_ADDRESS = 1,
    FIELD_SYMBOL_SIZE = 2,
    FIELD_SYMBOL_NAME = 3,
};

struct field {
    uint64_t number, value;
    struct bytes bytes;
};

static struct field take_field(struct cursor *cursor)
{
    uint64_t key = cursor_uleb(cursor), wire_type = key & 7;
    struct field field = {.number = key >> 3};
    if (wire_type == WIRE_VARINT)
        field.value = cursor_uleb(cursor);
    else if (wire_type == WIRE_COUNTED)
        field.bytes = cursor_bytes(cursor, cursor_uleb(cursor));
    else if (wire_type == WIRE_FIXED_64 || wire_type == WIRE_FIXED_32)
        field.value = cursor_uint(cursor, wire_type == WIRE_FIXED_64 ? 8 : 4);
    else
        cursor_fail(cursor);
    return field;
}

/* An absent field reads as zero. `outer` fails if the message is damaged. */
static struct field find_field(struct bytes message, uint64_t number, struct cursor *outer)
{
    struct field found = {0};
    struct cursor cursor = cursor_over(message);
    while (cursor_left(&cursor)) {
        struct field field = take_field(&cursor);
        found = field.number == number ? field : found;
    }
    if (cursor.failed)
        cursor_fail(outer);
    return found;
}

static void read_protobuf_entry(struct entry *entry, struct cursor *cursor)
{
    struct simpleperf_file *file = &entry->file;
    file->type = (uint32_t)find_field(cursor_rest(cursor), FIELD_TYPE, cursor).value;
    while (cursor_left(cursor)) {
        struct field field = take_field(cursor);
        if (field.number == FIELD_PATH)
            entry->path = field.bytes;
        else if (field.number == FIELD_CODE_ADDRESS)
            file->code_address = field.value;
        else if (field.number == FIELD_ELF || field.number == FIELD_KERNEL_MODULE)
            file->code_offset = find_field(field.bytes, FIELD_CODE_OFFSET, cursor).value;
        else if (field.number == FIELD_SYMBOL)
            add_symbol(entry, find_field(field.bytes, FIELD_SYMBOL_ADDRESS, cursor).value,
                       find_field(field.bytes, FIELD_SYMBOL_SIZE, cursor).value,
                       find_field(field.bytes, FIELD_SYMBOL_NAME, cursor).bytes);
    }
}

bool us_simpleperf_read_files(struct simpleperf_files *files, struct bytes feature,
                              bool is_protobuf)
{
    for (struct cursor entries = cursor_over(feature); cursor_left(&entries);) {
        struct cursor cursor = cursor_take(&entries, cursor_u32(&entries));
        struct entry entry = {.files = files};
        (is_protobuf ? read_protobuf_entry : read_plain_entry)(&entry, &cursor);
        bool is_sound = !cursor.failed && entry.path.size;
        files->is_damaged |= !is_sound;
        if (!finish_entry(&entry, is_sound))
            return false;
    }
    return true;
}

/* ---- kallsyms ---- */

/* A function ends at the next. The last one of the kernel or of a module has no known end. */
static void add_kernel_symbols(struct entry *entry, const struct kallsyms *table)
{
    struct kernel_symbol symbol = {0};
    for (size_t i = 0; i < table->runs.count; i++) {
        struct kernel_symbol next = us_kallsyms_first_of_run(table, i);
        if (i && bytes_equal(symbol.module, next.module))
            add_symbol(entry, symbol.address, next.address - symbol.address, symbol.name);
        symbol = next;
    }
}

bool us_simpleperf_read_kallsyms(struct simpleperf_files *files, struct bytes text)
{
    if (files->kernel.count)
        return true;
    struct entry entry = {files, bytes_of_string(KERNEL_PATH), .file = {.type = FILE_KERNEL}};
    struct kallsyms table = {0};
    entry.is_out_of_memory = !us_kallsyms_parse(&table, text);
    if (!entry.is_out_of_memory)
        add_kernel_symbols(&entry, &table);
    us_kallsyms_free(&table);
    return finish_entry(&entry, true);
}

/* ---- Mappings ---- */

static const struct simpleperf_file *find_file(const struct simpleperf_files *files,
                                               const char *path)
{
    const struct dict_entry *slot = us_dict_find(&files->by_path, bytes_of_string(path));
    return slot ? slot->value.pointer : NULL;
}

/* The symbols of generated code have run-time addresses. */
static void describe_generated_code(const struct simpleperf_file *file, struct mapping *mapping)
{
    mapping->kind = BINARY_FILE;
    mapping->is_code = mapping->has_no_file = mapping->is_generated = true;
    mapping->file_offset = mapping->start;
    mapping->symbols = file ? file->symbols : (struct recorded_symbols){0};
}

static void describe_anonymous_code(const struct simpleperf_files *files, struct mapping *mapping)
{
    char name[32];
    (void)snprintf(name, sizeof name, "perf-%" PRId32 ".map", mapping->pid);
    const struct dict_entry *slot = us_dict_find(&files->by_path, bytes_of_string(name));
    if (slot) {
        mapping->path = slot->key;
        describe_generated_code(slot->value.pointer, mapping);
    }
}

/* simpleperf takes every file for ELF until ART has told it of the bytecode inside. */
static bool holds_bytecode(const struct simpleperf_file *file, const struct mapping *mapping)
{
    static const char *const endings[] = {".dex", ".vdex", ".jar", ".apk"};
    const char *ending = strrchr(mapping->path, '.');
    /* In /data/dalvik-cache, ELF files of compiled code end in ".dex" too. */
    bool has_machine_code = mapping->is_code || file->code_address;
    for (size_t i = 0; ending && !has_machine_code && i < COUNT_OF(endings); i++) {
        if (strcmp(ending, endings[i]) == 0)
            return true;
    }
    return file->type == FILE_DEX;
}

static uint64_t bias_of(const struct simpleperf_file *file, const struct mapping *mapping)
{
    bool has_offset = file->code_offset != UNKNOWN_OFFSET;
    if (file->type == FILE_KERNEL_MODULE)
        return file->code_address - mapping->start - (has_offset ? file->code_offset : 0);
    /* Older versions give no offset: the mapping then begins at the page of the first code. */
    return has_offset
               ? file->code_address - file->code_offset
               : file->code_address - file->code_address % SMALLEST_PAGE - mapping->file_offset;
}

void us_simpleperf_describe_mapping(const struct simpleperf_files *files, uint32_t protection,
                                    struct mapping *mapping)
{
    const struct simpleperf_file *file = find_file(files, mapping->path);
    bool is_kernel = is_kernel_kind(mapping->kind);
    if (!is_kernel && (protection & PROTECTION_JIT_METHOD)) {
        describe_generated_code(file, mapping);
    } else if (!is_kernel && file && holds_bytecode(file, mapping)) {
        /* An interpreted frame's address is that of its bytecode, which is mapped as data. */
        mapping->kind = BINARY_FILE;
        mapping->is_code = mapping->has_no_file = true;
        mapping->symbols = file->symbols;
    } else if (mapping->kind == BINARY_ANONYMOUS) {
        if (mapping->is_code && !mapping->is_jitdump)
            describe_anonymous_code(files, mapping);
    } else if (file && file->type == (is_kernel ? FILE_KERNEL_MODULE : FILE_ELF)) {
        mapping->symbols = file->symbols;
        mapping->symbols.bias = bias_of(file, mapping);
    }
}

void us_simpleperf_files_free(struct simpleperf_files *files)
{
    us_dict_free(&files->by_path);
    us_arena_free(&files->arena);
}
