/* The output of `unspool stack --json`, which docs/stack.md promises to keep. */
#include <inttypes.h>

#include "stack.h"

static void print_string_member(const char *key, const char *value)
{
    printf(", \"%s\": ", key);
    print_json_string(value);
}

/* 0 becomes null. */
static void print_number_member(const char *key, uint64_t value)
{
    if (value)
        printf(", \"%s\": %" PRIu64, key, value);
    else
        printf(", \"%s\": null", key);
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

static void print_goroutine_members(const unspool_thread *goroutine)
{
    print_string_member("state", goroutine->state);
    print_string_member("wait_reason", goroutine->wait_reason);
    printf(", \"waited_seconds\": %" PRIu64, goroutine->waited_seconds);
    print_number_member("thread", goroutine->thread_id);
    fputs(", \"creator\": ", stdout);
    if (!goroutine->creator.function) {
        fputs("null", stdout);
        return;
    }
    fputs("{\"function\": ", stdout);
    print_json_string(goroutine->creator.function);
    print_string_member("file", goroutine->creator.file);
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
        print_string_member("name", thread->name);
    printf(", \"crashed\": %s", thread->crash ? "true" : "false");
    if (thread->remark)
        print_string_member("remark", thread->remark);
    print_frames(thread);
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

void print_stacks_as_json(const struct subject *subjects, size_t count)
{
    fputs("{\"threads\": [", stdout);
    print_list(subjects, count, unspool_threads_at);
    bool has_goroutines = false;
    for (size_t i = 0; i < count; i++)
        has_goroutines |= unspool_threads_goroutine_at(subjects[i].threads, 0) != NULL;
    if (has_goroutines) {
        fputs("],\n\"goroutines\": [", stdout);
        print_list(subjects, count, unspool_threads_goroutine_at);
    }
    fputs("]}\n", stdout);
}
