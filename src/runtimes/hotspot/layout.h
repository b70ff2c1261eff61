/* Where a HotSpot JVM keeps things, as its own VMStructs tables say. */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_LAYOUT_H
#define UNSPOOL_RUNTIMES_HOTSPOT_LAYOUT_H

#include "runtimes/memory.h"

/* Each is a static field's address, another field's offset, or a type's size. */
enum jvm_field {
    JVM_MAJOR_VERSION,
    JVM_CODE_HEAPS,
    JVM_CODE_START,
    JVM_CODE_END,
    JVM_INTERPRETER,
    JVM_CALL_STUB_RETURN,
    JVM_COUNTERS,
    JVM_FLAGS,
    JVM_FLAG_COUNT,
    JVM_LOADERS,

    SIZE_OF_FLAG,
    SIZE_OF_BLOCK,
    SIZE_OF_BLOB,
    SIZE_OF_NMETHOD,
    SIZE_OF_PC_DESC,
    SIZE_OF_CODELET,
    SIZE_OF_CONST_METHOD,
    SIZE_OF_POOL,

    FLAG_NAME,
    FLAG_ADDRESS,
    COUNTERS_FIRST,
    COUNTERS_COUNT,
    COUNTER_LENGTH,
    COUNTER_NAME,
    COUNTER_DATA,
    ARRAY_LENGTH,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_SEGMENT_MAP,
    HEAP_SEGMENT_SHIFT,
    SPACE_START,
    SPACE_END,
    BLOCK_IS_USED,
    QUEUE_BUFFER,
    CODELET_SIZE,
    CODELET_DESCRIPTION,

    BLOB_NAME,
    BLOB_SIZE,
    BLOB_FRAME_COMPLETE,
    BLOB_FRAME_SIZE,
    BLOB_CODE,
    BLOB_CODE_END,
    BLOB_MUTABLE_DATA,
    BLOB_MUTABLE_SIZE,
    BLOB_RELOCATION_SIZE,
    NMETHOD_METHOD,
    NMETHOD_COMPILE_ID,
    NMETHOD_ENTRY_BCI,
    NMETHOD_VERIFIED_ENTRY,
    NMETHOD_OSR_ENTRY,
    NMETHOD_STUBS,
    NMETHOD_DEOPT_HANDLER,
    NMETHOD_DEOPT_MH_HANDLER,
    NMETHOD_ORIGINAL_PC,
    NMETHOD_METADATA,
    NMETHOD_IMMUTABLE_DATA,
    NMETHOD_IMMUTABLE_SIZE,
    NMETHOD_PC_DESCS,
    NMETHOD_DEPENDENCIES,
    NMETHOD_SCOPES,
    PC_DESC_OFFSET,
    PC_DESC_SCOPE,

    METHOD_CONST_METHOD,
    CONST_METHOD_POOL,
    CONST_METHOD_SIZE,
    CONST_METHOD_FLAGS,
    CONST_METHOD_CODE_SIZE,
    CONST_METHOD_NAME,
    POOL_HOLDER,
    POOL_LENGTH,
    POOL_SOURCE_FILE,
    CLASS_NAME,
    CLASS_LOADER,
    LOADER_NEXT,
    LOADER_IS_FOR_HIDDEN_CLASS,
    SYMBOL_LENGTH,
    SYMBOL_BODY,
    JVM_FIELD_COUNT,
};

/* The exported variables that lead to the tables. */
enum jvm_export {
    EXPORT_FIELDS,
    EXPORT_FIELD_STRIDE,
    EXPORT_FIELD_TYPE_NAME,
    EXPORT_FIELD_NAME,
    EXPORT_FIELD_OFFSET,
    EXPORT_FIELD_ADDRESS,
    EXPORT_TYPES,
    EXPORT_TYPE_STRIDE,
    EXPORT_TYPE_NAME,
    EXPORT_TYPE_SIZE,
    JVM_EXPORT_COUNT,
};

extern const char *const us_jvm_exports[JVM_EXPORT_COUNT];

/* What differs between versions, and the tables do not say. */
struct jvm_version {
    uint32_t major;
    bool has_split_nmethods; /* Their debug info lies outside them, and offsets replace pointers. */
    bool avoids_zero_bytes;  /* In its compressed numbers. */
};

struct jvm_layout {
    struct jvm_version version;
    uint64_t at[JVM_FIELD_COUNT];
    const char *missing; /* With LAYOUT_INCOMPLETE, a field or a type. */
};

enum layout_result {
    LAYOUT_UNREADABLE, /* Perhaps only so far. */
    LAYOUT_READ,
    LAYOUT_UNKNOWN_VERSION, /* `version.major` is set. */
    LAYOUT_INCOMPLETE,
};

/* `exports` has the variables' run-time addresses. */
enum layout_result us_jvm_read_layout(const struct runtime_memory *memory,
                                      const uint64_t exports[JVM_EXPORT_COUNT],
                                      struct jvm_layout *layout);

/* Reads a C string of fewer than `size` bytes. Otherwise it gives false and "". */
bool us_jvm_read_string(const struct runtime_memory *memory, uint64_t address, char *out,
                        size_t size);

#endif
