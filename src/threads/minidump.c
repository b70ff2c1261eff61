/* A minidump's streams, threads and memory. */
#include "threads/minidump.h"

#include <inttypes.h>

#include "base/words.h"
#include "jit/perf_map.h"
#include "procfs/status.h"
#include "threads/crash.h"
#include "unwind/arch/arch.h"

enum {
    THREAD_SIZE = 48,
    EXTENDED_THREAD_SIZE = 64,
    THREAD_NAME_SIZE = 12,
    MEMORY_RANGE_SIZE = 16,
    EXCEPTION_SIZE = 152,
    LONGEST_STRING = 2 * LONGEST_PATH,
    TEXT_BUDGET = 64 << 20,
    HAS_PROCESS_ID = 1,
};

bool us_is_minidump(struct bytes file)
{
    return bytes_begin_with(file, "MDMP");
}

static struct bytes part_of_file(struct minidump *dump, uint64_t offset, uint64_t size)
{
    struct bytes part = bytes_surviving(dump->file, offset, offset ? size : 0);
    dump->is_cut_short |= offset && part.size < size;
    return part;
}

struct bytes us_minidump_location(struct minidump *dump, struct cursor *cursor)
{
    uint32_t size = cursor_u32(cursor);
    return part_of_file(dump, cursor_u32(cursor), size);
}

struct bytes us_minidump_stream(struct minidump *dump, enum stream_type type)
{
    for (struct cursor entries = cursor_over(dump->directory); cursor_left(&entries);) {
        if (cursor_u32(&entries) == (uint32_t)type)
            return us_minidump_location(dump, &entries);
        cursor_skip(&entries, 8);
    }
    return (struct bytes){0};
}

struct cursor us_minidump_list(struct minidump *dump, enum stream_type type, size_t entry_size)
{
    struct cursor list = cursor_over(us_minidump_stream(dump, type));
    uint64_t count = cursor_u32(&list);
    if (cursor_left(&list) == 4 + count * entry_size) /* Some of Breakpad's builds pad it. */
        cursor_skip(&list, 4);
    return cursor_take(&list, MIN(count, cursor_left(&list) / entry_size) * entry_size);
}

const char *us_minidump_string(struct minidump *dump, uint64_t offset)
{
    struct cursor header = cursor_at(dump->file, offset);
    size_t size = offset ? cursor_u32(&header) : 0;
    size = MIN(size, MIN(LONGEST_STRING, dump->text_budget));
    dump->text_budget -= size;
    struct text text = {0};
    us_text_add_utf16(&text, bytes_surviving(cursor_rest(&header), 0, size));
    return us_keep_text(dump->target, &text);
}

enum {
    FIRST_UNIX = 0x8000,
    MAC_OS = 0x8101,
    IOS = 0x8102,
    LINUX = 0x8201,
    ANDROID = 0x8203,
    FUCHSIA = 0x8206,
    BREAKPAD_ARM64 = 0x8003,
};

static const char *name_of_platform(uint32_t platform)
{
    return platform < FIRST_UNIX ? "Windows"
           : platform == MAC_OS  ? "macOS"
           : platform == IOS     ? "iOS"
           : platform == LINUX   ? "Linux"
           : platform == ANDROID ? "Android"
           : platform == FUCHSIA ? "Fuchsia"
                                 : "Unix";
}

/* On Linux the text is uname's. Breakpad writes all of it, and Crashpad leaves out the numbers. */
static void read_system_version(struct minidump *dump, struct cursor info)
{
    uint32_t major = cursor_u32(&info), minor = cursor_u32(&info), build = cursor_u32(&info);
    cursor_skip(&info, 4);
    const char *more = us_minidump_string(dump, cursor_u32(&info));
    if (string_begins_with(more, "Linux "))
        more += strlen("Linux ");
    struct text version = {0};
    if (major || minor || build)
        us_text_format(&version, "%" PRIu32 ".%" PRIu32 ".%" PRIu32, major, minor, build);
    if (strncmp(more, us_text_string(&version), version.size) == 0)
        version.size = 0;
    bool is_apart = version.size && *more && !strchr("-+ ", *more);
    us_text_format(&version, "%s%s", is_apart ? " " : "", more);
    const char *kept = us_keep_text(dump->target, &version);
    dump->target->dump.system_version = *kept ? kept : NULL;
}

static bool read_system(struct minidump *dump, unspool_error *error)
{
    struct target *target = dump->target;
    struct cursor info = cursor_over(us_minidump_stream(dump, STREAM_SYSTEM));
    uint16_t processor = cursor_u16(&info);
    cursor_skip(&info, 4);
    target->dump.processor_count = cursor_u8(&info);
    cursor_skip(&info, 1);
    read_system_version(dump, info);
    cursor_skip(&info, 12);
    uint32_t platform = cursor_u32(&info);
    target->dump.system = name_of_platform(platform);
    if (info.failed)
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s: it is cut short or damaged: its system information is gone",
                       target->name);
    target->arch = processor == 0                                   ? UNSPOOL_ARCH_X86
                   : processor == 5                                 ? UNSPOOL_ARCH_ARM
                   : processor == 9                                 ? UNSPOOL_ARCH_X86_64
                   : processor == 12 || processor == BREAKPAD_ARM64 ? UNSPOOL_ARCH_AARCH64
                                                                    : UNSPOOL_ARCH_UNKNOWN;
    target->system = platform == MAC_OS || platform == IOS ? SYSTEM_APPLE
                     : platform < FIRST_UNIX               ? SYSTEM_WINDOWS
                                                           : SYSTEM_LINUX;
    return us_arch(target->arch) ||
           us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: its architecture, %#x, is not supported",
                   target->name, processor);
}

/* ---- Memory ---- */

static void read_memory_range(struct minidump *dump, struct cursor *cursor)
{
    uint64_t address = cursor_u64(cursor);
    us_add_memory(dump->target, address, us_minidump_location(dump, cursor));
}

static void read_memory(struct minidump *dump)
{
    struct cursor list = us_minidump_list(dump, STREAM_MEMORY, MEMORY_RANGE_SIZE);
    while (cursor_left(&list))
        read_memory_range(dump, &list);

    /* In a full dump the ranges' bytes follow one another. */
    list = cursor_over(us_minidump_stream(dump, STREAM_FULL_MEMORY));
    uint64_t count = cursor_u64(&list), offset = cursor_u64(&list);
    for (uint64_t i = 0; i < count && cursor_left(&list); i++) {
        uint64_t address = cursor_u64(&list), size = cursor_u64(&list);
        us_add_memory(dump->target, address, part_of_file(dump, offset, size));
        offset += size;
    }
}

/* ---- Threads ---- */

static void read_threads(struct minidump *dump, enum stream_type type, size_t entry_size)
{
    struct target *target = dump->target;
    for (struct cursor list = us_minidump_list(dump, type, entry_size); cursor_left(&list);) {
        struct cursor entry = cursor_take(&list, entry_size);
        struct thread *thread = us_add_thread(target, cursor_u32(&entry));
        if (!thread)
            return;
        cursor_skip(&entry, 20);
        read_memory_range(dump, &entry);
        us_read_context_record(target->arch, us_minidump_location(dump, &entry),
                               &thread->registers);
    }
}

static void read_thread_names(struct minidump *dump)
{
    struct target *target = dump->target;
    struct map by_id = {0};
    for (size_t i = 0; i < target->threads.count; i++) {
        unspool_thread *thread = &target->threads.items[i].shown;
        allocated(target, us_map_put(&by_id, thread->id, thread));
    }
    for (struct cursor list = us_minidump_list(dump, STREAM_THREAD_NAMES, THREAD_NAME_SIZE);
         cursor_left(&list);) {
        unspool_thread *thread = us_map_get(&by_id, cursor_u32(&list));
        const char *name = us_minidump_string(dump, cursor_u64(&list));
        if (thread && *name)
            thread->name = name;
    }
    us_map_free(&by_id);
}

static struct exception read_exception_record(struct minidump *dump, struct cursor record)
{
    struct exception exception = {.code = cursor_u32(&record)};
    exception.flags = cursor_u32(&record);
    cursor_skip(&record, 8);
    exception.address = cursor_u64(&record);
    exception.parameter_count = cursor_u32(&record);
    cursor_skip(&record, 4);
    cursor_copy(&record, exception.parameters, sizeof exception.parameters);
    exception.may_lack_flags = !us_minidump_stream(dump, STREAM_CRASHPAD).size;
    return exception;
}

/* The thread's own context is that of its handler, which wrote the dump or waited for it. */
static void read_exception(struct minidump *dump)
{
    struct target *target = dump->target;
    struct cursor record = cursor_over(us_minidump_stream(dump, STREAM_EXCEPTION));
    uint32_t id = cursor_u32(&record);
    cursor_skip(&record, 4);
    struct exception exception = read_exception_record(dump, cursor_take(&record, EXCEPTION_SIZE));
    struct bytes context = us_minidump_location(dump, &record);
    size_t index = 0;
    while (index < target->threads.count && target->threads.items[index].shown.id != id)
        index++;
    if (record.failed ||
        (index == target->threads.count && (!context.size || !us_add_thread(target, id))))
        return;

    us_put_first(target->threads.items, index);
    struct thread *crashed = target->threads.items;
    unspool_registers registers = {0};
    us_read_context_record(target->arch, context, &registers);
    if (registers.known)
        crashed->registers = registers;
    us_describe_crash(target, &exception);
    crashed->shown.crash = target->dump.crash_reason;
}

static void read_process(struct minidump *dump)
{
    struct cursor info = cursor_at(us_minidump_stream(dump, STREAM_MISCELLANY), 4);
    struct bytes status = us_minidump_stream(dump, STREAM_LINUX_STATUS);
    struct text path = {0};
    if (cursor_u32(&info) & HAS_PROCESS_ID) {
        dump->target->dump.pid = cursor_u32(&info);
        us_text_format(&path, "/tmp/perf-%" PRIu64 ".map", dump->target->dump.pid);
    } else {
        struct cursor field = find_status_field(status, "Tgid:");
        dump->target->dump.pid = cursor_decimal(&field);
        us_add_perf_map_path(&path, status);
    }
    dump->target->perf_map_path = us_keep_text(dump->target, &path);
}

bool us_read_minidump(struct target *target, struct bytes file, unspool_error *error)
{
    struct minidump dump = {target, file, .text_budget = TEXT_BUDGET};
    struct cursor header = cursor_at(file, 8);
    uint64_t stream_count = cursor_u32(&header);
    dump.directory = part_of_file(&dump, cursor_u32(&header), stream_count * 12);
    cursor_skip(&header, 4);
    target->dump.time = cursor_u32(&header);
    if (!read_system(&dump, error))
        return false;
    read_threads(&dump, STREAM_THREADS, THREAD_SIZE);
    if (!target->threads.count)
        read_threads(&dump, STREAM_EXTENDED_THREADS, EXTENDED_THREAD_SIZE);
    read_exception(&dump);
    read_memory(&dump);
    us_index_memory(target);
    us_add_minidump_code(&dump);
    read_thread_names(&dump);
    read_process(&dump);
    if (dump.is_cut_short && target->threads.count)
        us_warn(&target->warner, "%s: it is cut short or damaged, so stacks may be too",
                target->name);
    return true;
}
