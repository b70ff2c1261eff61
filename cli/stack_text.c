/* The output of `unspool stack` for people. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "stack.h"

/* ---- Frames ---- */

static void print_source(const unspool_source_frame *source)
{
    print_plain_text(source->function ? source->function : "??");
    if (source->file) {
        fputs_unlocked(" at ", stdout);
        print_plain_text(source->file);
        if (source->line)
            printf(":%" PRIu32, source->line);
    }
}

static void print_level(struct level level)
{
    const unspool_thread_frame *frame = level.frame;
    printf("  #%-3zu 0x%012" PRIx64 " ", level.number, frame->address);
    print_source(&level.source);
    fputs_unlocked(" (", stdout);
    if (frame->module_name) {
        print_plain_text(frame->module_name);
        if (has_offset(frame))
            printf("+0x%" PRIx64, frame->offset);
        fputs_unlocked(", ", stdout);
    }
    printf("%s)\n", level.is_inlined ? "inlined" : unspool_method_name(frame->method));
}

/* These take the number of their first line, and return that of the next. */

static size_t print_frame(const unspool_thread_frame *frame, size_t number)
{
    for (uint32_t i = 0; i < count_levels(frame); i++)
        print_level(level_of(frame, i, number++));
    return number;
}

static size_t print_fold(size_t first, size_t number, size_t repeats)
{
    if (number - first == 1)
        printf("  ... #%zu repeats %zu more times\n", first, repeats);
    else
        printf("  ... #%zu to #%zu repeat %zu more times\n", first, number - 1, repeats);
    return number + (number - first) * repeats;
}

static void print_frames(const unspool_thread *thread, bool folds)
{
    for (size_t depth = 0, number = 0; depth < thread->frame_count && !ferror_unlocked(stdout);) {
        struct cycle cycle = folds ? find_cycle(thread, depth) : (struct cycle){1, 0};
        size_t first = number;
        for (size_t i = 0; i < cycle.period; i++)
            number = print_frame(unspool_thread_frame_at(thread, depth + i), number);
        if (cycle.repeats)
            number = print_fold(first, number, cycle.repeats);
        depth += cycle.period * (1 + cycle.repeats);
    }
    printf("  end: %s\n", unspool_end_name(thread->end));
}

/* ---- Threads ---- */

static bool continues_range(const unspool_thread *last, const unspool_thread *next)
{
    return next->id == last->id + 1 &&
           (last->name && next->name ? strcmp(last->name, next->name) == 0
                                     : last->name == next->name);
}

/* As in: 7 "main", 9-40 "worker" */
static void print_ids(const struct group_member *member)
{
    for (; member; member = member->next) {
        const struct group_member *first = member;
        while (member->next && continues_range(member->thread, member->next->thread))
            member = member->next;
        printf("%" PRIu64, first->thread->id);
        if (member != first)
            printf("-%" PRIu64, member->thread->id);
        if (first->thread->name) {
            fputs(" \"", stdout);
            print_plain_text(first->thread->name);
            putchar('"');
        }
        if (member->next)
            fputs(", ", stdout);
    }
}

/* As Go writes it, as in: [chan receive, 12 minutes] */
static void print_state(const struct group_member *group)
{
    const unspool_thread *first = group->thread;
    uint64_t seconds = first->waited_seconds;
    for (const struct group_member *member = group; member; member = member->next)
        seconds =
            member->thread->waited_seconds < seconds ? member->thread->waited_seconds : seconds;
    fputs(" [", stdout);
    print_plain_text(first->wait_reason ? first->wait_reason : first->state);
    if (first->wait_reason && strcmp(first->state, "waiting") != 0) {
        fputs(", ", stdout);
        print_plain_text(first->state);
    }
    if (seconds >= 60)
        printf(", %" PRIu64 " minutes", seconds / 60);
    putchar(']');
    if (first->thread_id && !group->next)
        printf(" on thread %" PRIu64, first->thread_id);
}

static void print_creator(const struct group_member *group)
{
    const unspool_thread *first = group->thread;
    while (group && group->thread->parent_id == first->parent_id)
        group = group->next;
    fputs("  created by ", stdout);
    print_source(&first->creator);
    if (first->parent_id && !group)
        printf(" in goroutine %" PRIu64, first->parent_id);
    putchar('\n');
}

static void print_group(const struct group_member *group, bool folds)
{
    const unspool_thread *thread = group->thread;
    if (group->next)
        printf("%zu %s: ", group->group_size, thread->state ? "goroutines" : "threads");
    else
        fputs(thread->state ? "Goroutine " : "Thread ", stdout);
    print_ids(group);
    if (thread->state)
        print_state(group);
    if (thread->crash)
        printf(" crashed: %s", thread->crash);
    if (thread->remark) {
        fputs(thread->state ? ", " : " ", stdout);
        print_plain_text(thread->remark);
    }
    putchar('\n');
    print_frames(thread, folds);
    if (thread->creator.function)
        print_creator(group);
}

static bool print_list(const unspool_threads *threads, list_fn *at, struct text_style style)
{
    size_t count = 0;
    while (at(threads, count))
        count++;
    struct group_member *members = calloc(count + 1, sizeof *members);
    for (size_t i = 0; members && i < count; i++)
        members[i].thread = at(threads, i);
    bool is_ready = members && (!style.groups || group_threads(members, count));
    for (size_t i = 0; is_ready && i < count && !ferror(stdout); i++) {
        if (style.groups && !members[i].group_size)
            continue;
        if (members[i].thread != unspool_threads_at(threads, 0))
            putchar('\n');
        print_group(&members[i], style.folds);
    }
    free(members);
    return is_ready;
}

bool print_stacks_as_text(const unspool_threads *threads, struct text_style style)
{
    return print_list(threads, unspool_threads_at, style) &&
           print_list(threads, unspool_threads_goroutine_at, style);
}
