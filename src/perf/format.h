/* The numbers of perf_event_open(2) and of the perf.data format. Any host reads any recording. */
#ifndef UNSPOOL_PERF_FORMAT_H
#define UNSPOOL_PERF_FORMAT_H

#include "base/cursor.h"

enum record_type {
    RECORD_MMAP = 1,
    RECORD_LOST = 2,
    RECORD_COMM = 3,
    RECORD_EXIT = 4,
    RECORD_THROTTLE = 5,
    RECORD_FORK = 7,
    RECORD_SAMPLE = 9,
    RECORD_MMAP2 = 10,
    RECORD_LOST_SAMPLES = 13,
    RECORD_SWITCH = 14,
    RECORD_SWITCH_CPU_WIDE = 15,
    RECORD_KSYMBOL = 17,
    RECORD_CALLCHAIN_DEFERRED = 22,

    /* From here on the recorder wrote them, not the kernel, and they have no time. */
    RECORD_ATTR = 64,
    RECORD_EVENT_TYPE = 65, /* perf no longer uses it, so it holds our notes. See notes.h. */
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,

    RECORD_STACK_PIECE = 0x5550, /* Our sampler's. See pieces.h. */

    RECORD_SIMPLEPERF_KALLSYMS = 32769,
    RECORD_SIMPLEPERF_SPLIT = 32772,
    RECORD_SIMPLEPERF_SPLIT_END = 32773,
    RECORD_SIMPLEPERF_EVENT_ID = 32774,
    RECORD_SIMPLEPERF_TRACING_DATA = 32777,
};

/* Bits of a record's `misc`. The high ones mean different things in different records. */
enum {
    MISC_MODE_MASK = 7,
    MISC_MODE_KERNEL = 1,
    MISC_MODE_USER = 2,
    MISC_MMAP_DATA = 1 << 13,
    MISC_COMM_EXEC = 1 << 13,
    MISC_FORK_SYNTHETIC = 1 << 13,
    MISC_SWITCH_OUT = 1 << 13,
    MISC_EXACT_IP = 1 << 14,
    MISC_SWITCH_PREEMPTED = 1 << 14,
    MISC_MMAP_BUILD_ID = 1 << 14,
    MISC_BUILD_ID_SIZE = 1 << 15,
    MISC_LOST_TO_FILTER = 1 << 15,
    MISC_LOST_TO_SHEDDING = 1 << 14, /* Our sampler's, in a RECORD_LOST that is only of samples. */
};

enum {
    SAMPLE_IP = 1 << 0,
    SAMPLE_TID = 1 << 1,
    SAMPLE_TIME = 1 << 2,
    SAMPLE_ADDR = 1 << 3,
    SAMPLE_READ = 1 << 4,
    SAMPLE_CALLCHAIN = 1 << 5,
    SAMPLE_ID = 1 << 6,
    SAMPLE_CPU = 1 << 7,
    SAMPLE_PERIOD = 1 << 8,
    SAMPLE_STREAM_ID = 1 << 9,
    SAMPLE_RAW = 1 << 10,
    SAMPLE_BRANCH_STACK = 1 << 11,
    SAMPLE_REGS_USER = 1 << 12,
    SAMPLE_STACK_USER = 1 << 13,
    SAMPLE_IDENTIFIER = 1 << 16,
};

enum {
    READ_TIME_ENABLED = 1 << 0,
    READ_TIME_RUNNING = 1 << 1,
    READ_ID = 1 << 2,
    READ_GROUP = 1 << 3,
    READ_LOST = 1 << 4,
};

enum {
    BRANCH_CALL_STACK = 1 << 11,
    BRANCH_HW_INDEX = 1 << 17,
    BRANCH_COUNTERS = 1 << 19,
};

enum {
    ATTR_INHERIT = 1 << 1,
    ATTR_EXCLUDE_USER = 1 << 4,
    ATTR_EXCLUDE_KERNEL = 1 << 5,
    ATTR_FREQUENCY = 1 << 10,
    ATTR_ENABLE_ON_EXEC = 1 << 12,
    ATTR_SAMPLE_ID_ALL = 1 << 18,
    ATTR_EXCLUDE_USER_CHAIN = 1 << 22,
    ATTR_USE_CLOCK = 1 << 25,
    ATTR_CONTEXT_SWITCH = 1 << 26,
};

enum {
    EVENT_TYPE_HARDWARE = 0,
    EVENT_TYPE_SOFTWARE = 1,
    EVENT_TYPE_TRACEPOINT = 2,
    SOFTWARE_EVENT_TASK_CLOCK = 1, /* The processor's is 0. */
    SOFTWARE_EVENT_DUMMY = 9,
};

enum {
    REGISTERS_NONE = 0,
    REGISTERS_32 = 1,
    REGISTERS_64 = 2,
};

/* Entries of a call chain that are not addresses, but say whose the next ones are. */
#define CONTEXT_KERNEL ((uint64_t)-128)
#define CONTEXT_USER ((uint64_t)-512)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define LOWEST_CONTEXT ((uint64_t)-4095)

enum feature {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_CPU_COUNT = 7,
    FEATURE_CPU_NAME = 8,
    FEATURE_CPU_ID = 9,
    FEATURE_TOTAL_MEMORY = 10,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_LIMIT, /* Of perf's own, we read none from here on. */
    FEATURE_COMPRESSED = 27,
    FEATURE_SIMPLEPERF_FILES = 128,
    FEATURE_SIMPLEPERF_META_INFO = 129,
    FEATURE_SIMPLEPERF_FILES_2 = 132,
    FEATURE_HEAP_HISTORY = 254, /* Our own. See heap.h. */
    FEATURE_STORED_NAMES = 255, /* Our own. See name_entries.h. */
};

enum {
    RECORD_HEADER_SIZE = 8,
    PIPE_HEADER_SIZE = 16,
    FILE_HEADER_SIZE = 104,
    SECTION_SIZE = 16,
    FEATURE_WORDS = 4, /* A file's header has a bit for each of 256 features. */
    BRANCH_SIZE = 24,
    BUILD_ID_FIELD_SIZE = 20,
};

/* In a file of ours that is not finished, this comes before the early table of features. */
#define UNFINISHED_MARK "UNSPLIVE"

struct record {
    uint32_t type;
    uint16_t misc;
    struct bytes body;
};

/* Takes one record. The cursor fails if it is not all there, or is shorter than its header. */
static inline struct record cursor_record(struct cursor *cursor)
{
    struct record record;
    record.type = cursor_u32(cursor);
    record.misc = cursor_u16(cursor);
    record.body = cursor_bytes(cursor, (uint64_t)cursor_u16(cursor) - RECORD_HEADER_SIZE);
    return record;
}

/* The bytes that follow the next length, up to their first NUL. */
static inline struct bytes cursor_counted_string(struct cursor *cursor)
{
    struct cursor padded = cursor_take(cursor, cursor_u32(cursor));
    return cursor_until(&padded, 0);
}

#endif
