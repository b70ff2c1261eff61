/* The output of `unspool stack` for people. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "stack.h"

/* ---- Frames ---- */

static void print_level(struct level level)
{
    const unspool_thread_frame *frame = level.frame;
    printf("  #%-3zu 0x%012" PRIx64 " ", level.number, frame->address);
    print_plain_text(level.source.function ? level.source.function : "??");
    if (level.source.file) {
        fputs_unlocked(" at ", stdout);
        print_plain_text(level.source.file);
        if (level.source.line)
            printf(":%" PRIu32, level.source.line);
    }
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

static void print_group(const struct group_member *group, bool folds)
{
    const unspool_thread *thread = group->thread;
    if (group->next)
        printf("%zu threads: ", group->group_size);
    else
        fputs("Thread ", stdout);
    print_ids(group);
    if (thread->crash)
        printf(" crashed: %s", thread->crash);
    if (thread->remark) {
        putchar(' ');
        print_plain_text(thread->remark);
    }
    putchar('\n');
    print_frames(thread, folds);
}

bool print_stacks_as_text(const unspool_threads *threads, struct text_style style)
{
    size_t count = 0;
    while (unspool_threads_at(threads, count))
        count++;
    struct group_member *members = calloc(count + 1, sizeof *members);
    for (size_t i = 0; members && i < count; i++)
        members[i].thread = unspool_threads_at(threads, i);
    bool is_ready = members && (!style.groups || group_threads(members, count));
    for (size_t i = 0; is_ready && i < count; i++) {
        if (style.groups && !members[i].group_size)
            continue;
        if (i)
            putchar('\n');
        print_group(&members[i], style.folds);
    }
    free(members);
    return is_ready;
}
