/* The output of `unspool stack --json`, which docs/stack.md promises to keep. */
#include <inttypes.h>

#include "stack.h"

static void print_string_member(const char *key, const char *value)
{
    printf(", \"%s\": ", key);
    print_json_string(value);
}

static void print_level(struct level level)
{
    const unspool_thread_frame *frame = level.frame;
    char offset[24], line[16] = "null";
    snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
    if (level.source.line)
        snprintf(line, sizeof line, "%" PRIu32, level.source.line);
    printf("%s\n    {\"address\": \"0x%" PRIx64 "\"", level.number ? "," : "", frame->address);
    print_string_member("module", frame->module_name);
    print_string_member("offset", has_offset(frame) ? offset : NULL);
    print_string_member("function", level.source.function);
    print_string_member("file", level.source.file);
    printf(", \"line\": %s, \"inlined\": %s, \"method\": \"%s\"}", line,
           level.is_inlined ? "true" : "false", unspool_method_name(frame->method));
}

static void print_frames(const unspool_thread *thread)
{
    printf(", \"end\": \"%s\", \"frames\": [", unspool_end_name(thread->end));
    size_t number = 0;
    for (size_t depth = 0; depth < thread->frame_count && !ferror_unlocked(stdout); depth++) {
        const unspool_thread_frame *frame = unspool_thread_frame_at(thread, depth);
        for (uint32_t i = 0; i < count_levels(frame); i++)
            print_level(level_of(frame, i, number++));
    }
    putchar(']');
}

static void print_thread(const unspool_thread *thread, int32_t pid)
{
    printf("\n  {\"id\": %" PRIu64, thread->id);
    if (pid)
        printf(", \"pid\": %" PRId32, pid);
    print_string_member("name", thread->name);
    printf(", \"crashed\": %s", thread->crash ? "true" : "false");
    if (thread->remark)
        print_string_member("remark", thread->remark);
    print_frames(thread);
    putchar('}');
}

void print_stacks_as_json(const struct subject *subjects, size_t count)
{
    const char *separator = "";
    fputs("{\"threads\": [", stdout);
    for (const struct subject *subject = subjects; subject < subjects + count; subject++) {
        const unspool_thread *thread;
        for (size_t i = 0; (thread = unspool_threads_at(subject->threads, i)); i++) {
            fputs(separator, stdout);
            print_thread(thread, subject->pid);
            separator = ",";
        }
    }
    fputs("]}\n", stdout);
}
