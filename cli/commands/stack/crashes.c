/* `unspool stack --by-crash`: dumps that have the same crashed stack. Only text is kept of each. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "stack.h"

/* A path, or in the list of unreadable dumps a JSON object. */
struct listed_dump {
    struct listed_dump *next;
    char text[];
};

struct crash_group {
    char *signature;
    char *stack; /* Of its first dump, as it will be printed. */
    struct dump_list dumps;
    size_t number; /* In the order in which the groups were met. */
};

static bool add_to_list(struct dump_list *list, const char *text)
{
    size_t size = strlen(text) + 1;
    struct listed_dump *dump = malloc(sizeof *dump + size);
    if (!dump)
        return false;
    dump->next = NULL;
    memcpy(dump->text, text, size);
    *(list->last ? &list->last->next : &list->first) = dump;
    list->last = dump;
    list->count++;
    return true;
}

static void free_list(struct dump_list *list)
{
    for (struct listed_dump *dump = list->first, *next; dump; dump = next) {
        next = dump->next;
        free(dump);
    }
}

/* ---- Text in memory ---- */

struct capture {
    FILE *stream;
    char *text;
    size_t size;
};

static bool begin_capture(struct capture *capture)
{
    *capture = (struct capture){0};
    capture->stream = open_memstream(&capture->text, &capture->size);
    return capture->stream != NULL;
}

/* The caller frees the text. NULL if memory ran out, which writing one more byte reveals. */
static char *end_capture(struct capture *capture)
{
    bool is_whole = !ferror(capture->stream) && fputc('\0', capture->stream) != EOF;
    if (fclose(capture->stream) == 0 && is_whole)
        return capture->text;
    free(capture->text);
    return NULL;
}

/* ---- Grouping ---- */

/* Run-time addresses differ between runs, and offsets between builds, so names come first. */
static void write_frame_signature(FILE *stream, const unspool_thread_frame *frame)
{
    write_json_string(stream, frame->module_name);
    for (uint32_t i = 0; i < frame->source_count; i++) {
        write_json_string(stream, frame->sources[i].function);
        fprintf(stream, "%" PRIu32, frame->sources[i].line);
    }
    if (!frame->source_count || !frame->sources[frame->source_count - 1].function)
        fprintf(stream, "+%" PRIx64, frame->offset);
    fputc('\n', stream);
}

/* How often a recursion went round does not count. */
static char *signature_of(const unspool_thread *thread)
{
    struct capture capture;
    if (!begin_capture(&capture))
        return NULL;
    write_json_string(capture.stream, thread->crash);
    for (size_t depth = 0; depth < thread->frame_count;) {
        struct cycle cycle = find_cycle(thread, depth);
        for (size_t i = 0; i < cycle.period; i++)
            write_frame_signature(capture.stream, unspool_thread_frame_at(thread, depth + i));
        depth += cycle.period * (1 + cycle.repeats);
    }
    return end_capture(&capture);
}

static char *stack_of(const unspool_thread *thread, const struct stack_style *style)
{
    struct capture capture;
    if (!begin_capture(&capture))
        return NULL;
    if (style->is_json) {
        fputs("\"reason\": ", capture.stream);
        write_json_string(capture.stream, thread->crash);
        write_frames_as_json(capture.stream, thread);
    } else {
        fprintf(capture.stream, "%s\n", thread->crash ? thread->crash : "no crash");
        write_frames_as_text(capture.stream, thread, style->folds);
    }
    return end_capture(&capture);
}

static int compare_signatures(const void *left, const void *right)
{
    return strcmp(((const struct crash_group *)left)->signature,
                  ((const struct crash_group *)right)->signature);
}

static void free_group(struct crash_group *group)
{
    free_list(&group->dumps);
    free(group->signature);
    free(group->stack);
    free(group);
}

/* Takes over the signature. */
static bool add_group(struct crash_groups *groups, char *signature, const char *path,
                      const unspool_thread *thread)
{
    struct crash_group **list =
        reallocarray(groups->list, groups->count + 1, sizeof(struct crash_group *));
    groups->list = list ? list : groups->list;
    struct crash_group *group = list ? malloc(sizeof *group) : NULL;
    if (!group) {
        free(signature);
        return false;
    }
    *group =
        (struct crash_group){signature, stack_of(thread, groups->style), .number = groups->count};
    if (!group->stack || !add_to_list(&group->dumps, path) ||
        !tsearch(group, &groups->by_signature, compare_signatures)) {
        free_group(group);
        return false;
    }
    list[groups->count++] = group;
    return true;
}

bool add_crash(struct crash_groups *groups, const char *path, const unspool_threads *threads)
{
    const unspool_thread *thread = unspool_threads_at(threads, 0);
    struct crash_group wanted = {.signature = signature_of(thread)};
    if (!wanted.signature)
        return false;
    struct crash_group **found = tfind(&wanted, &groups->by_signature, compare_signatures);
    if (!found)
        return add_group(groups, wanted.signature, path, thread);
    free(wanted.signature);
    return add_to_list(&(*found)->dumps, path);
}

bool add_unreadable_dump(struct crash_groups *groups, const char *path, const char *message)
{
    struct capture capture;
    if (!begin_capture(&capture))
        return false;
    write_failure_as_json(capture.stream, path, message);
    char *text = end_capture(&capture);
    bool is_added = text && add_to_list(&groups->unreadable, text);
    free(text);
    return is_added;
}

/* ---- Printing ---- */

static int compare_sizes(const void *left_entry, const void *right_entry)
{
    const struct crash_group *left = *(struct crash_group *const *)left_entry;
    const struct crash_group *right = *(struct crash_group *const *)right_entry;
    if (left->dumps.count != right->dumps.count)
        return left->dumps.count > right->dumps.count ? -1 : 1;
    return left->number < right->number ? -1 : 1;
}

static void print_groups_as_text(const struct crash_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        const struct dump_list *dumps = &groups->list[i]->dumps;
        printf("%s%zu %s: %s", i ? "\n" : "", dumps->count, dumps->count == 1 ? "dump" : "dumps",
               groups->list[i]->stack);
        for (const struct listed_dump *dump = dumps->first; dump; dump = dump->next) {
            fputs("  in ", stdout);
            print_plain_text(dump->text);
            putchar('\n');
        }
    }
}

static void print_groups_as_json(const struct crash_groups *groups)
{
    fputs("{\"groups\": [", stdout);
    for (size_t i = 0; i < groups->count; i++) {
        const struct dump_list *dumps = &groups->list[i]->dumps;
        printf("%s\n  {\"count\": %zu, %s,\n  \"dumps\": [", i ? "," : "", dumps->count,
               groups->list[i]->stack);
        for (const struct listed_dump *dump = dumps->first; dump; dump = dump->next) {
            print_json_string(dump->text);
            fputs(dump->next ? ", " : "]}", stdout);
        }
    }
    fputs("],\n\"errors\": [", stdout);
    for (const struct listed_dump *dump = groups->unreadable.first; dump; dump = dump->next)
        printf("\n  %s%s", dump->text, dump->next ? "," : "");
    fputs("]}\n", stdout);
}

void finish_crash_groups(struct crash_groups *groups)
{
    if (groups->count)
        qsort(groups->list, groups->count, sizeof(struct crash_group *), compare_sizes);
    if (groups->style->is_json)
        print_groups_as_json(groups);
    else
        print_groups_as_text(groups);
    for (size_t i = 0; i < groups->count; i++) {
        tdelete(groups->list[i], &groups->by_signature, compare_signatures);
        free_group(groups->list[i]);
    }
    free(groups->list);
    free_list(&groups->unreadable);
}
