/* The start of a recording in pipe form: its events, its machine, and where the kernel lies. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/words.h"
#include "object/elf/elf.h"
#include "sampler/sampler.h"

enum {
    MOST_IDS_IN_RECORD = 4096,
    LONGEST_COMMAND_LINE = 32 << 10,
    LARGEST_PROC_FILE = 16 << 20,
    EVENT_UPDATE_NAME = 2,
};

void us_end_made_up_record(const struct counters *counters, size_t start, struct text *out)
{
    text_add_zeros(out, 3 * sizeof(uint64_t)); /* The thread, the time and the processor. */
    text_add_u64(out, counters->events.items->ids.items[0]);
    end_record(out, start);
}

void us_describe_event(const struct live_event *event, size_t index, struct text *out)
{
    size_t start = begin_record(out, RECORD_ATTR, 0);
    text_add(out, &event->attribute, event->attribute.size);
    text_add_u64(out, event->ids.items[0]);
    end_record(out, start);

    start = begin_record(out, RECORD_EVENT_UPDATE, 0);
    text_add_u64(out, EVENT_UPDATE_NAME);
    text_add_u64(out, event->ids.items[0]);
    add_padded_string(out, bytes_of_string(event->name));
    end_record(out, start);

    /* A process with many threads has more ids than one record holds. */
    for (size_t first = 1; first < event->ids.count; first += MOST_IDS_IN_RECORD / 2) {
        size_t count = MIN(event->ids.count - first, MOST_IDS_IN_RECORD / 2);
        start = begin_record(out, RECORD_SIMPLEPERF_EVENT_ID, 0);
        text_add_u64(out, count);
        for (size_t i = first; i < first + count; i++) {
            text_add_u64(out, index);
            text_add_u64(out, event->ids.items[i]);
        }
        end_record(out, start);
    }
}

static size_t begin_feature(enum feature feature, struct text *out)
{
    size_t start = begin_record(out, RECORD_FEATURE, 0);
    text_add_u64(out, feature);
    return start;
}

static void add_string_feature(enum feature feature, const char *string, struct text *out)
{
    size_t start = begin_feature(feature, out);
    add_counted_string(out, bytes_of_string(string));
    end_record(out, start);
}

static void add_machine(const struct counters *counters, const char *const *command_line,
                        struct text *out)
{
    struct utsname system;
    if (uname(&system) == 0) {
        add_string_feature(FEATURE_HOSTNAME, system.nodename, out);
        add_string_feature(FEATURE_OS_RELEASE, system.release, out);
        add_string_feature(FEATURE_ARCH, system.machine, out);
    }
    size_t start = begin_feature(FEATURE_CPU_COUNT, out);
    add_pair(out, counters->rings.items[counters->rings.count - 1].cpu + 1,
             (int32_t)counters->online_cpu_count);
    end_record(out, start);

    start = begin_feature(FEATURE_COMMAND_LINE, out);
    size_t count_offset = out->size;
    uint32_t count = 0;
    text_add_u32(out, 0);
    for (; command_line && command_line[count] &&
           out->size - start + strlen(command_line[count]) < LONGEST_COMMAND_LINE;
         count++)
        add_counted_string(out, bytes_of_string(command_line[count]));
    text_patch(out, count_offset, &count, sizeof count);
    end_record(out, start);
}

static void add_tracing_file(struct bytes folder, const char *name, size_t size_of_size,
                             struct text *out)
{
    size_t start = out->size;
    text_add_zeros(out, size_of_size);
    us_read_tracing_file(folder, name, out);
    text_patch(out, start, &(uint64_t){out->size - start - size_of_size}, size_of_size);
}

/* As trace-cmd.dat(5) lays it out, with a system of its own for each tracepoint. */
static void add_tracing_data(const struct counters *counters, uint32_t count, struct text *out)
{
    static const char magic[] = "\027\010\104tracing0.6";
    static const char *const headers[] = {"header_page", "header_event"};
    size_t start = begin_record(out, RECORD_TRACING_DATA, 0);
    text_add_u64(out, 0);
    end_record(out, start);
    size_t data = out->size;
    text_add(out, magic, sizeof magic);
    text_add(out, (uint8_t[]){0, sizeof(long)}, 2);
    text_add_u32(out, (uint32_t)counters->page_size);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        text_add(out, headers[i], strlen(headers[i]) + 1);
        add_tracing_file(bytes_of_string("events"), headers[i], sizeof(uint64_t), out);
    }
    add_pair(out, 0, (int32_t)count);
    for (size_t i = 0; i < counters->events.count; i++) {
        const struct live_event *event = &counters->events.items[i];
        if (event->attribute.type != PERF_TYPE_TRACEPOINT)
            continue;
        text_add(out, event->name, strcspn(event->name, ":"));
        text_add_char(out, '\0');
        text_add_u32(out, 1);
        struct text folder = {0};
        us_add_tracepoint_folder(event, &folder);
        add_tracing_file(text_bytes(&folder), "format", sizeof(uint64_t), out);
        us_text_free(&folder);
    }
    text_add_u32(out, 0);
    add_tracing_file(bytes_of_string("."), "printk_formats", sizeof(uint32_t), out);
    text_add_zeros(out, sizeof(uint64_t) + (data - out->size) % sizeof(uint64_t));
    text_patch(out, start + RECORD_HEADER_SIZE, &(uint32_t){(uint32_t)(out->size - data)},
               sizeof(uint32_t));
}

void us_add_pipe_header(const struct counters *counters, const char *const *command_line,
                        struct text *out)
{
    text_add_string(out, "PERFILE2");
    text_add_u64(out, PIPE_HEADER_SIZE);
    uint32_t tracepoint_count = 0;
    for (size_t i = 0; i < counters->events.count; i++) {
        us_describe_event(&counters->events.items[i], i, out);
        tracepoint_count += counters->events.items[i].attribute.type == PERF_TYPE_TRACEPOINT;
    }
    add_machine(counters, command_line, out);
    if (tracepoint_count)
        add_tracing_data(counters, tracepoint_count, out);
}

static void add_kernel_mapping(const struct counters *counters, uint64_t address, uint64_t size,
                               uint64_t offset, const char *name, struct text *out)
{
    size_t start = begin_record(out, RECORD_MMAP, MISC_MODE_KERNEL);
    add_pair(out, -1, 0);
    text_add(out, (uint64_t[]){address, size, offset}, 3 * sizeof(uint64_t));
    add_padded_string(out, bytes_of_string(name));
    us_end_made_up_record(counters, start, out);
}

/* The kernel makes the table as it is read, and this is near its start. 0 if it is hidden. */
static uint64_t find_kernel_text(const char **anchor)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    uint64_t address = 0;
    char text[512];
    for (*anchor = NULL; file && !*anchor && fgets(text, sizeof text, file);) {
        struct cursor line = cursor_over(bytes_of_string(text));
        address = cursor_hex(&line);
        cursor_word(&line);
        struct bytes name = cursor_word(&line);
        *anchor = bytes_equal(name, bytes_of_string("_text"))    ? "[kernel.kallsyms]_text"
                  : bytes_equal(name, bytes_of_string("_stext")) ? "[kernel.kallsyms]_stext"
                                                                 : NULL;
    }
    if (file)
        (void)fclose(file);
    return *anchor ? address : 0;
}

static void add_modules(const struct counters *counters, struct text *out)
{
    struct text modules = {0}, name = {0};
    us_file_read("/proc/modules", LARGEST_PROC_FILE, &modules, NULL);
    us_text_string(&modules);
    for (struct cursor lines = cursor_over(text_bytes(&modules)); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        struct bytes module = cursor_word(&line), size = cursor_word(&line);
        for (int skipped = 0; skipped < 3; skipped++)
            cursor_word(&line);
        uint64_t address = cursor_hex(&line);
        name.size = 0;
        us_text_format(&name, "[%.*s]", (int)module.size, (const char *)module.data);
        if (!line.failed && address)
            add_kernel_mapping(counters, address, strtoull((const char *)size.data, NULL, 10), 0,
                               us_text_string(&name), out);
    }
    us_text_free(&modules);
    us_text_free(&name);
}

uint64_t us_add_kernel_mappings(const struct counters *counters, struct text *out)
{
    const char *anchor;
    uint64_t text = find_kernel_text(&anchor);
    if (text) {
        add_kernel_mapping(counters, text, UINT64_MAX - text, text, anchor, out);
        add_modules(counters, out);
        us_add_kernel_programs(counters, out);
    }
    struct text notes = {0};
    struct bytes id = us_file_read("/sys/kernel/notes", LARGEST_PROC_FILE, &notes, NULL)
                          ? us_elf_build_id_in(text_bytes(&notes))
                          : (struct bytes){0};
    if (id.size)
        add_build_id_record(out, true, id, "[kernel.kallsyms]");
    us_text_free(&notes);
    return text;
}
