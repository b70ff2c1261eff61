/* ELF cores of Linux processes, as the kernel, gdb and qemu write them. */
#include "threads/core.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sort.h"
#include "names/crashes.h"
#include "object/elf/elf.h"
#include "threads/crash.h"
#include "unwind/arch/arch.h"

enum {
    ELF_HEADER_SIZE = 64,
    ET_CORE = 4,
    NT_PRSTATUS = 1,
    NT_PRPSINFO = 3,
    NT_AUXV = 6,
    NT_ARM_SVE = 0x405,
    NT_FILE = 0x46494c45,
    NT_SIGINFO = 0x53494749,
};

bool us_is_core(struct bytes file)
{
    struct cursor type = cursor_at(file, 16);
    uint16_t value = cursor_u16(&type);
    return us_elf_format.recognises(file) && (value == ET_CORE || value == ET_CORE << 8);
}

/* ---- Notes ---- */

static void read_thread(struct core *core, struct bytes status)
{
    struct target *target = core->target;
    struct cursor cursor = cursor_at(status, 12);
    uint16_t signal = cursor_u16(&cursor);
    cursor_skip(&cursor, 2 + 2 * core->word_size);
    struct thread *thread = us_add_thread(target, cursor_u32(&cursor));
    if (!thread)
        return;
    cursor_skip(&cursor, 12 + 8 * core->word_size);
    us_read_linux_registers(target->arch, cursor_rest(&cursor), &thread->registers);
    /* Every thread may have the signal's number, but the one that took it comes first. */
    if (target->threads.count == 1)
        thread->shown.crash = target->dump.crash_reason = us_fatal_signal_name(signal);
}

/* Reads NT_SIGINFO. gdb writes one for each thread, but only the first thread's is the crash. */
static void read_signal(struct core *core, struct bytes info)
{
    struct target *target = core->target;
    struct cursor cursor = cursor_over(info);
    struct exception signal = {.code = cursor_u32(&cursor)};
    cursor_skip(&cursor, 4);
    signal.flags = cursor_u32(&cursor);
    cursor_skip(&cursor, core->word_size - 4);
    signal.address = cursor_uint(&cursor, core->word_size);
    if (!cursor.failed && target->threads.count == 1 && target->dump.crash_reason &&
        target->dump.crash_reason == us_fatal_signal_name(signal.code))
        us_describe_crash(target, &signal);
}

/* Reads NT_PRPSINFO from its end, which is the same on every architecture. */
static void read_process(struct core *core, struct bytes info)
{
    struct cursor cursor = cursor_at(info, info.size - 112);
    core->pid = cursor_u32(&cursor);
    cursor_skip(&cursor, 12);
    struct cursor name = cursor_take(&cursor, 16);
    core->process_name = cursor_until(&name, 0);
    core->command_line = cursor_until(&cursor, 0);
}

static void read_auxiliary_vector(struct core *core, struct bytes vector)
{
    for (struct cursor cursor = cursor_over(vector); cursor_left(&cursor);) {
        uint64_t type = cursor_uint(&cursor, core->word_size);
        uint64_t value = cursor_uint(&cursor, core->word_size);
        if (type < AUXILIARY_COUNT)
            core->auxiliary[type] = value;
    }
}

static void read_notes(struct core *core, struct bytes notes)
{
    struct target *target = core->target;
    struct cursor cursor = cursor_over(notes);
    for (struct elf_note note; us_elf_next_note(&cursor, &note);) {
        if (strcmp(note.owner, "CORE") != 0 && strcmp(note.owner, "LINUX") != 0)
            continue;
        if (note.type == NT_PRSTATUS)
            read_thread(core, note.value);
        else if (note.type == NT_PRPSINFO)
            read_process(core, note.value);
        else if (note.type == NT_SIGINFO)
            read_signal(core, note.value);
        else if (note.type == NT_AUXV)
            read_auxiliary_vector(core, note.value);
        else if (note.type == NT_FILE)
            core->file_note = note.value;
        else if (note.type == NT_ARM_SVE && target->threads.count)
            us_read_vector_length(note.value,
                                  &target->threads.items[target->threads.count - 1].registers);
    }
}

static bool read_segment(void *context, const struct program_header *header)
{
    struct core *core = context;
    const struct segment *segment = &header->segment;
    core->missing_size += header->file_size - MIN(segment->contents.size, header->file_size);
    if (header->type == PT_NOTE) {
        struct bytes notes = bytes_surviving(segment->contents, 0, core->note_budget);
        core->note_budget -= notes.size;
        read_notes(core, notes);
    }
    if (header->type != PT_LOAD)
        return true;
    us_add_memory(core->target, segment->link_address, segment->contents);
    struct maps_line line = {segment->link_address, segment->link_address + segment->memory_size,
                             .is_executable = segment->executable};
    if (line.start < line.end)
        allocated(core->target, vec_push(&core->segments.lines, line));
    return true;
}

/* ---- Mappings ---- */

/* Gives the segments their paths. gdb has no segment for what it left out, which may be code. */
static void add_files(struct core *core)
{
    struct cursor paths = cursor_over(core->file_note);
    size_t word = core->word_size, segment_count = core->segments.lines.count;
    uint64_t count = cursor_uint(&paths, word), page_size = cursor_uint(&paths, word);
    for (struct cursor ranges = cursor_over(cursor_array(&paths, count, 3 * word));
         cursor_left(&ranges);) {
        struct maps_line file = {.start = cursor_uint(&ranges, word), .is_executable = true};
        file.end = cursor_uint(&ranges, word);
        file.file_offset = cursor_uint(&ranges, word) * page_size;
        file.path = bytes_of_string(cursor_string(&paths));
        struct maps_line *segments = core->segments.lines.items;
        size_t below = count_keys_up_to(segments, segment_count, sizeof *segments, file.start);
        if (below && segments[below - 1].start == file.start) {
            file.is_executable = segments[below - 1].is_executable;
            segments[below - 1] = file;
        } else {
            allocated(core->target, vec_push(&core->segments.lines, file));
        }
    }
}

static void sort_segments(struct core *core)
{
    allocated(core->target, us_sort_by_key(core->segments.lines.items, core->segments.lines.count,
                                           sizeof(struct maps_line)));
}

static void add_code(struct core *core)
{
    sort_segments(core);
    add_files(core);
    sort_segments(core);
    for (size_t i = 0; i < core->segments.lines.count; i++) {
        struct maps_line *segment = &core->segments.lines.items[i];
        if (segment->start == core->auxiliary[AT_SYSINFO_EHDR])
            segment->path = bytes_of_string("[vdso]");
    }
    us_add_mappings(core->target, &core->segments);
    const struct region *entry = us_space_region(core->target->space, core->auxiliary[AT_ENTRY]);
    core->target->program = entry ? image_of_tag(core->target, entry->tag) : NULL;
    if (!core->file_note.size)
        us_add_linked_images(core);
}

static void describe_process(const struct core *core)
{
    struct target *target = core->target;
    target->dump.system = "Linux";
    target->dump.pid = core->pid;
    struct text path = {0};
    us_text_format(&path, "/tmp/perf-%" PRIu32 ".map", core->pid);
    target->perf_map_path = us_keep_text(target, &path);
    /* A core has only the main thread's name. */
    for (size_t i = 0; i < target->threads.count && core->process_name.size; i++) {
        if (target->threads.items[i].shown.id == core->pid)
            target->threads.items[i].shown.name = us_keep_bytes(target, core->process_name);
    }
}

bool us_read_core(struct target *target, struct bytes file, unspool_error *error)
{
    struct object *object = us_object_from_image(
        target->name, bytes_surviving(file, 0, ELF_HEADER_SIZE), (struct warner){0}, error);
    if (!object)
        return false;
    struct core core = {target, object->address_size, .note_budget = file.size};
    const struct arch *arch = us_arch(target->arch = object->arch);
    us_object_close(object);
    if (!arch || arch->word_size != core.word_size)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: its architecture is not supported",
                       target->name);

    us_elf_visit_program_headers(file, read_segment, &core);
    if (core.missing_size && target->threads.count)
        us_warn(&target->warner, "%s: it is cut short by %" PRIu64 " bytes, so stacks may be too",
                target->name, core.missing_size);
    us_index_memory(target);
    add_code(&core);
    describe_process(&core);
    /* The kernel lists threads in the order in which they stopped. */
    us_sort_threads(target, target->threads.items, target->threads.count);
    free(core.segments.lines.items);
    return true;
}
