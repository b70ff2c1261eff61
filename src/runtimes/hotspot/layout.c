#include "runtimes/hotspot/layout.h"

enum {
    MOST_ENTRIES = 4096,
    LARGEST_ENTRY = 128,
    LONGEST_NAME = 64,
};

#define NOT_FOUND UINT64_MAX

const char *const us_jvm_exports[JVM_EXPORT_COUNT] = {
    [EXPORT_FIELDS] = "gHotSpotVMStructs",
    [EXPORT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [EXPORT_FIELD_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
    [EXPORT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [EXPORT_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [EXPORT_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [EXPORT_TYPES] = "gHotSpotVMTypes",
    [EXPORT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [EXPORT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [EXPORT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

/* A field may keep its name and change its meaning, so only versions that are tested are read. */
static const struct jvm_version versions[] = {
    {.major = 17},
    {.major = 21, .avoids_zero_bytes = true},
    {.major = 25, .has_split_nmethods = true, .avoids_zero_bytes = true},
};

/* The fields that only one form of nmethod has. */
enum form {
    ANY_FORM,
    WHOLE,
    SPLIT,
};

/* A field that has been renamed has a row for each name. With no field, a row is a type's size. */
static const struct wanted {
    size_t id; /* An enum jvm_field. */
    const char *type, *field;
    enum form form;
} wanted[] = {
    {JVM_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version", ANY_FORM},
    {JVM_CODE_HEAPS, "CodeCache", "_heaps", ANY_FORM},
    {JVM_CODE_START, "CodeCache", "_low_bound", ANY_FORM},
    {JVM_CODE_END, "CodeCache", "_high_bound", ANY_FORM},
    {JVM_INTERPRETER, "AbstractInterpreter", "_code", ANY_FORM},
    {JVM_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address", ANY_FORM},
    {JVM_COUNTERS, "PerfMemory", "_prologue", ANY_FORM},
    {JVM_FLAGS, "JVMFlag", "flags", ANY_FORM},
    {JVM_FLAG_COUNT, "JVMFlag", "numFlags", ANY_FORM},
    {JVM_LOADERS, "ClassLoaderDataGraph", "_head", ANY_FORM},

    {SIZE_OF_FLAG, "JVMFlag", NULL, ANY_FORM},
    {SIZE_OF_BLOCK, "HeapBlock", NULL, ANY_FORM},
    {SIZE_OF_BLOB, "CodeBlob", NULL, ANY_FORM},
    {SIZE_OF_NMETHOD, "nmethod", NULL, ANY_FORM},
    {SIZE_OF_PC_DESC, "PcDesc", NULL, ANY_FORM},
    {SIZE_OF_CODELET, "InterpreterCodelet", NULL, ANY_FORM},
    {SIZE_OF_CONST_METHOD, "ConstMethod", NULL, ANY_FORM},
    {SIZE_OF_POOL, "ConstantPool", NULL, ANY_FORM},

    {FLAG_NAME, "JVMFlag", "_name", ANY_FORM},
    {FLAG_ADDRESS, "JVMFlag", "_addr", ANY_FORM},
    {COUNTERS_FIRST, "PerfDataPrologue", "entry_offset", ANY_FORM},
    {COUNTERS_COUNT, "PerfDataPrologue", "num_entries", ANY_FORM},
    {COUNTER_LENGTH, "PerfDataEntry", "entry_length", ANY_FORM},
    {COUNTER_NAME, "PerfDataEntry", "name_offset", ANY_FORM},
    {COUNTER_DATA, "PerfDataEntry", "data_offset", ANY_FORM},
    {ARRAY_LENGTH, "GrowableArrayBase", "_len", ANY_FORM},
    {ARRAY_DATA, "GrowableArray<int>", "_data", ANY_FORM},
    {HEAP_MEMORY, "CodeHeap", "_memory", ANY_FORM},
    {HEAP_SEGMENT_MAP, "CodeHeap", "_segmap", ANY_FORM},
    {HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size", ANY_FORM},
    {SPACE_START, "VirtualSpace", "_low_boundary", ANY_FORM},
    {SPACE_END, "VirtualSpace", "_high_boundary", ANY_FORM},
    {BLOCK_IS_USED, "HeapBlock::Header", "_used", ANY_FORM},
    {QUEUE_BUFFER, "StubQueue", "_stub_buffer", ANY_FORM},
    {CODELET_SIZE, "InterpreterCodelet", "_size", ANY_FORM},
    {CODELET_DESCRIPTION, "InterpreterCodelet", "_description", ANY_FORM},

    {BLOB_NAME, "CodeBlob", "_name", ANY_FORM},
    {BLOB_SIZE, "CodeBlob", "_size", ANY_FORM},
    {BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset", ANY_FORM},
    {BLOB_FRAME_SIZE, "CodeBlob", "_frame_size", ANY_FORM},
    {BLOB_CODE, "CodeBlob", "_code_begin", WHOLE},
    {BLOB_CODE, "CodeBlob", "_code_offset", SPLIT},
    {BLOB_CODE_END, "CodeBlob", "_data_offset", ANY_FORM},
    {BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data", SPLIT},
    {BLOB_MUTABLE_SIZE, "CodeBlob", "_mutable_data_size", SPLIT},
    {BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size", SPLIT},
    {NMETHOD_METHOD, "CompiledMethod", "_method", WHOLE},
    {NMETHOD_METHOD, "nmethod", "_method", SPLIT},
    {NMETHOD_COMPILE_ID, "nmethod", "_compile_id", ANY_FORM},
    {NMETHOD_ENTRY_BCI, "nmethod", "_entry_bci", ANY_FORM},
    {NMETHOD_VERIFIED_ENTRY, "nmethod", "_verified_entry_point", WHOLE},
    {NMETHOD_VERIFIED_ENTRY, "nmethod", "_verified_entry_offset", SPLIT},
    {NMETHOD_OSR_ENTRY, "nmethod", "_osr_entry_point", ANY_FORM},
    {NMETHOD_STUBS, "nmethod", "_stub_offset", ANY_FORM},
    {NMETHOD_DEOPT_HANDLER, "CompiledMethod", "_deopt_handler_begin", WHOLE},
    {NMETHOD_DEOPT_HANDLER, "nmethod", "_deopt_handler_offset", SPLIT},
    {NMETHOD_DEOPT_MH_HANDLER, "CompiledMethod", "_deopt_mh_handler_begin", WHOLE},
    {NMETHOD_DEOPT_MH_HANDLER, "nmethod", "_deopt_mh_handler_offset", SPLIT},
    {NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset", ANY_FORM},
    {NMETHOD_METADATA, "nmethod", "_metadata_offset", WHOLE},
    {NMETHOD_IMMUTABLE_DATA, "nmethod", "_immutable_data", SPLIT},
    {NMETHOD_IMMUTABLE_SIZE, "nmethod", "_immutable_data_size", SPLIT},
    {NMETHOD_PC_DESCS, "nmethod", "_scopes_pcs_offset", ANY_FORM},
    {NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset", WHOLE},
    {NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin", WHOLE},
    {NMETHOD_SCOPES, "nmethod", "_scopes_data_offset", SPLIT},
    {PC_DESC_OFFSET, "PcDesc", "_pc_offset", ANY_FORM},
    {PC_DESC_SCOPE, "PcDesc", "_scope_decode_offset", ANY_FORM},

    {METHOD_CONST_METHOD, "Method", "_constMethod", ANY_FORM},
    {CONST_METHOD_POOL, "ConstMethod", "_constants", ANY_FORM},
    {CONST_METHOD_SIZE, "ConstMethod", "_constMethod_size", ANY_FORM},
    {CONST_METHOD_FLAGS, "ConstMethod", "_flags", ANY_FORM},
    {CONST_METHOD_FLAGS, "ConstMethod", "_flags._flags", ANY_FORM},
    {CONST_METHOD_CODE_SIZE, "ConstMethod", "_code_size", ANY_FORM},
    {CONST_METHOD_NAME, "ConstMethod", "_name_index", ANY_FORM},
    {POOL_HOLDER, "ConstantPool", "_pool_holder", ANY_FORM},
    {POOL_LENGTH, "ConstantPool", "_length", ANY_FORM},
    {POOL_SOURCE_FILE, "ConstantPool", "_source_file_name_index", ANY_FORM},
    {CLASS_NAME, "Klass", "_name", ANY_FORM},
    {CLASS_LOADER, "Klass", "_class_loader_data", ANY_FORM},
    {LOADER_NEXT, "ClassLoaderData", "_next", ANY_FORM},
    {LOADER_IS_FOR_HIDDEN_CLASS, "ClassLoaderData", "_has_class_mirror_holder", ANY_FORM},
    {SYMBOL_LENGTH, "Symbol", "_length", ANY_FORM},
    {SYMBOL_BODY, "Symbol", "_body", ANY_FORM},
};

bool us_jvm_read_string(const struct runtime_memory *memory, uint64_t address, char *out,
                        size_t size)
{
    /* The page after the string's may not be there. */
    for (size_t done = 0; done < size;) {
        size_t part = MIN(size - done, SMALLEST_PAGE - (size_t)((address + done) % SMALLEST_PAGE));
        if (!runtime_read(memory, address + done, out + done, part))
            break;
        if (memchr(out + done, '\0', part))
            return true;
        done += part;
    }
    *out = '\0';
    return false;
}

/* One of the tables, which end with an entry that has no type. */
struct table {
    const struct runtime_memory *memory;
    uint64_t next, stride, type_name_offset;
    unsigned count;
    uint8_t entry[LARGEST_ENTRY];
    uint64_t type_address;
    char type[LONGEST_NAME];
    bool has_ended;
};

static uint64_t word_of_entry(const struct table *table, uint64_t offset)
{
    struct cursor cursor = cursor_at((struct bytes){table->entry, (size_t)table->stride}, offset);
    return cursor_u64(&cursor);
}

static bool next_entry(struct table *table)
{
    if (table->stride > LARGEST_ENTRY || table->count++ == MOST_ENTRIES ||
        !runtime_read(table->memory, table->next, table->entry, (size_t)table->stride))
        return false;
    table->next += table->stride;
    uint64_t type_address = word_of_entry(table, table->type_name_offset);
    if (type_address != table->type_address)
        us_jvm_read_string(table->memory, type_address, table->type, sizeof table->type);
    table->type_address = type_address;
    table->has_ended = !type_address;
    return !table->has_ended;
}

/* `found` has a place for each row of `wanted`. Both return false if the table was cut short. */
static bool find_fields(const struct runtime_memory *memory, const uint64_t *values,
                        uint64_t *found)
{
    struct table table = {memory, values[EXPORT_FIELDS], values[EXPORT_FIELD_STRIDE],
                          .type_name_offset = values[EXPORT_FIELD_TYPE_NAME]};
    while (next_entry(&table)) {
        char field[LONGEST_NAME] = "";
        for (size_t i = 0; i < COUNT_OF(wanted); i++) {
            if (!wanted[i].field || strcmp(wanted[i].type, table.type) != 0)
                continue;
            if (!*field &&
                !us_jvm_read_string(memory, word_of_entry(&table, values[EXPORT_FIELD_NAME]), field,
                                    sizeof field))
                break;
            bool is_static = wanted[i].id < SIZE_OF_FLAG;
            if (strcmp(wanted[i].field, field) == 0)
                found[i] = word_of_entry(
                    &table, values[is_static ? EXPORT_FIELD_ADDRESS : EXPORT_FIELD_OFFSET]);
        }
    }
    return table.has_ended;
}

static bool find_sizes(const struct runtime_memory *memory, const uint64_t *values, uint64_t *found)
{
    struct table table = {memory, values[EXPORT_TYPES], values[EXPORT_TYPE_STRIDE],
                          .type_name_offset = values[EXPORT_TYPE_NAME]};
    while (next_entry(&table)) {
        for (size_t i = 0; i < COUNT_OF(wanted); i++) {
            if (!wanted[i].field && strcmp(wanted[i].type, table.type) == 0)
                found[i] = word_of_entry(&table, values[EXPORT_TYPE_SIZE]);
        }
    }
    return table.has_ended;
}

static enum layout_result choose_rows(const uint64_t *found, struct jvm_layout *layout)
{
    enum form form = layout->version.has_split_nmethods ? SPLIT : WHOLE;
    for (size_t id = 0; id < JVM_FIELD_COUNT; id++) {
        layout->missing = NULL;
        layout->at[id] = 0;
        for (size_t i = 0; i < COUNT_OF(wanted); i++) {
            if (wanted[i].id != id || (wanted[i].form && wanted[i].form != form))
                continue;
            if (found[i] != NOT_FOUND) {
                layout->at[id] = found[i];
                layout->missing = NULL;
                break;
            }
            layout->missing = wanted[i].field ? wanted[i].field : wanted[i].type;
        }
        if (layout->missing)
            return LAYOUT_INCOMPLETE;
    }
    return LAYOUT_READ;
}

enum layout_result us_jvm_read_layout(const struct runtime_memory *memory,
                                      const uint64_t exports[JVM_EXPORT_COUNT],
                                      struct jvm_layout *layout)
{
    uint64_t values[JVM_EXPORT_COUNT], found[COUNT_OF(wanted)];
    for (size_t i = 0; i < JVM_EXPORT_COUNT; i++)
        values[i] = runtime_word(memory, exports[i]);
    for (size_t i = 0; i < COUNT_OF(found); i++)
        found[i] = NOT_FOUND;
    if (!values[EXPORT_FIELD_STRIDE] || !values[EXPORT_TYPE_STRIDE] ||
        !find_fields(memory, values, found) || !find_sizes(memory, values, found))
        return LAYOUT_UNREADABLE;

    /* The version is the first row. */
    uint32_t major = (uint32_t)runtime_uint(memory, found[0], sizeof major);
    if (!major && found[0] != NOT_FOUND)
        return LAYOUT_UNREADABLE;
    layout->version = (struct jvm_version){.major = major};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (versions[i].major == major) {
            layout->version = versions[i];
            return choose_rows(found, layout);
        }
    }
    return LAYOUT_UNKNOWN_VERSION;
}
