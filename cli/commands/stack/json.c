/* The output of `unspool stack --json`, which docs/stack.md promises to keep. */
#include <inttypes.h>

#include "stack.h"

static void write_string_member(FILE *stream, const char *key, const char *value)
{
    fprintf(stream, ", \"%s\": ", key);
    write_json_string(stream, value);
}

static void write_level(FILE *stream, struct level level)
{
    const unspool_thread_frame *frame = level.frame;
    char offset[24], line[16] = "null";
    snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
    if (level.source.line)
        snprintf(line, sizeof line, "%" PRIu32, level.source.line);
    fprintf(stream, "%s\n    {\"address\": \"0x%" PRIx64 "\"", level.number ? "," : "",
            frame->address);
    write_string_member(stream, "module", frame->module_name);
    write_string_member(stream, "offset", has_offset(frame) ? offset : NULL);
    write_string_member(stream, "function", level.source.function);
    write_string_member(stream, "file", level.source.file);
    fprintf(stream, ", \"line\": %s, \"inlined\": %s, \"method\": \"%s\"%s}", line,
            level.is_inlined ? "true" : "false", unspool_method_name(frame->method),
            rests_on_scan(frame) ? ", \"guess\": true" : "");
}

void write_frames_as_json(FILE *stream, const unspool_thread *thread)
{
    fprintf(stream, ", \"end\": \"%s\", \"frames\": [", unspool_end_name(thread->end));
    size_t number = 0;
    for (size_t depth = 0; depth < thread->frame_count && !ferror_unlocked(stream); depth++) {
        const unspool_thread_frame *frame = unspool_thread_frame_at(thread, depth);
        for (uint32_t i = 0; i < count_levels(frame); i++)
            write_level(stream, level_of(frame, i, number++));
    }
    fputc(']', stream);
}

/* 0 becomes null. */
static void print_number_member(const char *key, uint64_t value)
{
    if (value)
        printf(", \"%s\": %" PRIu64, key, value);
    else
        printf(", \"%s\": null", key);
}

static void print_goroutine_members(const unspool_thread *goroutine)
{
    write_string_member(stdout, "state", goroutine->state);
    write_string_member(stdout, "wait_reason", goroutine->wait_reason);
    printf(", \"waited_seconds\": %" PRIu64, goroutine->waited_seconds);
    print_number_member("thread", goroutine->thread_id);
    fputs(", \"creator\": ", stdout);
    if (!goroutine->creator.function) {
        fputs("null", stdout);
        return;
    }
    fputs("{\"function\": ", stdout);
    print_json_string(goroutine->creator.function);
    write_string_member(stdout, "file", goroutine->creator.file);
    print_number_member("line", goroutine->creator.line);
    print_number_member("goroutine", goroutine->parent_id);
    putchar('}');
}

static void print_thread(const unspool_thread *thread, int32_t pid)
{
    printf("\n  {\"id\": %" PRIu64, thread->id);
    if (pid)
        printf(", \"pid\": %" PRId32, pid);
    if (thread->state)
        print_goroutine_members(thread);
    else
        write_string_member(stdout, "name", thread->name);
    printf(", \"crashed\": %s", thread->crash ? "true" : "false");
    if (thread->remark)
        write_string_member(stdout, "remark", thread->remark);
    write_frames_as_json(stdout, thread);
    putchar('}');
}

static void print_list(const struct subject *subjects, size_t count, list_fn *at)
{
    const char *separator = "";
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        const unspool_thread *thread;
        for (size_t i = 0; (thread = at(subject->threads, i)); i++) {
            fputs(separator, stdout);
            print_thread(thread, subject->pid);
            separator = ",";
        }
    }
}

static void print_crash(const unspool_dump_info *dump, const unspool_thread *thread)
{
    if (!dump->crash_reason) {
        fputs("null", stdout);
        return;
    }
    char address[24];
    snprintf(address, sizeof address, "0x%" PRIx64, dump->crash_address);
    printf("{\"thread\": %" PRIu64, thread->id);
    write_string_member(stdout, "reason", dump->crash_reason);
    write_string_member(stdout, "detail", dump->crash_detail);
    write_string_member(stdout, "address", dump->has_crash_address ? address : NULL);
    putchar('}');
}

static void print_module(const unspool_dump_module *module)
{
    printf("\n  {\"base\": \"0x%" PRIx64 "\", \"size\": %" PRIu64, module->base, module->size);
    write_string_member(stdout, "name", module->name);
    write_string_member(stdout, "path", module->path);
    write_string_member(stdout, "version", module->version);
    write_string_member(stdout, "code_id", module->code_id);
    write_string_member(stdout, "debug_id", module->debug_id);
    write_string_member(stdout, "symbols", unspool_symbol_state_name(module->symbols));
    write_string_member(stdout, "file", module->file);
    write_string_member(stdout, "debug_file", module->debug_file);
    putchar('}');
}

static void print_dump_members(const unspool_threads *threads, const unspool_dump_info *dump)
{
    fputs(",\n\"crash\": ", stdout);
    print_crash(dump, unspool_threads_at(threads, 0));
    printf(",\n\"system\": {\"os\": \"%s\"", dump->system);
    write_string_member(stdout, "version", dump->system_version);
    write_string_member(stdout, "arch", name_of_arch(dump->arch));
    print_number_member("processors", dump->processor_count);
    putchar('}');
    print_number_member("pid", dump->pid);
    print_number_member("time", dump->time);
    fputs(",\n\"modules\": [", stdout);
    const unspool_dump_module *module;
    for (size_t i = 0; (module = unspool_threads_module_at(threads, i)); i++) {
        fputs(i ? "," : "", stdout);
        print_module(module);
    }
    putchar(']');
}

static void print_members(const struct subject *subjects, size_t count)
{
    fputs("\"threads\": [", stdout);
    print_list(subjects, count, unspool_threads_at);
    bool has_goroutines = false;
    for (size_t i = 0; i < count; i++)
        has_goroutines |= unspool_threads_goroutine_at(subjects[i].threads, 0) != NULL;
    if (has_goroutines) {
        fputs("],\n\"goroutines\": [", stdout);
        print_list(subjects, count, unspool_threads_goroutine_at);
    }
    putchar(']');
    const unspool_dump_info *dump = unspool_threads_dump_info(subjects->threads);
    if (dump)
        print_dump_members(subjects->threads, dump);
}

void print_stacks_as_json(const struct subject *subjects, size_t count)
{
    putchar('{');
    print_members(subjects, count);
    fputs("}\n", stdout);
}

void print_dump_as_json(const char *path, unspool_threads *threads)
{
    fputs("{\"path\": ", stdout);
    print_json_string(path);
    fputs(", ", stdout);
    print_members(&(struct subject){threads, 0}, 1);
    putchar('}');
}

void write_failure_as_json(FILE *stream, const char *path, const char *message)
{
    fputs("{\"path\": ", stream);
    write_json_string(stream, path);
    write_string_member(stream, "error", message);
    fputc('}', stream);
}
